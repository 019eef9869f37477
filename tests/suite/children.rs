//! Children and spawned instances.

use std::sync::atomic::{AtomicBool, Ordering};

use workflow_runtime::prelude::*;
use workflow_runtime::{EntryKind, Error, InstanceFilter, Status, Value};

use crate::support::{Ping, Stop, act, answer, ask, assert_contains, count, incident, questions, set_up, status};

static HAS_BUG: AtomicBool = AtomicBool::new(true);

#[process]
async fn worker(#[inject] cx: &ProcessContext, name: String) -> u32 {
    cx.on_undo(act(&format!("un{name}")));
    assert!(name != "buggy" || !HAS_BUG.load(Ordering::SeqCst));
    race! {
        answer = ask(&name) => answer,
        Ping(number) = event::<Ping>() => number,
    }
}

#[process]
async fn parent(name: String) -> Option<u32> {
    cancel_on!(event::<Stop>(), { worker(name.clone()).child_id(name).await }).ok()
}

#[tokio::test]
async fn a_child_is_an_instance_of_its_own_that_only_its_parent_may_cancel() {
    let (test, _) = set_up::<parent>().await;
    let handle = test.start("p", parent("c".into())).await.unwrap();
    test.idle().await.unwrap();
    test.restart().await.unwrap();
    let child = test.instance::<worker>("c");
    assert_eq!(child.info().await.unwrap().parent.as_deref(), Some("p"));
    assert_eq!(child.cancel().await, Err(Error::AwaitedChild { id: "c".into(), parent: "p".into() }));
    child.send(Ping(4)).await.unwrap();
    assert_eq!(handle.result().await.unwrap(), Some(4));
}

#[tokio::test]
async fn a_cancelled_child_is_awaited_with_its_undos() {
    let (test, world) = set_up::<parent>().await;
    world.gate("unc");
    let handle = test.start("p", parent("c".into())).await.unwrap();
    test.idle().await.unwrap();
    handle.send(Stop).await.unwrap();
    world.entered("unc", 1).await;
    assert_eq!(status(&handle).await, Status::Running);
    world.release("unc");
    assert_eq!((handle.result().await.unwrap(), status(&test.any_instance("c")).await), (None, Status::Cancelled));
}

#[tokio::test]
async fn an_id_in_use_is_an_incident_that_names_it() {
    let (test, _) = set_up::<parent>().await;
    let other = test.start("taken", worker("other".into())).await.unwrap();
    let (retried, cancelled) = (
        test.start("p", parent("taken".into())).await.unwrap(),
        test.start("q", parent("taken".into())).await.unwrap(),
    );
    test.idle().await.unwrap();
    assert_eq!(
        (status(&retried).await, incident(&retried).await),
        (Status::Held, "a child cannot start, as the id `taken` is in use".into())
    );
    cancelled.send(Stop).await.unwrap();
    assert_eq!((cancelled.result().await.unwrap(), status(&other).await), (None, Status::Running));

    other.terminate().await.unwrap();
    test.advance(seconds(1)).await.unwrap();
    test.purge(seconds(0)).await.unwrap();
    retried.resume().await.unwrap();
    answer(&test, "taken", 3).await;
    assert_eq!(retried.result().await.unwrap(), Some(3));
}

#[tokio::test]
async fn a_held_or_terminated_child_shows_on_its_parent() {
    let (test, _) = set_up::<parent>().await;
    let handle = test.start("p", parent("buggy".into())).await.unwrap();
    test.idle().await.unwrap();
    assert_contains(incident(&handle).await, "the child `buggy` is held: process `worker`: panicked");
    HAS_BUG.store(false, Ordering::SeqCst);
    test.restart().await.unwrap();
    test.idle().await.unwrap();
    assert_eq!(incident(&handle).await, "");

    let (call, result) = (handle.info().await.unwrap().waits[1].call, Value::of(&9).unwrap());
    assert_contains(handle.supply(call, &result).await.unwrap_err(), "terminate it first");
    test.any_instance("buggy").terminate().await.unwrap();
    test.idle().await.unwrap();
    assert_eq!(incident(&handle).await, "the child `buggy` was terminated");
    handle.supply(call, &result).await.unwrap();
    assert_eq!(handle.result().await.unwrap(), Some(9));
}

#[process]
async fn many() {
    parallel!(for index in 0..200 {
        parent(format!("grandchild {index}")).child().await;
    });
}

#[tokio::test]
async fn no_child_escapes_a_cancel_or_a_terminate_while_two_hundred_start() {
    for (is_terminated, turns_first) in [(false, 0), (false, 1), (false, 3), (true, 1), (true, 3)] {
        let (test, _) = set_up::<many>().await;
        let handle = test.start("i", many()).await.unwrap();
        for _ in 0..turns_first {
            // Each is one more commit for the worker to get ahead by.
            test.purge(days(1)).await.unwrap();
        }
        if is_terminated {
            handle.terminate().await.unwrap();
        } else {
            handle.cancel().await.unwrap();
        }
        assert_eq!(questions(&test).await, "");
        let all = test.instances(InstanceFilter::default().limit(1_000)).await.unwrap();
        assert!(all.iter().all(|it| it.status == if is_terminated { Status::Terminated } else { Status::Cancelled }));
    }
}

#[process]
async fn impatient(#[inject] cx: &ProcessContext) -> String {
    let spawned = cx.spawn(worker("spawned".into()));
    race! {
        _ = worker("loser".into()).child_id("loser").abandonable() => {}
        () = sleep(days(1)) => {}
    }
    spawned
}

#[tokio::test]
async fn an_abandoned_child_is_cancelled_but_not_awaited_and_a_spawned_one_lives_on() {
    let (test, world) = set_up::<impatient>().await;
    world.gate("unloser");
    let handle = test.start("i", impatient()).await.unwrap();
    test.jump(days(1)).await.unwrap();
    let spawned = test.instance::<worker>(handle.result().await.unwrap());
    world.entered("unloser", 1).await;
    world.release("unloser");
    answer(&test, "spawned", 2).await;
    assert_eq!((spawned.result().await.unwrap(), count(&handle, EntryKind::ChildChanged).await), (2, 1));
    assert_eq!(test.instances(InstanceFilter::default().parent("i")).await.unwrap().len(), 2);
}
