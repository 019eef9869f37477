use workflow_runtime::prelude::*;

#[step]
async fn pay(cents: u32) -> anyhow::Result<u32> {
    Ok(cents)
}

#[process]
async fn flow() {
    race! {
        _ = pay(1) => {}
        () = sleep(days(1)) => {}
    }
}

fn main() {}
