use workflow_runtime::prelude::*;

#[process]
async fn flow() {
    let total = std::sync::Arc::new(std::sync::Mutex::new(1));
    sleep(days(1)).await;
    *total.lock().unwrap() += 1;
}

fn main() {}
