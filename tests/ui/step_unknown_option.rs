use workflow_runtime::prelude::*;

#[step(retries = 3)]
async fn pay() -> anyhow::Result<()> {
    Ok(())
}

fn main() {}
