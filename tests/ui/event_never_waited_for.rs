use workflow_runtime::prelude::*;

#[derive(Clone, Serialize, Deserialize, Event)]
struct Reply;

#[derive(Clone, Serialize, Deserialize, Event)]
struct Cancel;

#[process]
async fn inner() {
    event::<Reply>().await;
}

#[process]
async fn flow() {
    inner().await;
}

async fn client(engine: Engine) {
    let _ = engine.instance::<flow>("id").send(Reply).await;
    let _ = engine.instance::<flow>("id").send(Cancel).await;
}

fn main() {}
