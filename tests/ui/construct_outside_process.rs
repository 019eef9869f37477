use workflow_runtime::prelude::*;

#[derive(Clone, Serialize, Deserialize, Event)]
struct Reply;

async fn helper() {
    let _ = cancel_on!(event::<Reply>(), { sleep(days(1)).await });
}

fn main() {}
