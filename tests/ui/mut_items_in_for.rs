use workflow_runtime::prelude::*;

#[process]
async fn flow() {
    let mut totals = vec![1];
    for total in &mut totals {
        sleep(days(1)).await;
        *total += 1;
    }
}

fn main() {}
