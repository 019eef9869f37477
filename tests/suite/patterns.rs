//! The control-flow patterns of `docs/patterns.md`, each named after its numbers there.
//!
//! In a script, `[a b]` asserts the open tasks, `a` or `a=1` answers one after a restart, `!1` sends `Ping(1)`,
//! `stop` sends `Stop`, `cancel` cancels, and `end` asserts that the instance has ended.

use workflow_runtime::prelude::*;
use workflow_runtime::{Process, ProcessCall, Value};

use crate::support::{Ping, Stop, answer, ask, questions, set_up, status};

async fn play<P: Process>(call: ProcessCall<P>, script: &str) {
    let (test, _) = set_up::<P>().await;
    let handle = test.start("i", call).await.unwrap();
    for (index, part) in script.split(['[', ']']).enumerate() {
        if index % 2 == 1 {
            assert_eq!(questions(&test).await, part, "at part {index} of: {script}");
            continue;
        }
        for word in part.split_whitespace() {
            test.idle().await.unwrap();
            match (word, word.strip_prefix('!'), word.split_once('=')) {
                ("stop", ..) => handle.send_by_name("Stop", Value::of(&Stop).unwrap()).await.unwrap(),
                ("cancel", ..) => handle.cancel().await.unwrap(),
                ("end", ..) => assert!(status(&handle).await.has_ended(), "{script}"),
                (_, Some(number), _) => {
                    handle.send_by_name("Ping", Value::of(&number.parse::<u32>().unwrap()).unwrap()).await.unwrap();
                }
                (_, _, Some((question, value))) => answer(&test, question, value.parse().unwrap()).await,
                _ => answer(&test, word, 0).await,
            }
        }
    }
}

