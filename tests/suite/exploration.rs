//! The explorer itself: what it finds, what it merges, and what it refuses.

use std::time::Duration;

use workflow_runtime::prelude::*;
use workflow_runtime::testing::{Coverage, Explorer, Flaw, explore};
use workflow_runtime::{Process, ProcessCall};

#[derive(Clone, Serialize, Deserialize, Event)]
struct Go(u32);

#[derive(Clone, Serialize, Deserialize, Event)]
#[event(reply = u32)]
struct Count;

#[step(external)]
async fn book(seat: u32) -> anyhow::Result<()>;

#[step(concurrency = 1, hold_after = seconds(2), timeout = Duration::from_millis(10))]
async fn release(seat: u32) -> anyhow::Result<()> {
    anyhow::bail!("exploration ran a step's body for seat {seat}")
}

#[task]
async fn again() -> bool;

fn seats<P: Process>(call: ProcessCall<P>) -> Explorer<P> {
    explore(call).step::<book>(|_| Ok(())).step::<release>(|_| Ok(())).answers::<again>([true, false])
}

/// Also checks that the trace replays.
#[track_caller]
fn check<P: Process>(explorer: &Explorer<P>, flaw: Flaw, reason: &str, trace: &[&str]) {
    let report = explorer.run();
    let failure = report.failure().unwrap_or_else(|| panic!("{report}"));
    let moves: Vec<_> = failure.trace().lines().filter_map(|line| line.split("  //").next()).collect();
    assert!(failure.flaw() == flaw && failure.reason().contains(reason) && moves == trace, "{report}");
    assert_eq!(explorer.replay(failure.trace()).failure(), Some(failure));
}

#[process]
async fn divide() -> u32 {
    12 / event::<Go>().await.0
}

#[test]
fn a_panic_is_found_and_a_trace_replays_only_where_it_fits() {
    let explorer = explore(divide()).event(Go(3)).event(Go(0));
    check(&explorer, Flaw::Held, "divide by zero", &["send Go 0"]);
    explorer.replay("\n  // a comment\n  send Go 3 // another").assert_ok();
    let report = explorer.replay("send Go 4");
    assert_eq!(
        report.failure().unwrap().reason(),
        "`send Go 4` cannot happen next; what can is `send Go 3`, `send Go 0`"
    );
}

#[process]
async fn spin() {
    let Go(mut n) = event::<Go>().await;
    while n != 1 {
        n = n.wrapping_add(2);
    }
}

#[test]
fn code_that_never_waits_is_stopped() {
    let explorer = explore(spin()).event(Go(0)).turn_limit(Duration::from_millis(200));
    check(&explorer, Flaw::Held, "too long without waiting", &["send Go 0"]);
}

#[process]
async fn two_keys() {
    event::<Go>().await;
    event::<Go>().key("b").await;
}

#[test]
fn a_dead_end_is_found_though_a_cancel_is_possible() {
    let explorer = explore(two_keys()).event(Go(1)).event_with_key(Go(2), "b").cancel();
    check(&explorer, Flaw::DeadEnd, "`event Go#2`", &["send Go 2 with key \"b\""]);
    explorer.may_wait_for::<Go>().run().assert_ok();
}

#[process]
async fn inner(seat: u32) {
    if seat > 5 {
        release(seat).await.ok();
    }
    event::<Go>().if_ready().await;
}

#[process]
async fn outer() {
    inner(1).await;
    if again().await {
        sleep(days(1)).await;
    }
}

#[test]
fn waits_that_no_run_comes_to_are_listed() {
    let report = explore(outer()).answers::<again>([false]).run();
    let expected = "`outer` with up to 0 events, 0 faults and no cancel: 2 states, exhaustive\n\
                    never reached: inner: release\nnever reached: outer: sleep\nnever sent: Go";
    assert_eq!(report.to_string(), expected);
}

#[process]
async fn rounds() {
    while again().await {
        book(1).await.ok();
        sleep(days(1)).await;
    }
}

#[test]
fn a_loop_closes_unless_its_effects_are_watched() {
    let report = seats(rounds()).run();
    report.assert_ok();
    // At the task, the step and the timer, just before that fires, and at the end.
    assert_eq!(report.states(), 5);
    let watched = || seats(rounds()).watch::<book>();
    assert_eq!(watched().max_depth(10).run().coverage(), Coverage::DepthLimit(10));
    let report = watched().max_states(30).run();
    assert_eq!((report.coverage(), report.states()), (Coverage::StateLimit(30), 30));
}

