use workflow_runtime::prelude::*;

#[step]
async fn pay(cents: u32) -> anyhow::Result<u32> {
    Ok(cents)
}

#[process]
async fn flow() {
    parallel!(limit = 0, for cents in [1, 2] {
        pay(cents).await.unwrap();
    });
}

fn main() {}