macro_rules! patterns {
    ($($name:ident($cx:ident) { $($body:tt)* } $($script:literal)+)*) => {$(
        #[tokio::test]
        async fn $name() {
            #[process]
            async fn pattern(#[inject] $cx: &ProcessContext) { $($body)* }
            $(play(pattern(), $script).await;)+
        }
    )*};
}

#[process]
async fn one(question: String) {
    ask(&question).await;
}

#[process]
async fn countdown(depth: u32) {
    if ask(&format!("down{depth}")).await > 0 {
        countdown(depth + 1).await;
    }
    ask(&format!("up{depth}")).await;
}

/// Starts one more instance for each `Ping`, until a `Stop`, and waits for them all.
#[process]
async fn growing() {
    race! {
        Ping(number) = event::<Ping>() => parallel!({ ask(&format!("m{number}")).await }, { growing().await }).1,
        _ = event::<Stop>() => {}
    }
}

/// Goes on after `needed` of three branches, and is ready for another round only when all have ended.
#[process]
async fn partial_join(needed: u32) {
    let mut done = 0;
    parallel!(
        {
            parallel!(for name in ["a", "b", "c"] {
                ask(name).await;
                done += 1;
            });
        },
        {
            until!(done >= needed);
            ask("next").await;
        }
    );
}

/// The same, but the other branches are cancelled.
#[process]
async fn cancelling_join(needed: u32) {
    let mut done = 0;
    parallel!(for name in ["a", "b", "c"] {
        ask(name).await;
        done += 1;
        if done == needed {
            break;
        }
    });
    ask("next").await;
}

patterns! {
    p01_sequence(_cx) { ask("a").await; ask("b").await; } "[a] a [b] b end"

    p02_p03_parallel_split_and_synchronization(_cx) {
        parallel!({ ask("a").await }, { ask("b").await });
        ask("c").await;
    } "[a b] b [a] a [c]"

    p04_p05_exclusive_choice_and_simple_merge(_cx) {
        if ask("a").await > 0 { ask("b").await } else { ask("c").await };
        ask("d").await;
    } "a=1 [b] b [d]" "a=0 [c] c [d]"

    p06_p07_multi_choice_and_structured_synchronizing_merge(_cx) {
        let chosen = ask("a").await;
        parallel!({ if chosen & 1 > 0 { ask("b").await; } }, { if chosen & 2 > 0 { ask("c").await; } });
        ask("d").await;
    } "a=3 [b c] b [c] c [d]" "a=2 [c] c [d]"

    p08_multi_merge(_cx) {
        parallel!({ ask("a").await; one("c".into()).await }, { ask("b").await; one("c".into()).await });
    } "a [b c] b [c c] c c end"

    p09_structured_discriminator(_cx) { partial_join(1).await; } "b [a c next] next a [c] c end"

    p10_arbitrary_cycles(_cx) {
        let mut at = if ask("start").await == 0 { "a" } else { "b" };
        loop {
            at = match (at, ask(at).await) {
                ("a", 0) | ("c", 1) => "b",
                ("b", 0) => "c",
                ("c", 0) | ("b", 1) => "a",
                _ => break,
            };
        }
    } "start=1 [b] b [c] c [a] a [b] b=2 end" "start [a] a=1 end"

    p11_implicit_termination(_cx) {
        parallel!({ ask("a").await }, { ask("b").await; ask("c").await });
    } "a b [c] c end"

    p12_instances_without_synchronization(cx) {
        for index in 0..2 { cx.spawn(one(format!("m{index}"))); }
        ask("next").await;
    } "[m0 m1 next] next end [m0 m1]"

    p13_instances_known_at_design_time(_cx) {
        parallel!(for index in 0..2 { ask(&format!("m{index}")).await });
        ask("next").await;
    } "m1 [m0] m0 [next]"

    p14_instances_known_at_run_time(_cx) {
        parallel!(for index in 0..ask("count").await { ask(&format!("m{index}")).await });
        ask("next").await;
    } "count=3 [m0 m1 m2] m0 m2 m1 [next]"

    p15_instances_not_known_beforehand(_cx) { growing().await; ask("next").await; }
    "!1 [m1] !2 m1 !3 stop [m2 m3] m2 m3 [next]"

    p16_deferred_choice(_cx) {
        race! { _ = ask("a") => ask("after-a").await, _ = ask("b") => ask("after-b").await };
    } "[a b] b [after-b]"

    p17_interleaved_parallel_routing(_cx) {
        // Any order in which `a` comes before `b`, one at a time.
        let mut left = vec!["a", "b", "c"];
        while !left.is_empty() {
            let next = race! {
                _ = ask("begin-a"), if left.contains(&"a") => "a",
                _ = ask("begin-b"), if left.contains(&"b") && !left.contains(&"a") => "b",
                _ = ask("begin-c"), if left.contains(&"c") => "c",
            };
            ask(next).await;
            left.retain(|name| *name != next);
        }
    } "[begin-a begin-c] begin-a [a] a [begin-b begin-c] begin-c [c] c begin-b b end"

    p18_milestone(_cx) {
        ask("a").await;
        meanwhile!({ ask("milestone").await }, { loop { ask("change").await; } });
        ask("b").await;
    } "[a] a [change milestone] change [change milestone] milestone [b]"

    p19_cancel_task(_cx) {
        let _ = cancel_on!(event::<Stop>(), { ask("a").await });
        ask("next").await;
    } "[a] stop [next]"

    p20_cancel_case(_cx) { parallel!({ ask("a").await }, { one("b".into()).child().await }); } "[a b] cancel [] end"

    p21_structured_loop(_cx) { while ask("test").await > 0 { ask("body").await; } } "test=1 body test=1 [body] body test end"

    p22_recursion(_cx) { countdown(0).await; } "down0=1 down1 [up1] up1 [up0] up0 end"

    p23_transient_trigger(_cx) {
        ask("a").await;
        while event::<Ping>().if_ready().await.is_some() {}
        event::<Ping>().await;
        ask("b").await;
    } "!1 a [] !2 [b]"

    p24_persistent_trigger(_cx) { ask("a").await; event::<Ping>().await; ask("b").await; } "!1 a [b]"

    p25_cancel_region(_cx) {
        parallel!({ ask("outside").await; }, {
            let _ = cancel_on!(event::<Stop>(), { parallel!({ ask("a").await }, { ask("b").await; ask("c").await }) });
        });
    } "b [a c outside] stop [outside]"

    p26_cancel_instances(_cx) {
        let _ = cancel_on!(event::<Stop>(), { parallel!(for name in ["a", "b", "c"] { ask(name).await }); });
    } "a [b c] stop [] end"

    p27_complete_instances(_cx) {
        let mut results = Vec::new();
        let _ = cancel_on!(event::<Stop>(), { parallel!(for name in ["a", "b", "c"] { results.push(ask(name).await) }); });
        ask(&format!("got{}", results.len())).await;
    } "a c stop [got2]"

    p28_blocking_discriminator(_cx) { loop { event::<Ping>().await; partial_join(1).await; } }
    "!1 !2 a [b c next] next b [c] c [a b c]"

    p29_cancelling_discriminator(_cx) { cancelling_join(1).await; } "b [next]"

    p30_structured_partial_join(_cx) { partial_join(2).await; } "b [a c] a [c next] next c end"

    p31_blocking_partial_join(_cx) { loop { event::<Ping>().await; partial_join(2).await; } }
    "!1 !2 a b [c next] next [c] c [a b c]"

    p32_cancelling_partial_join(_cx) { cancelling_join(2).await; } "c [a b] a [next]"

    p33_generalised_and_join(_cx) {
        // The mailbox keeps the triggers that arrive too early for the next round.
        loop {
            parallel!({ event::<Ping>().await }, { event::<Stop>().await });
            ask("joined").await;
        }
    } "!1 !2 [] stop [joined] joined [] stop [joined]"

    p34_static_partial_join_for_instances(_cx) {
        let (count, mut done) = (ask("count").await, 0);
        parallel!({ parallel!(for index in 0..count { ask(&format!("m{index}")).await; done += 1; }); }, {
            until!(done >= 2);
            ask("next").await;
        });
    } "count=3 m0 m2 [m1 next]"

    p35_cancelling_partial_join_for_instances(_cx) {
        let mut done = 0;
        parallel!(for index in 0..ask("count").await { ask(&format!("m{index}")).await; done += 1; if done == 2 { break; } });
        ask("next").await;
    } "count=4 m3 m0 [next]"

    p36_dynamic_partial_join_for_instances(cx) {
        // Each instance is spawned, and its end is an event. The condition decides when to go on.
        let mut total = 0;
        while total < 10 {
            race! {
                _ = event::<Stop>() => drop(cx.spawn(reporting(cx.id()))),
                Ping(score) = event::<Ping>() => total += score,
            }
        }
        ask("next").await;
    } "stop stop [m m] m=4 stop [m m] m=6 [m next]"

    p37_local_synchronizing_merge(_cx) {
        // The merge waits for `b` only if that will come, which is decided in another branch, and later.
        let (mut a_is_done, mut b_is_settled) = (false, false);
        parallel!(
            { ask("a").await; a_is_done = true; },
            { if ask("choose").await > 0 { ask("b").await; } b_is_settled = true; ask("elsewhere").await; },
            { until!(a_is_done && b_is_settled); ask("merged").await; }
        );
    } "a [choose] choose [elsewhere merged]" "a choose=1 [b] b [elsewhere merged]"

    p39_critical_section(_cx) {
        let mut is_taken = false;
        parallel!(for name in ["a", "b"] {
            ask(name).await;
            until!(!is_taken);
            is_taken = true;
            ask(&format!("{name}1")).await;
            ask(&format!("{name}2")).await;
            is_taken = false;
        });
    } "b a [b1] b1 [b2] b2 [a1]"

    p40_interleaved_routing(_cx) {
        let mut is_busy = false;
        parallel!(for name in ["a", "b"] {
            ask(&format!("begin-{name}")).await;
            until!(!is_busy);
            is_busy = true;
            ask(name).await;
            is_busy = false;
        });
    } "begin-b begin-a [b] b [a] a end"

    p41_p42_thread_split_and_merge(_cx) {
        parallel!(for _ in 0..2 { ask("a").await; ask("b").await });
        ask("c").await;
    } "[a a] a [a b] b a b [c]"

    p43_explicit_termination(_cx) {
        parallel!({ ask("a").await; return; }, { ask("b").await });
    } "[a b] a [] end"
}

#[step]
async fn report(#[inject] engine: &Engine, #[inject] cx: &StepContext, to: &str, score: u32) -> anyhow::Result<()> {
    Ok(engine.any_instance(to).send_by_name("Ping", Value::of(&score)?).dedup_id(cx.idempotency_key()).await?)
}

#[process]
async fn reporting(to: &str) -> Result<(), Failure> {
    report(to, ask("m").await).await
}
