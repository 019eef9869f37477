use workflow_runtime::prelude::*;

#[process]
async fn flow() {
    event::<String>().await;
}

fn main() {}
