//! `parallel!`, `meanwhile!` and `until!`.

use std::time::Duration;

use workflow_runtime::prelude::*;
use workflow_runtime::{EntryKind, Error, TaskFilter};

use crate::support::{
    Act, File, Ping, Stop, World, act, answer, ask, assert_contains, count, incident, questions, set_up, unread,
};

#[process]
async fn shared_log() -> (u32, String, Vec<u32>, u32, u32) {
    let (mut log, late, other);
    log = vec![0];
    let (number, word) = parallel!(
        {
            log.push(1);
            late = ask("a").await;
            // Entering and leaving a construct is not a wait.
            shield!({ log.push(late) });
            log.push(2);
            late + 1
        },
        {
            log.push(3);
            other = ask("b").await;
            log.push(other);
            "b"
        }
    );
    (number, word.to_owned(), log, late, other)
}

#[tokio::test]
async fn branches_share_variables_and_take_turns_only_at_waits() {
    let (test, _) = set_up::<shared_log>().await;
    let handle = test.start("i", shared_log()).await.unwrap();
    answer(&test, "b", 20).await;
    answer(&test, "a", 10).await;
    assert_eq!(handle.result().await.unwrap(), (11, "b".to_owned(), vec![0, 1, 3, 20, 10, 2], 10, 20));
}

/// An answer of 0 skips an item, 1 stops them all, 2 leaves the outer loop and 3 returns.
#[process]
async fn items(names: Vec<String>, limit: usize) -> (Vec<String>, u32) {
    let mut asked = 0;
    let values = 'outer: {
        parallel!(
            limit = limit,
            for (index, name) in names.iter().enumerate() {
                asked += 1;
                match cancel_on!(sleep(days(9)), {
                    match ask(name).await {
                        0 => continue,
                        1 => break,
                        2 => break 'outer vec!["left".to_owned()],
                        3 => return (Vec::new(), 0),
                        answer => answer,
                    }
                }) {
                    Ok(answer) => format!("{index}{name}{answer}"),
                    Err(()) => "late".to_owned(),
                }
            }
        )
    };
    (values, asked)
}

fn names(names: &str) -> Vec<String> {
    names.split_whitespace().map(str::to_owned).collect()
}

#[tokio::test]
async fn items_run_up_to_the_limit_and_their_values_keep_their_order() {
    let (test, _) = set_up::<items>().await;
    let handle = test.start("i", items(names("a b c d"), 2)).await.unwrap();
    for (open, question, value) in [("a b", "b", 7), ("a c", "c", 0), ("a d", "d", 8), ("a", "a", 9)] {
        assert_eq!(questions(&test).await, open);
        answer(&test, question, value).await;
    }
    assert_eq!(handle.result().await.unwrap(), (names("0a9 1b7 3d8"), 4));
    assert_eq!(test.start("empty", items(Vec::new(), 2)).await.unwrap().result().await.unwrap(), (Vec::new(), 0));
    let stuck = test.start("no room", items(names("a"), 0)).await.unwrap();
    test.idle().await.unwrap();
    assert_contains(incident(&stuck).await, "`limit` of a `parallel!` is 0");
}

#[tokio::test]
async fn every_way_out_cancels_the_other_items_and_starts_no_more() {
    for (way_out, expected) in [(1, (names("1b7"), 3)), (2, (names("left"), 3)), (3, (Vec::new(), 0))] {
        let (test, _) = set_up::<items>().await;
        let handle = test.start("i", items(names("a b c d"), 2)).await.unwrap();
        answer(&test, "b", 7).await;
        answer(&test, "c", way_out).await;
        assert_eq!((handle.result().await.unwrap(), questions(&test).await), (expected, String::new()));
    }
}

#[process]
async fn two_exits() -> Result<Vec<String>, Failure> {
    let mut learnt = Vec::new();
    'both: {
        parallel!(
            {
                learnt.push(act("slow").await?);
                return Err(Failure::permanent("second"));
            },
            {
                ask("a").await;
                learnt.push("first".to_owned());
                break 'both;
            }
        );
    }
    Ok(learnt)
}

#[tokio::test]
async fn the_first_exit_wins_and_a_running_sibling_is_awaited_and_heard() {
    let (test, world) = set_up::<two_exits>().await;
    world.gate("slow");
    let handle = test.start("i", two_exits()).await.unwrap();
    world.entered("slow", 1).await;
    let task = test.tasks(TaskFilter::default()).await.unwrap()[0].id;
    Engine::complete::<ask>(&test, task, 0).await.unwrap();
    world.told("slow").await;
    test.stop().await.unwrap();
    world.release("slow");
    test.restart().await.unwrap();
    assert_eq!(handle.result().await.unwrap().unwrap(), ["first", "slow"]);
}

