use workflow_runtime::prelude::*;

#[step]
async fn pay(total: &mut u32) -> anyhow::Result<()> {
    Ok(())
}

fn main() {}
