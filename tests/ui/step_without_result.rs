use workflow_runtime::prelude::*;

#[step]
async fn pay() {}

fn main() {}
