//! Checks `Timing` against a file of next-run cases from other libraries: `cron-vectors FILE`.
//!
//! The file has a header, then lines of `source, expression, zone, from, from_inclusive, expected_next, kind`
//! with tabs between. A row may differ only where `docs/schedules.md` says that our policy does.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use workflow_runtime::{Timestamp, Timing};

fn main() -> anyhow::Result<()> {
    let text = std::fs::read_to_string(std::env::args().nth(1).context("name the file")?)?;
    let (mut same, mut by_policy, mut wrong) = (0, 0, 0);
    for line in text.lines().skip(1) {
        let [_, cron, zone, from, is_inclusive, expected, kind] = line.split('\t').collect::<Vec<_>>()[..] else {
            bail!("expected seven columns: {line}");
        };
        let from = from.parse::<Timestamp>()? - Duration::from_nanos((is_inclusive == "true").into());
        let ours = Timing::cron(cron, zone).ok().and_then(|timing| timing.after(from));
        let is_interval = cron.split(' ').take(2).any(|field| field.contains(['*', '/']));
        if ours == expected.parse().ok() {
            same += 1;
        } else if matches!((kind, is_interval), ("gap-shifted", true) | ("second-pass", false)) {
            by_policy += 1;
            println!("by policy: {line}\t{ours:?}");
        } else {
            wrong += 1;
            println!("WRONG: {line}\t{ours:?}");
        }
    }
    println!("{same} cases agree, and {by_policy} differ by policy");
    ensure!(same > 0 && wrong == 0, "{wrong} cases are wrong");
    Ok(())
}
