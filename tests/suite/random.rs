//! Random nests of every construct, under random events, cancels, failures and restarts.
//!
//! One process interprets a tree. It exposes what it does, which is committed exactly once, so that the
//! invariants can be checked from outside.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use workflow_runtime::prelude::*;
use workflow_runtime::testing::TestEngine;
use workflow_runtime::{InstanceFilter, Status, TaskFilter, WaitKind};

use crate::support::{Act, Ping, World, act, ask, question_of, set_up};

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Node {
    /// Its own number, and after that those of everything inside it.
    numbers: Range<u32>,
    kind: u8,
    inner: Vec<Node>,
}

const LEAVES: u8 = 7;
const KINDS: u8 = 15;

fn generate(rng: &mut Rng, next: &mut u32, depth: u32) -> Node {
    let (number, kind) = (*next, if depth == 0 { rng.u8(..LEAVES) } else { rng.u8(LEAVES - 2..KINDS) });
    *next += 1;
    let inner = (0..if kind < LEAVES { 0 } else { 2 }).map(|_| generate(rng, next, depth - 1)).collect();
    Node { numbers: number..*next, kind, inner }
}

/// The microseconds of a deadline say whose timer it is.
fn deadline(cx: &ProcessContext, number: u32) -> Timestamp {
    Timestamp::from_second(cx.now().as_second() + 100 + i64::from(number % 7) * 50).unwrap()
        + Duration::from_micros(number.into())
}

#[process]
async fn both(nodes: &[Node]) -> Result<(), Failure> {
    for node in nodes {
        interpret(node).await?;
    }
    Ok(())
}

#[process]
async fn interpret(#[inject] cx: &ProcessContext, node: &Node) -> Result<(), Failure> {
    let result = perform(node).await;
    cx.expose(&format!("left {}", node.numbers.start), &node.numbers.end);
    // Most errors are handled, so that the tree gets further.
    if node.numbers.start.is_multiple_of(3) { result } else { Ok(()) }
}

#[process]
async fn perform(#[inject] cx: &ProcessContext, node: &Node) -> Result<(), Failure> {
    let (number, inner) = (node.numbers.start, &node.inner);
    let (name, took) = (number.to_string(), format!("took {number}"));
    match node.kind {
        0 => drop(act(&name).abandonable().await?),
        1 => drop(ask(&name).await),
        2 => cx.expose(&took, &event::<Ping>().await.0),
        3 => sleep_until(deadline(cx, number)).await,
        4 => race! {
            ping = event::<Ping>() => cx.expose(&took, &ping.0),
            _ = ask(&name) => {}
            () = sleep_until(deadline(cx, number)) => {}
        },
        5 | 6 => {
            act(&name).await?;
            cx.on_undo(act(&format!("undo {number}")));
            cx.expose(&format!("owes {number}"), &number);
        }
        7 => both(inner).await?,
        8 => drop(parallel!({ interpret(&inner[0]).await? }, { interpret(&inner[1]).await? })),
        9 => drop(parallel!(
            limit = 1 + number as usize % 2,
            for node in inner {
                interpret(node).await?
            }
        )),
        10 => meanwhile!({ interpret(&inner[0]).await? }, { interpret(&inner[1]).await? }),
        11 => {
            if let Err(ping) = cancel_on!(event::<Ping>(), { both(inner).await? }) {
                cx.expose(&took, &ping.0);
            }
        }
        12 => drop(cancel_on!(sleep_until(deadline(cx, number)), { both(inner).await? })),
        13 => shield!({ both(inner).await? }),
        _ => both(inner).child_id(&name).await?,
    }
    Ok(())
}

/// What every instance has exposed under names that begin with `prefix`, by node.
async fn exposed(test: &TestEngine, ids: &[String], prefix: &str) -> BTreeMap<u32, u32> {
    let mut all = BTreeMap::new();
    for id in ids {
        for (name, value) in test.any_instance(id).details().await.unwrap().exposed {
            all.extend(
                name.strip_prefix(prefix)
                    .map(|number| (number.parse::<u32>().unwrap(), value.decode::<u32>().unwrap())),
            );
        }
    }
    all
}

async fn ids(test: &TestEngine) -> Vec<String> {
    test.instances(InstanceFilter::default()).await.unwrap().into_iter().map(|it| it.id).collect()
}

async fn check_nothing_outlives_its_scope(test: &TestEngine) {
    // Scopes first: one that has been left stays left, while the engine goes on.
    let left = exposed(test, &ids(test).await, "left ").await;
    let mut alive: Vec<u32> =
        test.tasks(TaskFilter::default()).await.unwrap().iter().map(|it| question_of(it).parse().unwrap()).collect();
    for id in ids(test).await {
        let info = test.any_instance(&id).details().await.unwrap().info;
        assert!(info.status != Status::Held, "{info}");
        alive.extend(id.parse::<u32>().ok().filter(|_| !info.status.has_ended()));
        let timers = info.waits.iter().filter(|wait| wait.kind == WaitKind::Timer);
        alive.extend(timers.map(|wait| wait.due.unwrap().subsec_microsecond().unsigned_abs()));
    }
    for (start, end) in left {
        assert!(!alive.iter().any(|number| (start..end).contains(number)), "{alive:?} outlive {start}..{end}");
    }
}

