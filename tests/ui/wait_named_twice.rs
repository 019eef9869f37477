use workflow_runtime::prelude::*;

#[process]
async fn flow() {
    sleep(days(1)).named("pause").await;
    sleep(days(2)).named("pause").await;
}

fn main() {}
