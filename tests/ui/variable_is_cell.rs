use workflow_runtime::prelude::*;

#[process]
async fn flow() -> u32 {
    let total = std::cell::Cell::new(1);
    sleep(days(1)).await;
    total.get()
}

fn main() {}
