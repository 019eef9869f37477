use workflow_runtime::prelude::*;

#[process]
async fn flow(#[inject] bank: &String) {
    sleep(days(1)).await;
}

fn main() {}
