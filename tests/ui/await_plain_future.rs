use workflow_runtime::prelude::*;

async fn fetch() -> u32 {
    1
}

#[process]
async fn flow() {
    let _number = fetch().await;
}

fn main() {}