#[process]
async fn fails_in_one() -> Result<(String, u32), Failure> {
    Ok(parallel!({ act("a").await? }, { ask("b").await }))
}

#[tokio::test]
async fn an_error_in_one_branch_withdraws_the_others() {
    let (test, world) = set_up::<fails_in_one>().await;
    world.script("a", [Act::GiveUp]);
    assert!(test.start("i", fails_in_one()).await.unwrap().result().await.unwrap().is_err());
    assert_eq!(questions(&test).await, "");
}

#[tokio::test]
async fn a_cancel_that_withdrew_a_sibling_stands_though_a_running_step_succeeds() {
    let (test, world) = set_up::<fails_in_one>().await;
    world.gate("a");
    let handle = test.start("i", fails_in_one()).await.unwrap();
    world.entered("a", 1).await;
    handle.cancel().await.unwrap();
    world.release("a");
    assert_eq!(handle.result().await, Err(Error::Cancelled { id: "i".into() }));
}

#[process]
async fn reminded() -> Result<(u32, u32), Failure> {
    let mut reminders = 0;
    let answer = meanwhile!({ ask("a").await }, {
        loop {
            sleep(days(1)).await;
            act("remind").await?;
            reminders += 1;
        }
    });
    Ok((answer, reminders))
}

#[tokio::test]
async fn reminders_keep_the_same_task_and_end_with_it() {
    let (test, world) = set_up::<reminded>().await;
    let handle = test.start("i", reminded()).await.unwrap();
    test.advance(days(2)).await.unwrap();
    world.gate("remind");
    test.jump(days(1)).await.unwrap();
    let task = test.tasks(TaskFilter::default()).await.unwrap()[0].id;
    Engine::complete::<ask>(&test, task, 5).await.unwrap();
    world.entered("remind", 3).await;
    world.told("remind").await;
    world.release("remind");
    assert_eq!((handle.result().await.unwrap(), count(&handle, EntryKind::TaskOpened).await), (Ok((5, 3)), 1));
}

#[process]
async fn hand_over() -> Vec<String> {
    let (mut stock, mut log) = (std::collections::HashMap::new(), Vec::new());
    meanwhile!(
        {
            parallel!(for buyer in ["x", "y"] {
                until!(stock.len() >= 2);
                stock.clear();
                log.push(buyer.to_owned());
            });
        },
        {
            loop {
                let Ping(number) = event::<Ping>().await;
                stock.insert(number, number);
                log.push(number.to_string());
            }
        }
    );
    log
}

#[tokio::test]
async fn until_sees_each_change_before_the_changing_branch_goes_on() {
    let (test, _) = set_up::<hand_over>().await;
    test.stop().await.unwrap();
    let handle = test.start("i", hand_over()).await.unwrap();
    for number in 1..=5 {
        handle.send(Ping(number)).await.unwrap();
    }
    test.restart().await.unwrap();
    assert_eq!(handle.result().await.unwrap().join(""), "12x34y");
    assert_eq!(unread(&handle).await, ["Ping 5"]);
}

#[process]
async fn both_want_it() -> (bool, bool) {
    parallel!({ cancel_on!(event::<Stop>(), { act("last").await }).is_ok() }, {
        event::<Stop>().await;
        true
    })
}

#[tokio::test]
async fn an_event_that_a_trigger_reserved_too_late_goes_to_the_next_wait() {
    let (test, world) = set_up::<both_want_it>().await;
    world.gate("last");
    let handle = test.start("i", both_want_it()).await.unwrap();
    world.entered("last", 1).await;
    handle.send(Stop).await.unwrap();
    test.jump(Duration::ZERO).await.unwrap();
    assert_eq!(unread(&handle).await, ["Stop null"]);
    world.release("last");
    assert_eq!(handle.result().await.unwrap(), (true, true));
}

#[process]
async fn quickest() -> Option<String> {
    race! {
        slow = act("slow").abandonable() => slow.ok(),
        _ = event::<Stop>() => None,
    }
}

#[tokio::test]
async fn an_abandonable_step_is_told_but_not_awaited_and_its_result_goes_to_the_history() {
    let (test, world) = set_up::<quickest>().await;
    world.gate("slow");
    let handle = test.start("i", quickest()).await.unwrap();
    world.entered("slow", 1).await;
    handle.send(Stop).await.unwrap();
    assert_eq!(handle.result().await.unwrap(), None);
    world.told("slow").await;
    world.release("slow");
    test.idle().await.unwrap();
    assert_eq!(count(&handle, EntryKind::StepSucceeded).await, 1);
    assert_eq!(test.start("wins", quickest()).await.unwrap().result().await.unwrap().unwrap(), "slow");
}

#[process]
async fn fan_out(items: u32) -> Result<usize, Failure> {
    let results = parallel!(
        limit = 4,
        for _ in 0..items {
            act("an item with a result of some length").await?
        }
    );
    Ok(results.len())
}

