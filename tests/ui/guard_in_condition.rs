use workflow_runtime::prelude::*;

static TOTAL: std::sync::Mutex<u32> = std::sync::Mutex::new(0);

#[process]
async fn flow() {
    if let Ok(total) = TOTAL.lock() {
        println!("{total}");
        sleep(days(1)).await;
    }
}

fn main() {}
