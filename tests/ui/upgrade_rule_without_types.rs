use workflow_runtime::prelude::*;

#[process(upgrade(fee = |cents| -> u32 { cents }))]
async fn flow() {}

fn main() {}