#[tokio::test]
async fn ten_times_the_branches_write_about_ten_times_the_bytes() {
    let mut bytes = Vec::new();
    for items in [150, 1_500] {
        let file = File::new();
        let test = file.open(World::default().builder::<fan_out>()).await;
        let meter = "CREATE TABLE meter (bytes); INSERT INTO meter VALUES (0);
            CREATE TRIGGER a AFTER UPDATE OF state ON wf_states BEGIN UPDATE meter SET bytes = bytes + length(new.state); END;
            CREATE TRIGGER b AFTER INSERT ON wf_parts BEGIN UPDATE meter SET bytes = bytes + length(new.body); END;";
        file.sql().execute_batch(meter).unwrap();
        assert_eq!(test.start("i", fan_out(items)).await.unwrap().result().await.unwrap(), Ok(items as usize));
        // For each commit, as the number of results that share one varies from run to run.
        let sql = "SELECT bytes / (SELECT count(*) FROM wf_history) FROM meter";
        bytes.push(file.sql().query_row(sql, [], |row| row.get::<_, i64>(0)).unwrap());
    }
    assert!(bytes[1] < 2 * bytes[0], "{bytes:?}");
}

#[tokio::test]
async fn a_condition_that_holds_ends_the_side_branch_before_it_takes_another_event() {
    #[process]
    async fn payments() -> u32 {
        let mut paid = 0;
        meanwhile!({ until!(paid >= 10) }, {
            loop {
                let Ping(cents) = event::<Ping>().await;
                ask("book").await;
                paid += cents;
            }
        });
        paid
    }
    let (test, _) = set_up::<payments>().await;
    let handle = test.start("i", payments()).await.unwrap();
    handle.send(Ping(10)).await.unwrap();
    handle.send(Ping(7)).await.unwrap();
    answer(&test, "book", 0).await;
    assert_eq!(
        (handle.result().await.unwrap(), crate::support::unread(&handle).await),
        (10, vec!["Ping 7".to_owned()])
    );
}

#[tokio::test]
async fn a_side_branch_does_not_make_a_late_cancel_succeed() {
    #[process]
    async fn reminded() -> bool {
        cancel_on!(event::<Stop>(), { meanwhile!({ act("pay").await }, { sleep(days(1)).await }) }).is_ok()
    }
    let (test, world) = set_up::<reminded>().await;
    world.gate("pay");
    let handle = test.start("i", reminded()).await.unwrap();
    world.entered("pay", 1).await;
    handle.send(Stop).await.unwrap();
    world.told("pay").await;
    world.release("pay");
    assert!(handle.result().await.unwrap());
}

#[tokio::test]
async fn an_early_exit_stops_the_other_branches_at_their_until() {
    #[process]
    async fn exits() -> u32 {
        let (mut go, mut ran) = (false, 0);
        'all: {
            parallel!(
                {
                    until!(go);
                    break 'all;
                },
                {
                    until!(go);
                    ran += 1;
                },
                {
                    ask("go").await;
                    go = true;
                }
            );
        }
        ran
    }
    let (test, _) = set_up::<exits>().await;
    let handle = test.start("i", exits()).await.unwrap();
    answer(&test, "go", 0).await;
    assert_eq!(handle.result().await.unwrap(), 0);
}

#[tokio::test]
async fn an_until_that_nothing_can_satisfy_is_an_incident() {
    #[process]
    async fn stuck() {
        let mut go = false;
        parallel!({ until!(go) }, { go = ask("go").await > 0 });
    }
    let (test, _) = set_up::<stuck>().await;
    let handle = test.start("i", stuck()).await.unwrap();
    answer(&test, "go", 0).await;
    crate::support::assert_contains(crate::support::incident(&handle).await, "no branch is left");
}

#[tokio::test]
async fn branches_keep_their_order_when_a_turn_yields() {
    #[process]
    async fn many() -> bool {
        let (mut last, mut is_in_order) = (0, true);
        parallel!(for number in 0..10_005 {
            event::<Ping>().if_ready().await;
            is_in_order &= number >= last;
            last = number;
        });
        is_in_order
    }
    let (test, _) = set_up::<many>().await;
    assert!(test.start("i", many()).await.unwrap().result().await.unwrap());
}

#[tokio::test]
async fn a_shared_variable_may_be_read_after_the_wait_in_its_own_assignment() {
    #[process]
    async fn lowest() -> u32 {
        let mut best = 99;
        parallel!(for name in ["a", "b"] {
            best = ask(name).await.min(best);
        });
        best
    }
    let (test, _) = set_up::<lowest>().await;
    let handle = test.start("i", lowest()).await.unwrap();
    answer(&test, "b", 3).await;
    answer(&test, "a", 5).await;
    assert_eq!(handle.result().await.unwrap(), 3);
}
