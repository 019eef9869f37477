use workflow_runtime::prelude::*;

#[task]
async fn add(to: u32) -> u32;

#[process]
async fn count() -> u32 {
    let mut total = 0;
    parallel!(for _ in 0..3 {
        (total, _) = (add(total).await, 0);
    });
    total
}

fn main() {}
