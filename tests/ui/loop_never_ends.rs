use workflow_runtime::prelude::*;

#[process]
async fn flow() {
    let mut rounds = 0_u64;
    loop {
        rounds += 1;
        println!("{rounds}");
    }
}

fn main() {}
