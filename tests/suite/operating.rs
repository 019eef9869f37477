//! Stuck steps, pauses and retention.

use workflow_runtime::prelude::*;
use workflow_runtime::{Error, InstanceFilter, Status, Value};

use crate::support::{Act, File, Ping, World, act, answer, ask, assert_contains, set_up, status};

#[process]
async fn steps() -> Result<String, Failure> {
    Ok(act("a").await? + &act("b").await? + &act("c").await?)
}

#[tokio::test]
async fn a_stuck_step_is_retried_now_given_a_result_or_failed() {
    let (test, world) = set_up::<steps>().await;
    world.script("a", [Act::Fail; 3]);
    world.script("b", [Act::Fail]);
    world.script("c", [Act::Panic]);
    let handle = test.start("i", steps()).await.unwrap();
    let stuck_call = async || {
        test.idle().await.unwrap();
        test.restart().await.unwrap();
        handle.info().await.unwrap().waits[0].call
    };
    test.advance(seconds(4)).await.unwrap();
    assert_eq!(test.instances(InstanceFilter::default().with_incident()).await.unwrap().len(), 1);
    let first = stuck_call().await;
    handle.retry(first).await.unwrap();
    let second = stuck_call().await;
    assert_eq!(handle.retry(first).await, Err(Error::UnknownCall { id: "i".into(), call: first }));
    assert_contains(handle.supply(second, &Value::of(&1).unwrap()).await.unwrap_err(), "expected a string");
    handle.supply(second, &Value::of(&"B".to_owned()).unwrap()).await.unwrap();
    handle.fail(stuck_call().await, "it will never work").await.unwrap();
    let failure = handle.result().await.unwrap().unwrap_err();
    assert_eq!(
        (failure.message(), failure.in_doubt(), world.trace()),
        ("it will never work", true, "a a a a b c".into())
    );
}

#[process]
async fn step_then_race() -> Result<bool, Failure> {
    race! {
        _ = act("a").abandonable() => {}
        () = sleep(days(1)) => return Ok(false),
    }
    act("b").await?;
    Ok(event::<Ping>().if_ready().await.is_some())
}

#[tokio::test]
async fn a_pause_lets_the_running_step_finish_and_keeps_the_order_of_all_that_follows() {
    let (test, world) = set_up::<step_then_race>().await;
    world.gate("a");
    let handle = test.start("i", step_then_race()).await.unwrap();
    world.entered("a", 1).await;
    for _ in 0..2 {
        handle.pause().await.unwrap();
    }
    world.release("a");
    handle.send(Ping(0)).await.unwrap();
    test.advance(days(2)).await.unwrap();
    test.restart().await.unwrap();
    test.idle().await.unwrap();
    assert_eq!((status(&handle).await, world.trace()), (Status::Paused, "a".to_owned()));
    handle.resume().await.unwrap();
    assert_eq!((handle.result().await.unwrap(), world.trace()), (Ok(true), "a b".to_owned()));
}

#[process]
async fn leaves_traces(#[inject] cx: &ProcessContext, question: String) {
    cx.expose("large", &"x".repeat(5_000));
    ask(&question).await;
    let _ = event::<Ping>().key("none").if_ready().await;
}

#[tokio::test]
async fn ended_instances_stay_unless_retention_is_set_and_then_leave_nothing_behind() {
    let file = File::new();
    let builder = || World::default().builder::<leaves_traces>();
    let test = file.open(builder()).await;
    let ended = test.start("ended", leaves_traces("a".into())).await.unwrap();
    ended.send(Ping(0)).dedup_id("once").await.unwrap();
    answer(&test, "a", 0).await;
    test.advance(days(9_999)).await.unwrap();
    assert_eq!(ended.exposed::<String>("large").await.unwrap().unwrap().len(), 5_000);
    test.shutdown().await.unwrap();

    let test = file.open(builder().retention(days(30))).await;
    let ended = test.start("ended", leaves_traces("a".into())).await.unwrap();
    let open = test.start("open", leaves_traces("b".into())).await.unwrap();
    test.advance(days(29)).await.unwrap();
    assert_eq!(status(&ended).await, Status::Completed);
    test.advance(days(60)).await.unwrap();
    assert_eq!(ended.result().await, Err(Error::UnknownInstance { id: "ended".into() }));
    assert_eq!(open.history().await.unwrap().len(), 2);

    open.terminate().await.unwrap();
    test.advance(days(31)).await.unwrap();
    for table in ["runs", "states", "parts", "inbox", "sent", "history", "tasks", "exposed"] {
        assert_eq!(
            file.sql().query_row(&format!("SELECT count(*) FROM wf_{table}"), [], |row| row.get(0)),
            Ok(0),
            "{table}"
        );
    }
}
