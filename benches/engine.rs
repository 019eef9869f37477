//! Times the engine beside the bare database, with default settings and every step synced.
//!
//! `cargo bench` runs everything; `cargo bench -- latency` runs the rows whose name has that word.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rusqlite::{Connection, params};
use tempfile::TempDir;
use tokio::task::JoinSet;
use workflow_runtime::prelude::*;

const RUNS: u8 = 3;
const IN_FLIGHT: u32 = 256;

#[step]
async fn add_one(total: u32) -> Result<u32> {
    Ok(total + 1)
}

#[process]
async fn count(steps: u32) -> Result<u32, Failure> {
    let mut total = 0;
    for _ in 0..steps {
        total = add_one(total).await?;
    }
    Ok(total)
}

#[derive(Clone, Serialize, Deserialize, Event)]
struct Wake(u32);

#[process]
async fn sleeper() -> u32 {
    event::<Wake>().await.0
}

#[process]
async fn fan_out(#[inject] cx: &ProcessContext, items: u32) -> Result<usize, Failure> {
    let results = parallel!(
        limit = 256,
        for item in 0..items {
            if item == items / 2 {
                cx.expose("is half done", &true);
            }
            add_one(item).await?
        }
    );
    Ok(results.len())
}

/// On the build's disk: the system's temporary folder may be in memory, where a sync is free.
fn folder() -> Result<TempDir> {
    Ok(TempDir::new_in(env!("CARGO_TARGET_TMPDIR"))?)
}

async fn open(folder: &TempDir) -> Result<Engine> {
    Ok(Engine::builder()
        .process::<count>()
        .process::<sleeper>()
        .process::<fan_out>()
        .open(folder.path().join("bench.db"))
        .await?)
}

/// Does `work` for each of `0..jobs`, with at most `in_flight` at once.
async fn time_jobs<F: Future<Output = Result<()>> + Send>(
    engine: &Engine,
    jobs: u32,
    in_flight: u32,
    work: impl Fn(Engine, u32) -> F + Copy + Send + 'static,
) -> Result<Duration> {
    let (next, started, mut callers) = (Arc::new(AtomicU32::new(0)), Instant::now(), JoinSet::new());
    for _ in 0..in_flight {
        let (engine, next) = (engine.clone(), next.clone());
        callers.spawn(async move {
            while let job = next.fetch_add(1, Ordering::Relaxed)
                && job < jobs
            {
                work(engine.clone(), job).await?;
            }
            anyhow::Ok(())
        });
    }
    callers.join_all().await.into_iter().collect::<Result<()>>()?;
    Ok(started.elapsed())
}

async fn time_instances(instances: u32, steps: u32, in_flight: u32) -> Result<Duration> {
    let folder = folder()?;
    let engine = open(&folder).await?;
    let elapsed = time_jobs(&engine, instances, in_flight, move |engine, job| async move {
        let total = engine.start(format!("run-{job}"), count(steps)).await?.result().await??;
        ensure!(total == steps, "{total} of {steps} steps ran");
        Ok(())
    });
    let elapsed = elapsed.await?;
    engine.shutdown().await?;
    Ok(elapsed)
}

async fn time_wakes(instances: u32) -> Result<Duration> {
    let folder = folder()?;
    let engine = open(&folder).await?;
    time_jobs(&engine, instances, IN_FLIGHT, |engine, job| async move {
        Ok(engine.start(format!("run-{job}"), sleeper()).await.map(drop)?)
    })
    .await?;
    let elapsed = time_jobs(&engine, instances, IN_FLIGHT, |engine, job| async move {
        let handle = engine.instance::<sleeper>(format!("run-{job}"));
        handle.send(Wake(job)).await?;
        ensure!(handle.result().await? == job, "an instance got another's event");
        Ok(())
    });
    let elapsed = elapsed.await?;
    engine.shutdown().await?;
    Ok(elapsed)
}

/// What this program has written so far, where the system says.
fn bytes_written() -> Option<f64> {
    std::fs::read_to_string("/proc/self/io").ok()?.lines().find_map(|line| line.strip_prefix("wchar: ")?.parse().ok())
}

