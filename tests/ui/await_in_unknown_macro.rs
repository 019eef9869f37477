use workflow_runtime::prelude::*;

#[step]
async fn pay(cents: u32) -> anyhow::Result<u32> {
    Ok(cents)
}

#[process]
async fn flow() {
    let _ = serde_json::json!({ "paid": pay(1).await.is_ok() });
}

fn main() {}
