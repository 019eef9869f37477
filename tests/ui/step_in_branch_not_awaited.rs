use workflow_runtime::prelude::*;

#[step]
async fn pay(cents: u32) -> anyhow::Result<u32> {
    Ok(cents)
}

#[process]
async fn flow(big: bool) {
    if big { pay(100) } else { pay(1) };
}

fn main() {}
