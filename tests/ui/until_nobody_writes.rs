use workflow_runtime::prelude::*;

#[process]
async fn flow() {
    let mut total = 0;
    parallel!({ until!(total > 1); total += 1; }, { sleep(days(1)).await; });
}

fn main() {}
