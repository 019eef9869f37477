//! Which runs a schedule owes, as times pass and orders arrive.
//!
//! After downtime, the orders that were accepted meanwhile arrive one by one. So the plan *catches up*: it
//! counts times only as far as each order, and begins no run until an alarm set for the present has rung.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::process::{ScheduleOrder, ScheduledRun};
use super::{Missed, Overlap, Schedule, ScheduleInfo, Timing};
use crate::machine::Asked;
use crate::{Timestamp, minutes};

/// A run that is later than this counts as missed.
const PUNCTUAL: Duration = minutes(1);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Plan {
    /// As the code has it.
    declared: Schedule,
    timing: Timing,
    /// No time up to here fires any more. It never goes back, even if the clock does.
    done_until: Timestamp,
    /// A time of `timing` that is left out, because its day had a run under an earlier timing.
    left_out: Option<Timestamp>,
    catching_up_to: Option<Timestamp>,
    last_begun: Option<Timestamp>,
    /// Oldest first.
    owed: VecDeque<Owed>,
    /// Runs that someone triggered and that have not begun, each with its number.
    triggered: VecDeque<(Timestamp, u64)>,
    triggers: u64,
    is_paused: bool,
    is_running: bool,
}

/// Consecutive times that have passed, and whose runs have not begun.
#[derive(Clone, Serialize, Deserialize)]
struct Owed {
    timing: Timing,
    first: Timestamp,
    last: Timestamp,
}

fn is_late(time: Timestamp, now: Timestamp) -> bool {
    time.checked_add(PUNCTUAL).is_ok_and(|limit| now > limit)
}

impl Plan {
    pub fn new(declared: Schedule, now: Timestamp) -> Self {
        Self {
            timing: declared.timing.clone(),
            declared,
            done_until: now,
            left_out: None,
            catching_up_to: None,
            last_begun: None,
            owed: VecDeque::new(),
            triggered: VecDeque::new(),
            triggers: 0,
            is_paused: false,
            is_running: false,
        }
    }

    fn next(&self) -> Option<Timestamp> {
        let next = self.timing.after(self.done_until).filter(|_| !self.is_paused)?;
        if Some(next) == self.left_out { self.timing.after(next) } else { Some(next) }
    }

    /// When to call [`wake`](Self::wake).
    pub fn alarm(&self) -> Option<Timestamp> {
        self.catching_up_to.or_else(|| self.next())
    }

    pub fn info(&self) -> ScheduleInfo {
        let (name, timing) = (self.declared.name.clone(), self.timing.clone());
        ScheduleInfo { name, timing, next: self.next(), last: self.last_begun, is_paused: self.is_paused }
    }

    pub fn wake(&mut self, now: Timestamp) {
        let Some(alarm) = self.alarm() else { return };
        self.pass(alarm, now);
        // Once is enough for a short delay, or a schedule that is faster than its turns would never run.
        let has_more = self.catching_up_to.is_none() && self.next().is_some_and(|next| next <= now);
        self.catching_up_to = (has_more || is_late(alarm, now)).then_some(now);
    }

    /// `at` is when the order was accepted.
    pub fn obey(&mut self, order: ScheduleOrder, at: Timestamp, now: Timestamp) {
        self.pass(at, now);
        if is_late(at, now) {
            self.catching_up_to = Some(now);
        }
        match order {
            ScheduleOrder::Declare(declared) => {
                // Only a change in the code overrides what an administrator has set.
                if declared.timing != self.declared.timing {
                    self.retime(declared.timing.clone(), at);
                }
                self.declared = declared;
            }
            ScheduleOrder::Retime(timing) => self.retime(timing, at),
            ScheduleOrder::Pause => {
                self.is_paused = true;
                if self.declared.missed == Missed::Skip {
                    self.owed.clear();
                }
            }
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
        let last = self.owed.back().map(|owed| owed.last).or(self.last_begun);
        self.left_out = timing.after(self.done_until).filter(|&first| {
            let is_that_day = |time: Option<Timestamp>| time.and_then(|time| timing.date(time)) == timing.date(first);
            is_that_day(last) && !is_that_day(timing.after(first)) && !is_that_day(timing.up_to(self.done_until))
        });
        self.timing = timing;
    }

    /// Lets the times up to `until` pass, and owes the runs that the policies want for them.
    fn pass(&mut self, until: Timestamp, now: Timestamp) {
        let Some(first) = self.next().filter(|&first| first <= until) else { return };
        let last = self.timing.up_to(until).map_or(first, |latest| latest.max(first));
        self.done_until = last;
        let is_missed = self.declared.missed == Missed::Skip && is_late(last, now);
        if is_missed || (self.declared.overlap == Overlap::Skip && self.is_running) {
            return;
        }
        let timing = self.timing.clone();
        match self.owed.back_mut() {
            _ if self.declared.missed != Missed::RunAll => self.owed = [Owed { timing, first: last, last }].into(),
            Some(owed) if owed.timing == timing && timing.after(owed.last) == Some(first) => owed.last = last,
            _ => self.owed.push_back(Owed { timing, first, last }),
        }
    }

    fn may_begin_owed(&self) -> bool {
        !self.owed.is_empty() && !self.is_paused && self.catching_up_to.is_none()
    }

    pub fn has_run_to_begin(&self) -> bool {
        self.may_begin_owed() || !self.triggered.is_empty()
    }

    pub fn begin_run(&mut self) -> Option<ScheduledRun> {
        let name = &self.declared.name;
        let (slot, id) = if self.may_begin_owed() {
            let Owed { timing, first, last } = self.owed.pop_front()?;
            if let Some(first) = timing.after(first).filter(|&next| next <= last) {
                self.owed.push_front(Owed { timing, first, last });
            }
            self.last_begun = Some(first);
            (first, format!("{name}@{first}"))
        } else {
            self.triggered.pop_front().map(|(at, number)| (at, format!("{name}@{at:.0}+{number}")))?
        };
        self.is_running = true;
        let is_watched = self.declared.overlap != Overlap::Allow;
        Some(ScheduledRun(Asked::ScheduledRun { schedule: name.as_str().into(), slot, id: id.into(), is_watched }))
    }

    pub fn end_run(&mut self) {
        self.is_running = false;
    }
}
