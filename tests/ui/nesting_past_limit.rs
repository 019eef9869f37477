use workflow_runtime::prelude::*;

#[process]
async fn flow(go: bool) {
    if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { if go { 
    sleep(days(1)).await;
    }}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}
}

fn main() {}
