//! An instance goes on only under code of the shape that stored it.

use workflow_runtime::prelude::*;
use workflow_runtime::{Builder, Process, Status};

use crate::support::{File, Ping, assert_contains, incident, status, unread};

macro_rules! versions {
    ($($module:ident { $($body:tt)* })*) => {$(
        #[allow(unused_variables)]
        mod $module {
            use super::*;

            #[process]
            pub async fn flow() -> u32 { $($body)* }
        }
    )*};
}

versions! {
    original { let a = 1; let b = event::<Ping>().await.0; sleep(days(1)).await; sleep(days(2)).await; a + b }
    same_shape { let a = 7; let b = event::<Ping>().await.0 * 10; sleep(days(1)).await; sleep(days(2),).await; a + b }
    new_wait { let a = 1; sleep(days(3)).named("first").await; let b = event::<Ping>().await.0; sleep(days(1)).await; sleep(days(2)).await; a + b }
    renamed { let c = 1; let b = event::<Ping>().await.0; sleep(days(1)).await; sleep(days(2)).await; c + b }
    twins_swapped { let a = 1; let b = event::<Ping>().await.0; sleep(days(2)).await; sleep(days(1)).await; a + b }
    reordered { let a = 1; sleep(days(1)).await; let b = event::<Ping>().await.0; sleep(days(2)).await; a + b }
    conditional { let a = 1; let b = event::<Ping>().await.0; if b > 0 { sleep(days(1)).await; } sleep(days(2)).await; a + b }
    all_items { let mut sum = 0; for (id, cents) in [(1, 10), (2, 20)] { sum += id; sleep(days(1)).await; sum += cents; } sum }
    fewer_items { let mut sum = 0; for (id, cents) in [(1, 10), (2, 20)] { sleep(days(1)).await; sum += cents; } sum }
    shadowed { let a = 1; let a = a + 1; let b = event::<Ping>().await.0; sleep(days(1)).await; sleep(days(2)).await; a + b }
}

fn only<P: Process>() -> Builder {
    Engine::builder().process::<P>()
}

async fn parked() -> File {
    let file = File::new();
    let test = file.open(only::<original::flow>()).await;
    test.start("i", original::flow()).await.unwrap();
    test.idle().await.unwrap();
    test.shutdown().await.unwrap();
    file
}

#[tokio::test]
async fn other_code_of_the_same_shape_takes_over_with_the_stored_variables() {
    let file = parked().await;
    let test = file.open(only::<same_shape::flow>()).await;
    let handle = test.instance::<same_shape::flow>("i");
    handle.send(Ping(2)).await.unwrap();
    test.advance(days(3)).await.unwrap();
    assert_eq!(handle.result().await.unwrap(), 21);
}

#[tokio::test]
async fn another_shape_leaves_the_instance_untouched_with_a_reason_until_a_rollback() {
    for (builder, reason) in [
        (only::<new_wait::flow>(), "the wait `first` in `flow` is new"),
        (only::<renamed::flow>(), "now keeps the variable `c`"),
        (only::<twins_swapped::flow>(), "cannot be told from another wait of that name"),
        (only::<reordered::flow>(), "has moved among the other waits"),
        (only::<conditional::flow>(), "is under another condition"),
        (only::<shadowed::flow>(), "bound differently"),
        (Engine::builder(), "the worker has no process `flow`"),
    ] {
        let file = parked().await;
        let state = || file.sql().query_row("SELECT state FROM wf_states", [], |row| row.get::<_, Vec<u8>>(0)).unwrap();
        let before = state();
        let test = file.open(builder).await;
        let client = Engine::builder().connect(&file.path).await.unwrap();
        let handle = client.instance::<original::flow>("i");
        assert_eq!(status(&handle).await, Status::Held);
        handle.send(Ping(2)).await.unwrap();
        test.advance(days(9)).await.unwrap();
        assert_contains(incident(&handle).await, reason);
        assert_eq!((state(), unread(&handle).await), (before, vec!["Ping 2".to_owned()]));
        test.shutdown().await.unwrap();

        file.open(only::<original::flow>()).await.advance(days(3)).await.unwrap();
        assert_eq!(handle.result().await.unwrap(), 3);
    }
}

#[tokio::test]
async fn a_loop_that_keeps_other_parts_of_its_items_is_another_shape() {
    let file = File::new();
    let test = file.open(only::<all_items::flow>()).await;
    test.start("i", all_items::flow()).await.unwrap();
    test.idle().await.unwrap();
    test.shutdown().await.unwrap();
    assert_contains(
        incident(&file.open(only::<fewer_items::flow>()).await.any_instance("i")).await,
        "bound differently",
    );
}
