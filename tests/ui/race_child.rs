use workflow_runtime::prelude::*;

#[process]
async fn inner() {}

#[process]
async fn flow() {
    race! {
        () = inner().child() => {}
        () = sleep(days(1)) => {}
    }
}

fn main() {}
