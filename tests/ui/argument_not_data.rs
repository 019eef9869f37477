use workflow_runtime::prelude::*;

struct Total(u32);

#[process]
async fn flow(started: Total) {
    sleep(days(1)).await;
    drop(started);
}

fn main() {}
