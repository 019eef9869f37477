use workflow_runtime::prelude::*;

static TOTAL: std::sync::Mutex<u32> = std::sync::Mutex::new(0);

#[process]
async fn flow() {
    let mut total = TOTAL.lock().unwrap();
    sleep(days(1)).await;
    *total += 1;
}

fn main() {}
