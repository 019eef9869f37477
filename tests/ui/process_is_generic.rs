use workflow_runtime::prelude::*;

#[process]
async fn flow<T>(value: T) {
    sleep(days(1)).await;
}

fn main() {}
