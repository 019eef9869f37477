use workflow_runtime::prelude::*;

macro_rules! pause {
    () => {
        sleep(days(1)).await
    };
}

#[process]
async fn flow() {
    pause!();
}

fn main() {}
