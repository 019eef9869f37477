//! `cx.on_undo`.

use workflow_runtime::prelude::*;
use workflow_runtime::{Error, Status, Value};

use crate::support::{Act, Stop, act, answer, ask, assert_contains, incident, set_up, status};

#[process]
async fn book(#[inject] cx: &ProcessContext, what: &str) -> Result<(), Failure> {
    act(what).await?;
    cx.on_undo(act(&format!("un{what}")));
    Ok(())
}

/// An answer of 0 fails the trip.
#[process]
async fn trip() -> Result<bool, Failure> {
    book("flight").await?;
    let extras = cancel_on!(event::<Stop>(), {
        book("hotel").await?;
        book("car").await?;
        ask("extras").await;
    });
    if ask("go").await == 0 { Err(Failure::permanent("no visa")) } else { Ok(extras.is_ok()) }
}

#[tokio::test]
async fn a_cancelled_scope_undoes_its_own_newest_first_and_a_good_end_undoes_nothing() {
    let (test, world) = set_up::<trip>().await;
    let handle = test.start("i", trip()).await.unwrap();
    test.idle().await.unwrap();
    handle.send(Stop).await.unwrap();
    answer(&test, "go", 1).await;
    assert_eq!(
        (handle.result().await.unwrap(), world.trace()),
        (Ok(false), "flight hotel car uncar unhotel".to_owned())
    );
}

#[tokio::test]
async fn a_scope_that_ends_hands_its_undos_outward_to_an_error_or_a_cancel() {
    for is_cancelled in [false, true] {
        let (test, world) = set_up::<trip>().await;
        let handle = test.start("i", trip()).await.unwrap();
        answer(&test, "extras", 0).await;
        if is_cancelled {
            handle.cancel().await.unwrap();
        } else {
            answer(&test, "go", 0).await;
        }
        test.idle().await.unwrap();
        assert_eq!(status(&handle).await, if is_cancelled { Status::Cancelled } else { Status::Failed });
        assert_eq!(world.trace(), "flight hotel car uncar unhotel unflight");
    }
}

#[tokio::test]
async fn a_step_that_succeeds_during_the_cancel_is_undone_and_undos_are_shielded() {
    let (test, world) = set_up::<trip>().await;
    world.gate("car");
    world.gate("uncar");
    let handle = test.start("i", trip()).await.unwrap();
    world.entered("car", 1).await;
    handle.send(Stop).await.unwrap();
    world.told("car").await;
    world.release("car");
    world.entered("uncar", 1).await;
    handle.cancel().await.unwrap();
    test.jump(seconds(0)).await.unwrap();
    assert!(!world.is_told("uncar"));
    world.release("uncar");
    assert_eq!(handle.result().await, Err(Error::Cancelled { id: "i".into() }));
    assert_eq!(world.trace(), "flight hotel car uncar unhotel unflight");
}

#[tokio::test]
async fn an_undo_that_fails_for_good_holds_the_instance_with_both_errors_and_finished_ones_never_repeat() {
    let (test, world) = set_up::<trip>().await;
    world.script("unhotel", [Act::Fail, Act::GiveUp, Act::GiveUp]);
    let handle = test.start("i", trip()).await.unwrap();
    answer(&test, "extras", 0).await;
    answer(&test, "go", 0).await;
    test.advance(days(1)).await.unwrap();
    test.restart().await.unwrap();
    test.advance(days(1)).await.unwrap();
    assert_eq!(status(&handle).await, Status::Held);
    assert_contains(incident(&handle).await, "the undo `act` has failed for good: unhotel: refused");
    assert_contains(incident(&handle).await, "no visa");

    handle.resume().await.unwrap();
    test.idle().await.unwrap();
    let call = handle.info().await.unwrap().waits[0].call;
    assert_contains(handle.fail(call, "no").await.unwrap_err(), "supply a result");
    handle.supply(call, &Value::of(&"by phone".to_owned()).unwrap()).await.unwrap();
    assert_eq!(handle.result().await.unwrap().unwrap_err().message(), "no visa");
    assert_eq!(world.trace(), "flight hotel car uncar unhotel unhotel unhotel unflight");
}

#[process]
async fn by_hand(#[inject] cx: &ProcessContext) -> Result<(), Failure> {
    let [early, forgotten, _kept] = ["early", "forgotten", "kept"].map(|name| cx.on_undo(act(name)));
    ask("a").await;
    early.run().await;
    early.run().await;
    cx.forget(forgotten);
    forgotten.run().await;
    Err(Failure::permanent("stop"))
}

#[tokio::test]
async fn an_undo_runs_at_most_once_whether_early_or_forgotten() {
    let (test, world) = set_up::<by_hand>().await;
    world.script("early", [Act::Fail]);
    let handle = test.start("i", by_hand()).await.unwrap();
    answer(&test, "a", 0).await;
    // The cancel must not withdraw the retry of an undo that has begun.
    handle.cancel().await.unwrap();
    test.advance(minutes(1)).await.unwrap();
    assert_eq!(world.trace(), "early early kept forgotten");

    test.start("again", by_hand()).await.unwrap();
    answer(&test, "a", 0).await;
    assert!(world.trace().ends_with("forgotten early kept"), "{}", world.trace());
}

#[process]
async fn with_a_child() -> Result<(), Failure> {
    book("child").child().await?;
    Err(Failure::permanent("stop"))
}

#[tokio::test]
async fn a_childs_undos_end_with_it() {
    let (test, world) = set_up::<with_a_child>().await;
    assert!(test.start("i", with_a_child()).await.unwrap().result().await.unwrap().is_err());
    assert_eq!(world.trace(), "child");
}
