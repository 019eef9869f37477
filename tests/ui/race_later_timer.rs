use workflow_runtime::prelude::*;

#[process]
async fn flow() {
    race! {
        () = sleep(days(1)) => {}
        () = sleep(hours(3)) => {}
    }
}

fn main() {}
