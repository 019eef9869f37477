use workflow_runtime::prelude::*;

#[step]
async fn pay(cents: u32) -> anyhow::Result<u32> {
    Ok(cents)
}

#[process]
async fn flow() {
    let mut total = 0;
    total += pay(1).await.unwrap();
    until!(total > 1);
}

fn main() {}