#[test]
#[should_panic(expected = "NOT exhaustive: stopped by `max_depth(2)`")]
fn a_search_that_hit_a_limit_does_not_pass() {
    seats(rounds()).max_depth(2).run().assert_ok();
}

#[process]
async fn parent() -> u32 {
    divide().child().await + 1
}

#[test]
fn what_has_no_sample_or_is_not_watched_is_an_error() {
    check(&explore(rounds()), Flaw::Setup, "add `.answers::<again>(..)`", &[]);
    check(&explore(rounds()).answers::<again>([true]), Flaw::Setup, "`.step::<book>(..)`", &["answer again with true"]);
    check(&explore(parent()), Flaw::Setup, "add `.child::<divide>(..)`", &[]);
    let unwatched = seats(rounds()).always("none", |state| state.effects::<book>().is_empty());
    check(&unwatched, Flaw::Setup, "add `.watch::<book>()`", &[]);
}

#[test]
fn a_child_gives_its_samples_or_is_cancelled() {
    let explorer = || explore(parent()).child::<divide>([1, 2]).cancel();
    check(&explorer().at_end("small", |_, sum| sum < Some(3)), Flaw::Invariant, "small", &["child divide returns 2"]);
    let trace = ["cancel the instance", "child divide is cancelled"];
    check(&explorer().at_end("returns", |_, sum| sum.is_some()), Flaw::Invariant, "returns", &trace);
}

#[process]
async fn three_seats() -> Vec<u32> {
    let mut order = Vec::new();
    parallel!(for seat in 1..=3 {
        book(seat).await.ok();
        order.push(seat);
    });
    order
}

#[test]
fn branches_interleave_in_every_order_of_effects_and_of_replies() {
    let seen = std::rc::Rc::new(std::cell::RefCell::new(std::collections::BTreeSet::new()));
    let orders = seen.clone();
    let explorer = seats(three_seats()).watch::<book>().at_end("each once", move |state, replies| {
        orders.borrow_mut().insert((state.effects::<book>(), replies));
        state.effects::<book>().len() == 3
    });
    explorer.run().assert_ok();
    assert_eq!(seen.borrow().len(), 6 * 6);
}

#[process]
async fn trip(#[inject] cx: &ProcessContext) -> Result<(), Failure> {
    book(1).await?;
    cx.on_undo(release(1));
    again().await;
    Ok(())
}

fn trips() -> Explorer<trip> {
    seats(trip()).cancel().watch::<book>().watch::<release>().at_end("no seat is left booked", |state, outcome| {
        outcome == Some(Ok(())) || state.effects::<book>() == state.effects::<release>()
    })
}

#[test]
fn an_undo_covers_every_cancel_but_not_an_effect_that_was_never_reported() {
    let in_order = trips().always("booked first, and once", |state| {
        state.positions::<book>().iter().all(|&at| at == 0) && state.positions::<release>().iter().all(|&at| at == 1)
    });
    in_order.faults(1).operator_resumes().run().assert_ok();
    let trace = ["book takes effect, but its reply is lost", "the next deadline comes", "book fails for good"];
    check(&trips().faults(2).operator_resumes(), Flaw::Invariant, "no seat is left booked", &trace);
}

#[process]
async fn releasing() {
    release(1).await.ok();
}

#[test]
fn a_failed_undo_or_a_passed_hold_after_holds_the_instance() {
    let trace = ["book succeeds", "cancel the instance", "release fails for good"];
    check(&trips().faults(1), Flaw::Held, "the undo `release` has failed for good", &trace);
    seats(releasing()).faults(1).run().assert_ok();
    let trace = ["release takes effect, but its reply is lost", "the next deadline comes"].repeat(2);
    check(&seats(releasing()).faults(2), Flaw::Held, "`hold_after`", &trace);
}

#[process]
async fn either_undo(#[inject] cx: &ProcessContext) {
    let undos = (cx.on_undo(release(1)), cx.on_undo(release(2)));
    let kept = if again().await { undos.0 } else { undos.1 };
    sleep(days(1)).await;
    kept.run().await;
}

#[test]
fn states_that_hold_different_undos_do_not_merge() {
    let explorer = seats(either_undo()).watch::<release>().always("first", |state| state.effects::<release>() != [2]);
    let trace = ["answer again with false", "the next deadline comes", "release succeeds"];
    check(&explorer, Flaw::Invariant, "first", &trace);
}

#[process]
async fn until_the_third(#[inject] cx: &ProcessContext) {
    while again().await {
        sleep(days(1)).await;
    }
    assert!(!cx.now().to_string().starts_with("2030-01-03"), "closed on the third");
}

