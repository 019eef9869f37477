use workflow_runtime::prelude::*;

#[step]
async fn pay(cents: u32) -> anyhow::Result<u32> {
    Ok(cents)
}

#[process]
async fn flow() -> u32 {
    let mut total = 0;
    parallel!({ total = total + pay(1).await.unwrap() }, { total += pay(2).await.unwrap() });
    total
}

fn main() {}