/// Returns the numbers of the events that it sent.
async fn disturb(
    test: &TestEngine,
    world: &World,
    rng: &mut Rng,
    gated: &mut Vec<String>,
    rounds: Range<u32>,
) -> Vec<u32> {
    let mut sent = Vec::new();
    for round in rounds {
        test.jump(Duration::ZERO).await.unwrap();
        check_nothing_outlives_its_scope(test).await;
        match rng.u8(..20) {
            0..6 => {
                let (id, ping) = (rng.choice(ids(test).await).unwrap(), workflow_runtime::Value::of(&round).unwrap());
                sent.extend(test.any_instance(id).send_by_name("Ping", ping).await.ok().map(|()| round));
            }
            6..10 => {
                if let Some(task) = rng.choice(test.tasks(TaskFilter::default()).await.unwrap()) {
                    drop(Engine::complete::<ask>(test, task.id, 0).await);
                }
            }
            10..13 => test.jump(seconds(rng.u64(1..120))).await.unwrap(),
            13..16 => gated.pop().iter().for_each(|name| world.release(name)),
            16..19 => test.restart().await.unwrap(),
            _ => drop(test.any_instance("root").cancel().await),
        }
    }
    sent
}

/// Returns how many events were taken, and how many undos ran.
async fn run_case(seed: u64) -> (usize, usize) {
    let (mut rng, mut count, mut gated) = (Rng::with_seed(seed), 0, Vec::new());
    let tree = generate(&mut rng, &mut count, 4);
    let (test, world) = set_up::<interpret>().await;
    for name in (0..count).flat_map(|number| [number.to_string(), format!("undo {number}")]) {
        match rng.u8(..10) {
            0 => world.script(&name, [Act::Fail, Act::Fail]),
            1 if !name.starts_with("undo") => world.script(&name, [Act::GiveUp]),
            2 | 3 => gated.push(name),
            _ => {}
        }
    }
    rng.shuffle(&mut gated);
    for name in &gated {
        world.gate(name);
    }
    let root = test.start("root", interpret(&tree)).await.unwrap();
    let mut sent = disturb(&test, &world, &mut rng, &mut gated, 0..20).await;
    gated.drain(..).for_each(|name| world.release(&name));
    for round in 1.. {
        test.advance(hours(1)).await.unwrap();
        if root.info().await.unwrap().status.has_ended() {
            break;
        }
        assert!(round < 100, "it never ends: {}", root.info().await.unwrap());
        sent.extend(disturb(&test, &world, &mut rng, &mut gated, round * 100..round * 100 + 5).await);
    }

    let ids = ids(&test).await;
    let mut found: Vec<_> = exposed(&test, &ids, "took ").await.into_values().collect();
    let taken = found.len();
    for id in &ids {
        let details = test.any_instance(id).details().await.unwrap();
        assert!(details.info.status.has_ended(), "{} outlives the root", details.info);
        found.extend(details.mailbox.iter().map(|event| event.payload.decode::<u32>().unwrap()));
        if details.info.status != Status::Completed {
            for number in exposed(&test, std::slice::from_ref(id), "owes ").await.keys() {
                assert!(
                    world.calls().iter().any(|call| call.name == format!("undo {number}")),
                    "undo {number} never ran"
                );
            }
        }
    }
    found.sort_unstable();
    assert_eq!(found, sent, "an event was lost or taken twice");
    assert!(test.tasks(TaskFilter::default()).await.unwrap().is_empty());

    let mut undos = BTreeMap::<_, (BTreeSet<_>, Vec<_>)>::new();
    for call in world.calls().into_iter().filter(|call| call.name.starts_with("undo")) {
        let (keys, attempts) = undos.entry(call.name).or_default();
        keys.insert(call.key);
        attempts.push(call.attempt);
    }
    // A second run would have a key of its own, or begin again at the first attempt.
    assert!(undos.values().all(|(keys, attempts)| keys.len() == 1 && attempts.is_sorted_by(|a, b| a < b)), "{undos:?}");
    (taken, undos.len())
}

#[tokio::test]
async fn nothing_is_lost_doubled_or_left_behind() {
    let cases = std::env::var("RANDOM_CASES").map_or(60, |cases| cases.parse().unwrap());
    let (mut events, mut undos) = (0, 0);
    for seed in 0..cases {
        println!("seed {seed}");
        let (taken, undone) = run_case(seed).await;
        (events, undos) = (events + taken, undos + undone);
    }
    assert!(events > 20 && undos > 20, "only {events} events were taken and {undos} undos ran");
}
