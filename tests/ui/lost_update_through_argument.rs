use workflow_runtime::prelude::*;

#[step]
async fn pay(cents: u32) -> anyhow::Result<u32> {
    Ok(cents)
}

#[process]
async fn flow() -> u32 {
    let mut total = 0;
    parallel!(for _ in 0..2 {
        total = pay(total).await.unwrap();
    });
    total
}

fn main() {}