/// With `cancels`, this is the time from a cancel half-way to the end.
async fn time_fan_out(items: u32, cancels: bool) -> Result<Duration> {
    let folder = folder()?;
    let engine = open(&folder).await?;
    let mut started = Instant::now();
    let handle = engine.start("fan", fan_out(items)).await?;
    if cancels {
        while handle.exposed::<bool>("is half done").await?.is_none() {}
        started = Instant::now();
        handle.cancel().await?;
        ensure!(
            matches!(handle.result().await, Err(workflow_runtime::Error::Cancelled { .. })),
            "it was not cancelled"
        );
    } else {
        ensure!(handle.result().await?? == items as usize, "results are missing");
    }
    let elapsed = started.elapsed();
    engine.shutdown().await?;
    Ok(elapsed)
}

async fn report_fan_out() -> Result<()> {
    for items in [10_000, 100_000] {
        let before = bytes_written();
        let seconds = median(async || time_fan_out(items, false).await).await?;
        let bytes = before.zip(bytes_written()).map_or(f64::NAN, |(before, after)| (after - before) / f64::from(RUNS));
        let cancel = median(async || time_fan_out(items, true).await).await?;
        println!(
            "fan-out: {items} items in {seconds:.3} s, writing {:.1} MB; a cancel half-way takes {cancel:.3} s",
            bytes / 1e6
        );
    }
    Ok(())
}

/// The least that any engine must do for a step: a 200-byte update and a 100-byte append.
fn time_floor(commits: u32, steps_per_commit: u32) -> Result<Duration> {
    let folder = folder()?;
    let mut db = Connection::open(folder.path().join("floor.db"))?;
    db.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
         CREATE TABLE state (id INTEGER PRIMARY KEY, body BLOB); CREATE TABLE log (id INTEGER PRIMARY KEY, body BLOB);",
    )?;
    for id in 0..steps_per_commit {
        db.execute("INSERT INTO state VALUES (?, zeroblob(200))", [id])?;
    }
    let started = Instant::now();
    for commit in 0..commits {
        let (transaction, byte) = (db.transaction()?, commit.to_le_bytes()[0]);
        for id in 0..steps_per_commit {
            transaction.prepare_cached("UPDATE state SET body = ? WHERE id = ?")?.execute(params![[byte; 200], id])?;
            transaction.prepare_cached("INSERT INTO log (body) VALUES (?)")?.execute([[byte; 100]])?;
        }
        transaction.commit()?;
    }
    Ok(started.elapsed())
}

async fn median(measure: impl AsyncFn() -> Result<Duration>) -> Result<f64> {
    let mut times = Vec::new();
    for _ in 0..RUNS {
        times.push(measure().await?);
    }
    times.sort();
    Ok(times[times.len() / 2].as_secs_f64())
}

#[tokio::main]
async fn main() -> Result<()> {
    let words: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let wanted = |name: &str| words.is_empty() || words.iter().any(|word| name.contains(word));
    println!("Medians of {RUNS} runs on SQLite. The floor is the bare database, in the same run.");
    if wanted("throughput") {
        let ours = 200_000.0 / median(async || time_instances(20_000, 10, IN_FLIGHT).await).await?;
        let floor = f64::from(1_000 * IN_FLIGHT) / median(async || time_floor(1_000, IN_FLIGHT)).await?;
        println!(
            "throughput: {ours:.0} synced steps/s, in 10-step instances with {IN_FLIGHT} in flight ({:.0}% of the floor, {floor:.0})",
            100.0 * ours / floor
        );
    }
    if wanted("latency") {
        let ours = median(async || time_instances(1_000, 3, 1).await).await?;
        let floor = median(async || time_floor(4_000, 1)).await?;
        println!(
            "latency: {ours:.2} ms from start to result of one 3-step instance ({:.1}x the floor of four commits)",
            ours / floor
        );
    }
    if wanted("long") {
        let ours = median(async || time_instances(1, 10_000, 1).await).await?;
        let floor = median(async || time_floor(10_000, 1)).await?;
        println!("long: {ours:.2} s for 10,000 steps in one instance ({:.1}x the floor)", ours / floor);
    }
    if wanted("fan-out") {
        report_fan_out().await?;
    }
    if wanted("wake") {
        let ours = 20_000.0 / median(async || time_wakes(20_000).await).await?;
        println!("wake: {ours:.0} waiting instances sent an event and finished per second");
    }
    Ok(())
}
