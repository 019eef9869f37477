use workflow_runtime::prelude::*;

#[derive(Clone, Serialize, Deserialize, Event)]
struct Reply;

#[process]
async fn flow() {
    race! {
        _ = event::<Reply>().await => {}
        () = sleep(days(1)) => {}
    }
}

fn main() {}
