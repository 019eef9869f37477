//! An instance as exploration sees it: what it waits for, and bytes that tell it from other instances.
//!
//! Two instances have the same fingerprint only if they behave alike from now on. Everything counts as it is
//! stored, so a new field is safe by default, except for these:
//!
//! | Stored | Counts as | Because |
//! |---|---|---|
//! | a token or an event's number | its rank | the machine only compares them |
//! | the token of an undo that may yet run | itself, and its rank | a variable may hold it |
//! | a deadline | the time left | the time itself counts too if the process uses the clock |
//! | when a step was called | its age, up to its `hold_after` | nothing else reads it |
//! | when a step was held | whether that was just now | it only breaks a tie with a resume |
//! | when an event came | nothing, unless the process uses the clock | any other timer is set after it |
//! | the order of events of different types | nothing, unless the process races events | other waits see one type |
//! | a step's last error, a child's id | nothing | the process never sees them |
//!
//! Users' values are never looked into. Thread ids count, as siblings are cancelled in their order.

use super::probe::Senses;
use super::thread::{Arm, Doing, ForkKind, StepPhase, Thread, Trigger, Wait};
use super::{Accepted, Code, Input, Instance, Token};
use crate::time::Time;
use crate::value::write_record;

struct Renaming<'a> {
    code: &'a Code,
    now: Time,
    /// Sorted.
    tokens: Vec<Token>,
    mailbox: &'a [&'a Accepted],
}

impl Instance {
    /// Oldest first, each with whether a cancel has reached its thread.
    pub fn open_waits(&self) -> impl Iterator<Item = (&Arm, bool)> {
        let arms = self.owners.keys().filter_map(|&token| self.arm(token));
        arms.map(|(thread, arm)| (arm, self.threads[thread].cancelled))
    }

    /// `mailbox` is what [`Stored`](super::Stored) would hold.
    pub fn fingerprint(&self, code: &Code, mailbox: &[Accepted], now: Time, senses: Senses) -> Vec<u8> {
        let mut tokens: Vec<_> = self.owners.keys().chain(self.undos.keys()).copied().collect();
        tokens.sort_unstable();
        let mut mailbox: Vec<_> = mailbox.iter().collect();
        if !senses.event_order {
            mailbox.sort_by_key(|event| if let Input::Event { name, .. } = &event.input { &**name } else { "" });
        }
        let renaming = Renaming { code, now, tokens, mailbox: &mailbox };
        let threads: Vec<_> = self.threads.iter().map(|(id, thread)| (id, renaming.thread(thread))).collect();
        let events: Vec<_> = mailbox.iter().map(|it| (&it.input, &it.actor, senses.clock.then_some(it.at))).collect();
        let undos: Vec<_> = self.undos.keys().collect();
        write_record(&(threads, &self.threads.yielded, undos, events, senses.clock.then_some(now)))
    }
}

impl Renaming<'_> {
    fn thread(&self, thread: &Thread) -> Thread {
        let mut thread = thread.clone();
        if thread.parent.is_none() {
            // The input is the same for life.
            thread.args.clear();
        }
        thread.for_each_value(|value| value.part = None);
        thread.arms_mut().iter_mut().for_each(|arm| self.arm(arm));
        match &mut thread.doing {
            Doing::Undo(undo) => undo.token = self.rank(undo.token),
            Doing::Forked(fork) => match &mut fork.kind {
                ForkKind::CancelOn(Trigger::Armed(arm)) => self.arm(arm),
                ForkKind::CancelOn(Trigger::Fired { event: Some(seq) }) => {
                    *seq = self.mailbox.iter().take_while(|event| event.seq != Some(*seq)).count() as u64;
                }
                _ => {}
            },
            _ => {}
        }
        thread
    }

    fn arm(&self, arm: &mut Arm) {
        arm.token = self.rank(arm.token);
        match &mut arm.wait {
            Wait::Timer { deadline } => self.make_relative(deadline),
            Wait::Task { escalations, .. } => escalations.iter_mut().for_each(|(at, _)| self.make_relative(at)),
            Wait::Step(step) => {
                let window = self.code.steps.get(&*step.name).and_then(|step| step.policy.hold_after);
                step.since = self.age(step.since, Time(0).after(window.unwrap_or_default()).0);
                step.last_error = None;
                match &mut step.phase {
                    StepPhase::RetryAt(at) | StepPhase::Leased(at) | StepPhase::Offered(Some(at)) => {
                        self.make_relative(at);
                    }
                    StepPhase::Stalled(since) | StepPhase::Failed(since) => *since = self.age(*since, 1),
                    StepPhase::Running | StepPhase::Offered(None) => {}
                }
            }
            Wait::Child(child) => child.start.id = "".into(),
            Wait::Event { .. } | Wait::Change | Wait::Data { .. } => {}
        }
    }

    fn rank(&self, token: Token) -> Token {
        self.tokens.partition_point(|&other| other < token) as Token
    }

    fn make_relative(&self, deadline: &mut Time) {
        deadline.0 = deadline.0.saturating_sub(self.now.0);
    }

    fn age(&self, since: Time, oldest: i64) -> Time {
        Time(self.now.0.saturating_sub(since.0).min(oldest))
    }
}
