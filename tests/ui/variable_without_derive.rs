use workflow_runtime::prelude::*;

struct Total(u32);

#[process]
async fn flow() -> u32 {
    let total = Total(1);
    sleep(days(1)).await;
    total.0
}

fn main() {}
