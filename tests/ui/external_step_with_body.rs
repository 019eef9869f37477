use workflow_runtime::prelude::*;

#[step(external)]
async fn assess() -> anyhow::Result<u32> {
    Ok(1)
}

fn main() {}
