use workflow_runtime::prelude::*;

#[process(upgrade(rename("a" => "b")))]
async fn flow() {}

fn main() {}
