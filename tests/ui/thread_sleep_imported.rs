use workflow_runtime::prelude::*;

#[process]
async fn flow() {
    use std::thread::sleep;
    sleep(days(1));
}

fn main() {}
