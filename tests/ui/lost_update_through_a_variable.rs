use workflow_runtime::prelude::*;

#[task]
async fn add(to: u32) -> u32;

#[process]
async fn count() -> u32 {
    let (mut a, mut b, mut c, mut d) = (0, 0, 0, 0);
    parallel!(for _ in 0..3 {
        let next = add(a).await;
        a = next;
        let old = b;
        let more = add(0).await;
        b = old + more;
        (c, _) = (add(c).await, 0);
        if let sum @ 1.. = add(d).await {
            d = sum;
        }
    });
    a + b + c + d
}

fn main() {}
