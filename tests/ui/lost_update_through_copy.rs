use workflow_runtime::prelude::*;

#[task]
async fn add(to: u32) -> u32;

#[process]
async fn count() -> u32 {
    let mut total = 0;
    parallel!(for _ in 0..3 {
        let old = total;
        let more = add(0).await;
        total = old + more;
    });
    total
}

fn main() {}
