use workflow_runtime::prelude::*;

struct Total;

#[process]
async fn flow() -> Total {
    sleep(days(1)).await;
    Total
}

fn main() {}
