use workflow_runtime::prelude::*;

#[process(upgrade(fee = 0))]
async fn flow() {}

fn main() {}
