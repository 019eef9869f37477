//! A schedule is a process: one waiting instance for each name. Its shape is part of the stored format.

use std::collections::VecDeque;
use std::time::Duration;

use super::{Missed, Overlap, Schedule, ScheduleInfo, Timing};
use crate::lang::built_in_wait;
use crate::machine::Asked;
use crate::prelude::*;

/// A run that is later than this counts as missed.
const PUNCTUAL: Duration = minutes(1);

pub(super) const INFO: &str = "schedule";

#[process]
pub(in crate::engine) async fn workflow_schedule(#[inject] cx: &ProcessContext) {
    let first = event::<ScheduleOrder>().stamped().await;
    let ScheduleOrder::Declare(declared) = first.value else { return };
    let mut plan = Plan::new(declared, first.at);
    parallel!(
        {
            loop {
                cx.expose(INFO, &plan.info());
                let next = plan.next();
                race! {
                    order = event::<ScheduleOrder>().stamped() => plan.obey(order.value, order.at),
                    () = sleep_until(next.unwrap_or(Timestamp::MAX)), if next.is_some() => plan.fire(cx.now()),
                }
            }
        },
        {
            loop {
                until!(plan.due.is_some() || !plan.triggered.is_empty());
                if let Some(run) = plan.begin_run() {
                    run.await;
                }
                plan.is_running = false;
            }
        }
    );
}

#[derive(Clone, Serialize, Deserialize, Event)]
pub(in crate::engine) enum ScheduleOrder {
    /// Every worker sends this when it starts.
    Declare(Schedule),
    Retime(Timing),
    Pause,
    Resume,
    Trigger,
}

#[derive(Clone, Serialize, Deserialize)]
struct Plan {
    /// As the code has it.
    declared: Schedule,
    timing: Timing,
    /// No time up to here fires any more. It never goes back, even if the clock does.
    done_until: Timestamp,
    last_slot: Option<Timestamp>,
    /// The first and last time whose runs have not begun.
    due: Option<(Timestamp, Timestamp)>,
    /// The same for runs that someone triggered, each with its number.
    triggered: VecDeque<(Timestamp, u64)>,
    triggers: u64,
    is_paused: bool,
    is_running: bool,
}

impl Plan {
    fn new(declared: Schedule, now: Timestamp) -> Self {
        let (timing, triggered) = (declared.timing.clone(), VecDeque::new());
        Self {
            declared,
            timing,
            done_until: now,
            last_slot: None,
            due: None,
            triggered,
            triggers: 0,
            is_paused: false,
            is_running: false,
        }
    }

    fn next(&self) -> Option<Timestamp> {
        self.timing.after(self.done_until).filter(|_| !self.is_paused)
    }

    fn info(&self) -> ScheduleInfo {
        let Self { declared, timing, last_slot, is_paused, .. } = self.clone();
        ScheduleInfo { name: declared.name, timing, next: self.next(), last: last_slot, is_paused }
    }

    fn obey(&mut self, order: ScheduleOrder, at: Timestamp) {
        match order {
            ScheduleOrder::Declare(declared) => {
                // Only a change in the code overrides what an administrator has set.
                if declared.timing != self.declared.timing {
                    self.retime(declared.timing.clone(), at);
                }
                self.declared = declared;
            }
            ScheduleOrder::Retime(timing) => self.retime(timing, at),
            ScheduleOrder::Pause => (self.is_paused, self.due) = (true, None),
            ScheduleOrder::Resume if self.is_paused => {
                (self.is_paused, self.done_until) = (false, self.done_until.max(at));
            }
            ScheduleOrder::Resume => {}
            ScheduleOrder::Trigger => {
                self.triggers += 1;
                self.triggered.push_back((at, self.triggers));
            }
        }
    }

    /// A job that runs once a day, and has run today, does not run again today at its new time.
    fn retime(&mut self, timing: Timing, at: Timestamp) {
        self.done_until = self.done_until.max(at);
        if let (Some(last), Some(first)) = (self.last_slot, timing.after(self.done_until)) {
            let is_that_day = |time: Option<Timestamp>| time.and_then(|time| timing.date(time)) == timing.date(first);
            if is_that_day(Some(last))
                && !is_that_day(timing.after(first))
                && !is_that_day(timing.up_to(self.done_until))
            {
                self.done_until = first;
            }
        }
        self.timing = timing;
    }

    fn fire(&mut self, now: Timestamp) {
        let Some(first) = self.next() else { return };
        let slot = self.timing.up_to(now).map_or(first, |latest| latest.max(first));
        self.done_until = slot;
        let is_missed = self.declared.missed == Missed::Skip && now > slot + PUNCTUAL;
        if is_missed || (self.declared.overlap == Overlap::Skip && self.is_running) {
            return;
        }
        let oldest = self.due.map_or(first, |(oldest, _)| oldest);
        self.due = Some((if self.declared.missed == Missed::RunAll { oldest } else { slot }, slot));
        self.last_slot = Some(slot);
    }

    fn begin_run(&mut self) -> Option<ScheduledRun> {
        let name = &self.declared.name;
        let (slot, id) = if let Some((first, last)) = self.due {
            self.due = self.timing.after(first).filter(|next| *next <= last).map(|next| (next, last));
            (first, format!("{name}@{first}"))
        } else {
            self.triggered.pop_front().map(|(at, number)| (at, format!("{name}@{at:.0}+{number}")))?
        };
        self.is_running = true;
        let is_watched = self.declared.overlap != Overlap::Allow;
        Some(ScheduledRun(Asked::ScheduledRun { schedule: name.as_str().into(), slot, id: id.into(), is_watched }))
    }
}

struct ScheduledRun(Asked);

built_in_wait!(ScheduledRun, "run", |ScheduledRun(asked)| asked);
