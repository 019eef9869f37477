use workflow_runtime::prelude::*;

#[step]
async fn pay(cents: u32) -> anyhow::Result<u32> {
    Ok(cents)
}

#[process]
async fn flow() {
    let _ = cancel_on!(pay(1), { sleep(days(1)).await });
}

fn main() {}
