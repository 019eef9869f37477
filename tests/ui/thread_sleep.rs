use workflow_runtime::prelude::*;

#[process]
async fn flow() {
    std::thread::sleep(days(1));
}

fn main() {}
