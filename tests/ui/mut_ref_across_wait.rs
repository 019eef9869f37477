use workflow_runtime::prelude::*;

#[process]
async fn flow() {
    let mut totals = vec![1];
    let first = &mut totals[0];
    sleep(days(1)).await;
    *first += 1;
}

fn main() {}
