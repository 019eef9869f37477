//! The stored form of one thread. Fields and variants are stored by position: add new ones last.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Token;
use crate::time::Time;
use crate::value::{Name, Value};

pub(crate) type ThreadId = u32;

pub(crate) const ROOT: ThreadId = 0;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Thread {
    pub parent: Option<ThreadId>,
    /// Set on the thread that runs the top level of a called process.
    pub process: Option<Name>,
    pub args: BTreeMap<Name, Value>,
    pub vars: BTreeMap<Name, Value>,
    pub doing: Doing,
    /// Cancellation has reached it: it may run on, but not wait again.
    pub cancelled: bool,
    #[serde(skip)]
    pub place: Place,
}

/// Where a thread stands in the loaded code.
#[derive(Clone, Copy, Default)]
pub(crate) struct Place {
    pub program: usize,
    /// Constructs between it and the top level of its process.
    pub depth: u16,
    /// Threads between it and the root.
    pub level: usize,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) enum Doing {
    /// Only within a turn, or before the first.
    #[default]
    Running,
    /// For the first of these to finish.
    Waiting(Vec<Arm>),
    Forked(Box<Fork>),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Arm {
    pub site: Name,
    pub token: Token,
    pub wait: Wait,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Wait {
    Step(Box<StepRun>),
    Task { name: Name },
    Event { name: Name, key: Option<Name> },
    Timer { deadline: Time },
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StepRun {
    pub name: Name,
    pub args: Value,
    pub since: Time,
    /// Counts from 1. Between attempts, the one that failed last.
    pub attempt: u32,
    pub phase: StepPhase,
    pub last_error: Option<String>,
    /// The latest attempt to end did so without an answer.
    pub unanswered: bool,
    /// Some attempt did.
    pub in_doubt: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum StepPhase {
    Running,
    RetryAt(Time),
    /// Only an operator tries it again.
    Stalled,
}

/// A thread's wait for its children.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Fork {
    pub site: Name,
    pub kind: ForkKind,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum ForkKind {
    Call,
    Shield,
    CancelOn(Trigger),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Trigger {
    Armed(Arm),
    /// An event stays in the mailbox, reserved, until the body has been cut short.
    Fired {
        event: Option<u64>,
    },
    /// A cancel from further out came first.
    Withdrawn,
}

/// How a thread ended.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Exit {
    /// It reached the end of its body.
    Done(Value),
    /// `break` or `continue`, to a site outside.
    Jump {
        site: Name,
        value: Value,
    },
    Return {
        value: Value,
        is_err: bool,
    },
    /// Cancellation withdrew something that it waited for.
    Cut,
}

impl Thread {
    /// Everything outside that this thread itself waits for.
    pub fn arms(&self) -> &[Arm] {
        match &self.doing {
            Doing::Waiting(arms) => arms,
            Doing::Forked(fork) => match &fork.kind {
                ForkKind::CancelOn(Trigger::Armed(arm)) => std::slice::from_ref(arm),
                _ => &[],
            },
            Doing::Running => &[],
        }
    }

    pub fn arms_mut(&mut self) -> &mut [Arm] {
        match &mut self.doing {
            Doing::Waiting(arms) => arms,
            _ => &mut [],
        }
    }

    pub fn reserved_event(&self) -> Option<u64> {
        match &self.doing {
            Doing::Forked(fork) => match fork.kind {
                ForkKind::CancelOn(Trigger::Fired { event }) => event,
                _ => None,
            },
            _ => None,
        }
    }

    /// The sites that it can go on from.
    pub fn sites(&self) -> impl Iterator<Item = &Name> {
        let fork = match &self.doing {
            Doing::Forked(fork) => Some(&fork.site),
            _ => None,
        };
        self.arms().iter().map(|arm| &arm.site).chain(fork)
    }

    pub fn for_each_value(&mut self, mut visit: impl FnMut(&mut Value)) {
        self.args.values_mut().chain(self.vars.values_mut()).for_each(&mut visit);
        for arm in self.arms_mut() {
            if let Wait::Step(step) = &mut arm.wait {
                visit(&mut step.args);
            }
        }
    }
}
