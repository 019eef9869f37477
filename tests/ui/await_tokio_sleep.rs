use workflow_runtime::prelude::*;

#[process]
async fn flow() {
    tokio::time::sleep(days(1)).await;
}

fn main() {}
