use workflow_runtime::prelude::*;

#[step]
async fn pay(cents: u32) -> anyhow::Result<u32> {
    Ok(cents)
}

#[process]
async fn flow() {
    let _ = [1, 2].map(|cents| pay(cents).await);
}

fn main() {}
