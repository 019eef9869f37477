use workflow_runtime::prelude::*;

#[derive(Clone, Serialize, Deserialize, Event)]
struct Reply;

#[process]
async fn flow() {
    event::<Reply>().await;
}

async fn client(engine: Engine) {
    let _ = engine.instance::<flow>("id").ask(Reply);
}

fn main() {}
