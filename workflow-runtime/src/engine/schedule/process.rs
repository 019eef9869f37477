//! A schedule is a process: one waiting instance for each name. Its shape is part of the stored format.

use super::plan::Plan;
use super::{Schedule, Timing};
use crate::lang::built_in_wait;
use crate::machine::Asked;
use crate::prelude::*;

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
                let alarm = plan.alarm();
                race! {
                    order = event::<ScheduleOrder>().stamped() => plan.obey(order.value, order.at, cx.now()),
                    () = sleep_until(alarm.unwrap_or(Timestamp::MAX)), if alarm.is_some() => plan.wake(cx.now()),
                }
            }
        },
        {
            loop {
                until!(plan.has_run_to_begin());
                if let Some(run) = plan.begin_run() {
                    cx.expose(INFO, &plan.info());
                    run.await;
                }
                plan.end_run();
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

pub(super) struct ScheduledRun(pub(super) Asked);

built_in_wait!(ScheduledRun, "run", |ScheduledRun(asked)| asked);
