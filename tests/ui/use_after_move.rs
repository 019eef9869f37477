use workflow_runtime::prelude::*;

#[process]
async fn flow() -> String {
    let name = String::new();
    drop(name);
    sleep(days(1)).await;
    name
}

fn main() {}
