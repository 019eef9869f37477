use workflow_runtime::prelude::*;

#[derive(Clone, Serialize, Deserialize, Event)]
struct Reply;

#[process]
async fn flow() {
    let _ = cancel_on!(event::<Reply>(), { println!("done") });
}

fn main() {}
