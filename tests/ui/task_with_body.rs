use workflow_runtime::prelude::*;

#[task]
async fn approve() -> bool {
    true
}

fn main() {}
