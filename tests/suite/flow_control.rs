//! Order keys, and caps on steps.

use std::time::Duration;

use workflow_runtime::prelude::*;
use workflow_runtime::testing::TestEngine;
use workflow_runtime::{Error, Status};

use crate::support::{Act, Ping, World, act, answer, ask, incident, questions, set_up, status};

#[process]
async fn job(name: String) -> u32 {
    let answer = shield!({ ask(&name).await });
    assert_ne!(answer, 13);
    event::<Ping>().if_ready().await.map_or(answer, |ping| ping.0)
}

#[tokio::test]
async fn one_key_runs_first_in_first_out_whatever_becomes_of_each() {
    let (test, _) = set_up::<job>().await;
    for (name, key) in [("a", 1), ("b", 1), ("x", 2), ("c", 1), ("d", 1), ("e", 1)] {
        test.start(name, job(name.into()).in_order(key)).await.unwrap();
    }
    let handle = |id| test.instance::<job>(id);
    assert_eq!(questions(&test).await, "a x");
    assert_eq!(
        (status(&handle("c")).await, handle("c").info().await.unwrap().behind),
        (Status::Queued, Some("a".into()))
    );
    handle("b").send(Ping(1)).await.unwrap();
    handle("c").cancel().await.unwrap();
    assert_eq!(handle("c").result().await, Err(Error::Cancelled { id: "c".into() }));
    assert_eq!(questions(&test).await, "a x");

    answer(&test, "a", 0).await;
    answer(&test, "b", 13).await;
    assert_eq!(incident(&handle("e")).await, "it is queued behind `b`, which is held");
    handle("b").terminate().await.unwrap();
    answer(&test, "d", 0).await;
    assert_eq!(questions(&test).await, "e x");
}

#[process]
async fn ordered_children() -> Vec<u32> {
    parallel!(for name in ["a", "b"] {
        job(name.into()).in_order("key").child().await
    })
}

#[tokio::test]
async fn children_queue_too_and_are_cancelled_while_they_do() {
    let (test, _) = set_up::<ordered_children>().await;
    let handle = test.start("i", ordered_children()).await.unwrap();
    assert_eq!(questions(&test).await, "a");
    handle.cancel().await.unwrap();
    answer(&test, "a", 0).await;
    assert_eq!((status(&handle).await, questions(&test).await), (Status::Cancelled, String::new()));
}

#[step(concurrency = 2)]
async fn narrow(
    #[inject] world: &World,
    #[inject] engine: &Engine,
    #[inject] cx: &StepContext,
) -> anyhow::Result<String> {
    world.perform(engine, cx, "narrow").await
}

#[step(rate = 3 / minutes(1))]
async fn metered(
    #[inject] world: &World,
    #[inject] engine: &Engine,
    #[inject] cx: &StepContext,
) -> anyhow::Result<String> {
    world.perform(engine, cx, "metered").await
}

#[process]
async fn call(step: u8) -> Result<String, Failure> {
    match step {
        0 => narrow().await,
        1 => metered().await,
        _ => act("free").await,
    }
}

#[tokio::test]
async fn a_slow_back_end_keeps_to_its_cap_and_starves_nothing_else() {
    let world = World::default();
    world.gate("narrow");
    let test = TestEngine::new(world.builder::<call>().active_instances(3.try_into().unwrap())).await.unwrap();
    for id in 0..20 {
        test.start(id.to_string(), call(0)).await.unwrap();
    }
    assert_eq!(test.start("free", call(2)).await.unwrap().result().await.unwrap().unwrap(), "free");
    test.any_instance("19").cancel().await.unwrap();
    test.any_instance("2").pause().await.unwrap();
    test.any_instance("0").terminate().await.unwrap();
    test.jump(Duration::ZERO).await.unwrap();
    world.entered("narrow", 2).await;
    assert_eq!((status(&test.any_instance("19")).await, world.calls().len()), (Status::Cancelled, 3));

    world.release("narrow");
    test.idle().await.unwrap();
    assert_eq!(world.calls().len(), 1 + 18);
    test.any_instance("2").resume().await.unwrap();
    assert!(test.instance::<call>("2").result().await.unwrap().is_ok());
}

#[tokio::test]
async fn a_crash_does_not_leak_room_under_a_cap() {
    let (test, world) = set_up::<call>().await;
    world.gate("narrow");
    for id in 0..5 {
        test.start(id.to_string(), call(0)).await.unwrap();
    }
    world.entered("narrow", 2).await;
    test.stop().await.unwrap();
    world.release("narrow");
    test.restart().await.unwrap();
    test.idle().await.unwrap();
    assert_eq!(world.calls().len(), 2 + 5);
}

#[tokio::test]
async fn no_period_has_more_attempts_than_the_rate_also_across_restarts_and_retries() {
    let (test, world) = set_up::<call>().await;
    world.script("metered", [Act::Fail, Act::Fail]);
    for id in 0..8 {
        test.start(id.to_string(), call(1)).await.unwrap();
        test.advance(seconds(7)).await.unwrap();
        test.restart().await.unwrap();
    }
    test.advance(minutes(3)).await.unwrap();
    let calls = world.calls();
    assert_eq!(calls.len(), 10);
    assert!(calls.windows(4).all(|four| four[3].at.duration_since(four[0].at).as_secs() >= 60));
}
