use workflow_runtime::prelude::*;

#[task]
async fn ask() -> u32;

#[process]
async fn late() -> u32 {
    let x;
    parallel!({ x = ask().await }, { ask().await + x }).1
}

fn main() {}
