use workflow_runtime::prelude::*;

#[process]
async fn flow() {
    let started = std::time::Instant::now();
    sleep(days(1)).await;
    println!("{:?}", started.elapsed());
}

fn main() {}
