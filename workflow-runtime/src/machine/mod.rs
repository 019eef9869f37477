//! The meaning of a process, with no I/O and no clock: state + inputs + time -> state + effects.
//!
//! An [`Instance`] is a tree of threads. A leaf waits for something outside; an inner thread waits for
//! its children, which run a called process or the body of a construct.
//!
//! ```text
//! dispute                       forked at `cancel_on(event CustomerCancel)`    case
//! └─ body                       forked at `collect_documents`                  round
//!    └─ collect_documents       waiting at `request_docs`, a running step
//! ```
//!
//! Call [`Instance::load`], then [`Instance::turn`] and [`Instance::save`] in turn. After a [`Fault`]
//! the instance is half changed: drop it, and the stored state is still the last good one.

mod forks;
mod frame;
mod history;
mod mailbox;
mod program;
mod shape;
mod steps;
mod thread;
mod threads;
mod turn;
mod waits;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub(crate) use frame::{Encode, abort};
pub use frame::{Frame, Request};
pub use history::EntryKind;
pub(crate) use history::Record;
pub use program::{
    BoxFuture, EventDef, Param, ProcessDef, SiteDef, SiteKind, StepDef, StepEnd, StepPolicy, Target, TaskDef, VarDef,
};
pub(crate) use program::{Code, Program};
pub(crate) use shape::Shape;
pub(crate) use thread::{Thread, Wait};
pub(crate) use threads::{Saved, Threads};

use crate::Failure;
use crate::time::Time;
use crate::value::{Name, Value};
use mailbox::Mailbox;
use thread::ThreadId;

/// Names one wait of one instance. Tokens count up, so they also give the order of arming.
pub(crate) type Token = u64;

/// Why a turn could not be completed, in words for the operator.
#[derive(Debug)]
pub(crate) struct Fault(pub String);

/// Something that happened outside an instance.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Input {
    Event { name: Name, key: Option<Name>, payload: Value },
    Cancel,
    Resume,
    TaskDone { token: Token, name: Name, value: Value },
    StepDone { token: Token, name: Name, attempt: u32, outcome: StepOutcome },
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum StepOutcome {
    Succeeded(Value),
    Failed(Failure),
    /// A crash, timeout or panic: the effect may or may not have happened.
    Unknown(String),
}

#[derive(Clone)]
pub(crate) struct Accepted {
    /// The place in the instance's inbox. A step's outcome can reach a turn without having one.
    pub seq: Option<u64>,
    pub at: Time,
    pub actor: Option<Name>,
    pub input: Input,
}

/// What a turn asks for. Nothing here may happen before the turn's state is synced.
#[derive(Default)]
pub(crate) struct Effects {
    pub history: Vec<Record>,
    /// Inbox entries that are used up.
    pub consumed: Vec<u64>,
    pub commands: Vec<Command>,
    pub launches: Vec<Launch>,
    /// Running steps to tell that they are cancelled.
    pub told: Vec<Token>,
    pub end: Option<End>,
}

/// Work that is committed together with the state.
pub(crate) enum Command {
    OpenTask { token: Token, name: Name, role: Option<Name>, args: Value },
    WithdrawTask { token: Token },
}

/// One attempt of a step.
pub(crate) struct Launch {
    pub token: Token,
    pub name: Name,
    pub args: Value,
    pub attempt: u32,
    pub cancelled: bool,
}

#[derive(Clone)]
pub(crate) enum End {
    Returned { value: Value, is_err: bool },
    Cancelled,
}

/// What keeps a waiting instance from going on.
#[derive(Clone)]
pub(crate) struct Incident {
    pub reason: String,
    /// Whether it takes an operator, as opposed to a retry that is still to come.
    pub held: bool,
}

pub(crate) struct Instance {
    uid: u128,
    threads: Threads,
    mailbox: Mailbox,
    // The rest is derived from `threads`, so that a turn's cost does not grow with their number.
    owners: BTreeMap<Token, ThreadId>,
    timers: BTreeSet<(Time, Token)>,
    running: BTreeSet<Token>,
    incidents: BTreeMap<Token, Incident>,
}

/// An instance as the store has it.
pub(crate) struct Stored {
    pub uid: u128,
    pub input: Value,
    /// Empty until the first turn.
    pub state: Vec<u8>,
    pub parts: BTreeMap<u64, Vec<u8>>,
    /// The events that earlier turns applied and no wait has taken.
    pub mailbox: Vec<Accepted>,
}

impl Instance {
    pub fn load(code: &Code, process: &str, stored: Stored) -> Result<Self, Fault> {
        let mut threads = Threads::read(&stored.state, stored.parts, &stored.input)
            .map_err(|error| Fault(format!("its state cannot be read: {error}")))?;
        threads.link(code, process)?;
        let mut instance = Self {
            uid: stored.uid,
            threads: Threads::default(),
            mailbox: Mailbox::default(),
            owners: BTreeMap::new(),
            timers: BTreeSet::new(),
            running: BTreeSet::new(),
            incidents: BTreeMap::new(),
        };
        for event in stored.mailbox {
            instance.mailbox.add(event);
        }
        for (id, thread) in threads.iter() {
            for arm in thread.arms() {
                instance.index(id, arm);
            }
            if let Some(seq) = thread.reserved_event() {
                instance.mailbox.reserve(seq);
            }
        }
        instance.threads = threads;
        Ok(instance)
    }

    pub fn save(&mut self) -> Saved {
        self.threads.write()
    }

    /// When the instance needs its next turn, if no input comes first.
    pub fn wake_at(&self) -> Option<Time> {
        if self.threads.has_work() {
            return Some(Time(0));
        }
        self.timers.first().map(|&(deadline, _)| deadline)
    }

    /// The attempts that the state says are under way.
    pub fn running_steps(&self) -> impl Iterator<Item = Launch> {
        self.running.iter().filter_map(|&token| self.launch(token))
    }

    pub fn has_running_steps(&self) -> bool {
        !self.running.is_empty()
    }

    pub fn incident(&self) -> Option<&Incident> {
        let mut incidents = self.incidents.values();
        incidents.clone().take(64).find(|incident| incident.held).or_else(|| incidents.next())
    }

    /// Whether loading it again would cost much more than a turn does.
    pub fn is_large(&self) -> bool {
        self.threads.has_parts() || self.mailbox.len() > 32
    }
}
