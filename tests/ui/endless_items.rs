use workflow_runtime::prelude::*;

#[process]
async fn flow() {
    for _day in (0..).step_by(7) {
        sleep(days(1)).await;
    }
}

fn main() {}
