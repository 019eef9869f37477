use workflow_runtime::prelude::*;

#[step]
async fn pay(cents: u32) -> anyhow::Result<u32> {
    Ok(cents)
}

#[process]
async fn flow() -> u32 {
    let cents = pay(1).await;
    sleep(days(1)).await;
    cents
}

fn main() {}
