use workflow_runtime::prelude::*;

#[process]
async fn flow() {
    meanwhile!({ println!("done") }, { sleep(days(1)).await; });
}

fn main() {}
