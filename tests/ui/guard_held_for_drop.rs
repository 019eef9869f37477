use workflow_runtime::prelude::*;

static TOTAL: std::sync::Mutex<u32> = std::sync::Mutex::new(0);

#[process]
async fn flow() {
    let _guard = TOTAL.lock().unwrap();
    sleep(days(1)).await;
}

fn main() {}
