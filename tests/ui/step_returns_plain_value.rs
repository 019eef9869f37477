use workflow_runtime::prelude::*;

#[step]
async fn pay() -> u32 {
    1
}

fn main() {}
