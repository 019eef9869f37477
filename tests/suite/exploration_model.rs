//! What the real engine can do, the explorer does too, and nothing else.

use workflow_runtime::prelude::*;
use workflow_runtime::testing::{Flaw, Report, explore};

use crate::support::{Stop, assert_contains};

#[step(external, attempts = 1)]
async fn book() -> anyhow::Result<()>;

#[step(external)]
async fn release() -> anyhow::Result<()>;

#[track_caller]
fn assert_finds(report: &Report, flaw: Flaw, text: &str) {
    assert_eq!(report.failure().map(workflow_runtime::testing::Counterexample::flaw), Some(flaw), "{report}");
    assert_contains(report, text);
}

#[test]
fn one_timeout_can_outlast_hold_after() {
    #[step(external, hold_after = minutes(2))]
    async fn pay() -> anyhow::Result<()>;
    #[process]
    async fn paying() {
        pay().await.ok();
    }
    assert_finds(&explore(paying()).step::<pay>(|()| Ok(())).faults(1).run(), Flaw::Held, "pay runs until its timeout");
}

#[test]
fn an_attempt_that_timed_out_can_take_effect_after_its_undo() {
    #[process]
    async fn booking() {
        if book().await.is_err() {
            release().await.ok();
        }
    }
    let explorer = explore(booking()).step::<book>(|()| Ok(())).step::<release>(|()| Ok(())).faults(1);
    let explorer = explorer
        .watch::<book>()
        .watch::<release>()
        .always("in order", |state| state.positions::<book>().iter().all(|&at| at == 0));
    assert_finds(&explorer.run(), Flaw::Invariant, "abandoned book takes effect");
}

#[test]
fn the_last_moment_is_before_the_deadline() {
    #[process]
    async fn window(#[inject] cx: &ProcessContext) -> Option<bool> {
        let end = cx.now() + days(2);
        race! {
            _ = event::<Stop>() => Some(cx.now() < end),
            () = sleep_until(end) => None,
        }
    }
    explore(window()).event(Stop).at_end("in time", |_, outcome| outcome != Some(Some(false))).run().assert_ok();
}

#[test]
fn a_child_id_that_is_used_twice_holds_the_instance() {
    #[process]
    async fn kid() {}
    #[process]
    async fn twice() {
        kid().child_id("same").await;
        kid().child_id("same").await;
    }
    assert_finds(&explore(twice()).child::<kid>([()]).run(), Flaw::Held, "the id `same` is in use");
}

#[test]
fn no_timer_overtakes_an_answer_about_shared_data() {
    const TABLE: Table<u32> = Table::new("table");
    #[process]
    async fn reading() -> Vec<u32> {
        let mut order = Vec::new();
        parallel!(
            {
                TABLE.get("key").await;
                order.push(1);
            },
            {
                sleep(days(1)).await;
                order.push(2);
            }
        );
        order
    }
    explore(reading()).at_end("in order", |_, order| order == Some(vec![1, 2])).run().assert_ok();
}
