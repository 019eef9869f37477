use workflow_runtime::prelude::*;

#[step]
async fn pay(cents: u32) -> anyhow::Result<u32> {
    Ok(cents)
}

#[process]
async fn flow() {
    let mut totals = std::collections::HashMap::new();
    totals.entry(1).or_insert(pay(1).await);
}

fn main() {}
