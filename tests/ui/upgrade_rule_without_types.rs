use workflow_runtime::prelude::*;

#[process(upgrade(fee = 0))]
async fn value() {}

#[process(upgrade(fee = |cents| -> u32 { cents }))]
async fn parameter() {}

#[process(upgrade(rename("a" => "b")))]
async fn unknown() {}

fn main() {}
