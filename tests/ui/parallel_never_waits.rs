use workflow_runtime::prelude::*;

#[process]
async fn flow() {
    parallel!({ println!("a") }, { println!("b") });
}

fn main() {}