#[test]
fn states_at_different_times_do_not_merge_if_the_process_reads_the_clock() {
    let round = ["answer again with true", "the next deadline comes"];
    let trace = [&round[..], &round, &["answer again with false"]].concat();
    check(&seats(until_the_third()), Flaw::Held, "closed on the third", &trace);
}

#[process]
async fn cooling_off() -> bool {
    let mut has_begun = false;
    let cooled = cancel_on!(sleep(days(30)), {
        event::<Go>().await;
        has_begun = true;
        sleep(days(2)).await;
    });
    has_begun && cooled.is_err()
}

#[test]
fn an_input_can_come_just_before_a_deadline() {
    let explorer = explore(cooling_off()).event(Go(1)).at_end("cooled", |_, is_cooling| is_cooling == Some(false));
    let trace = ["the next deadline is about to come", "send Go 1", "the next deadline comes"];
    check(&explorer, Flaw::Invariant, "cooled", &trace);
}

#[process]
async fn stamp(#[inject] cx: &ProcessContext) -> i64 {
    let start = cx.now();
    for _ in 0..3 {
        sleep(days(1)).await;
    }
    event::<Go>().stamped().await.at.duration_since(start).as_hours()
}

#[test]
fn states_whose_events_came_at_different_times_do_not_merge_if_the_process_can_tell() {
    let explorer = explore(stamp()).event(Go(1)).at_end("not on the second day", |_, hours| hours != Some(24));
    let day = "the next deadline comes";
    check(&explorer, Flaw::Invariant, "not on the second day", &[day, "send Go 1", day, day]);
}

#[process]
async fn first_come() -> bool {
    again().await;
    let go_won = race! {
        _ = event::<Go>() => true,
        _ = event::<Count>() => false,
    };
    // Whether `Count` came first, with `Go` waiting behind it.
    !go_won && event::<Go>().if_ready().await.is_some()
}

#[test]
fn the_order_of_the_mailbox_counts_if_the_process_races_events() {
    let explorer = seats(first_come()).event(Go(1)).event(Count).at_end("never", |_, behind| behind == Some(false));
    check(&explorer, Flaw::Invariant, "never", &["send Count", "send Go 1", "answer again with true"]);
}

#[process]
async fn impatient() -> bool {
    race! {
        _ = book(1).abandonable() => true,
        () = sleep(days(1)) => false,
    }
}

#[test]
fn an_abandoned_step_can_take_effect_after_the_end() {
    let explorer = seats(impatient()).watch::<book>();
    let explorer = explorer.at_end("known", |state, booked| booked == Some(true) || state.effects::<book>().is_empty());
    assert_eq!(explorer.replay("the next deadline comes").failure(), None);
    let report = explorer.replay("the next deadline comes\nabandoned book takes effect");
    assert_eq!(report.failure().unwrap().reason(), "known");
}

const TOTALS: Table<u32> = Table::new("totals");

#[process]
async fn counter(#[inject] cx: &ProcessContext, is_careful: bool) {
    parallel!(for _ in 0..2 {
        let (Count, reply) = event::<Count>().await;
        loop {
            let seen = TOTALS.versioned("all").await;
            let total = seen.value.unwrap_or(0) + 1;
            if !is_careful {
                TOTALS.put("all", &total).await;
            } else if !TOTALS.put_if("all", seen.version, &total).await {
                continue;
            }
            cx.reply(reply, &total);
            break;
        }
    });
}

#[test]
fn shared_data_and_replies_show_a_lost_update() {
    let explorer = |is_careful| {
        let explorer = explore(counter(is_careful)).event_times(Count, 2).data(TOTALS.put("all", &10));
        explorer.at_end("both count", |state, _| {
            state.sent::<Count>() == 2 && state.data(&TOTALS, "all") == Some(12) && state.replies::<Count>() == [11, 12]
        })
    };
    explorer(true).run().assert_ok();
    let trace = ["send Count", "get totals[all] is done", "put totals[all] is done"].map(|line| [line; 2]).concat();
    check(&explorer(false), Flaw::Invariant, "both count", &trace);
}

#[process]
async fn large(text: String) -> usize {
    let kept = text.repeat(if again().await { 2 } else { 3 });
    parallel!(
        limit = 20,
        for seat in 0..20 {
            sleep(days(seat)).await;
        }
    );
    kept.len()
}

#[test]
fn a_state_that_is_stored_in_parts_comes_back_whole() {
    let explorer = seats(large("x".repeat(2_000))).at_end("short", |_, length| length == Some(4_000));
    let trace = [vec!["answer again with false"], vec!["the next deadline comes"; 19]].concat();
    check(&explorer, Flaw::Invariant, "short", &trace);
}
