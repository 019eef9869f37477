use workflow_runtime::prelude::*;

#[process]
async fn flow() -> u32 {
    let double = |cents: u32| cents * 2;
    sleep(days(1)).await;
    double(1)
}

fn main() {}
