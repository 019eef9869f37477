//! What invariants can read. All of it is part of a world's key, so states that merge look alike from here.

use std::fmt::Display;
use std::panic::resume_unwind;

use super::Plan;
use super::world::World;
use crate::machine::End;
use crate::value::{Data, Name, Value, ValueError};
use crate::{Event, Question, Step, Table, Task};

/// What has happened so far in one run, as an invariant sees it.
///
/// Asking about a step or task that is not watched ends the exploration with a [`Flaw::Setup`](super::Flaw::Setup),
/// because states that differ only in that have been merged.
pub struct State<'a> {
    pub(super) plan: &'a Plan,
    pub(super) world: &'a World,
}

/// What an invariant unwinds with when it asks for something that it cannot have.
pub(super) struct Refused(pub String);

fn refuse(reason: String) -> ! {
    resume_unwind(Box::new(Refused(reason)))
}

pub(super) fn readable<T>(value: Result<T, ValueError>) -> T {
    value.unwrap_or_else(|error| refuse(format!("reads a value that cannot be decoded: {error}")))
}

fn named<'a>(log: &'a [(Name, Value)], name: &'a str) -> impl Iterator<Item = &'a Value> {
    log.iter().filter(move |(it, _)| **it == *name).map(|(_, value)| value)
}

impl State<'_> {
    /// The arguments of each call of `S` that has taken effect, in order, whether or not the process knows.
    /// All attempts of one call share an idempotency key, and count once.
    pub fn effects<S: Step>(&self) -> Vec<S::Args> {
        self.watched(S::DEF.name, "watch").map(|args| readable(S::args(args))).collect()
    }

    /// The answers that have been given to `T`, in order.
    pub fn answers<T: Task>(&self) -> Vec<T::Output> {
        self.watched(T::NAME, "watch_answers").map(|answer| readable((T::OUTPUT.decode)(answer))).collect()
    }

    /// Where the [`effects`](Self::effects) of `S` stand among all watched effects and answers, counting from 0.
    /// Compare those of two steps to learn their order.
    pub fn positions<S: Step>(&self) -> Vec<usize> {
        self.check_is_watched(S::DEF.name, "watch");
        let log = self.world.facts.watched.iter().enumerate();
        log.filter(|(_, (name, _))| **name == *S::DEF.name).map(|(position, _)| position).collect()
    }

    /// How many events of this type have been sent, whether or not the process has taken them.
    pub fn sent<E: Event>(&self) -> u32 {
        let samples = self.plan.events.iter().zip(&self.world.facts.sent);
        samples.filter(|(sample, _)| sample.name == E::NAME).map(|(_, sent)| sent).sum()
    }

    /// The replies that senders of `E` have got, in order.
    pub fn replies<E: Question>(&self) -> Vec<E::Reply> {
        named(&self.world.facts.replies, E::NAME).map(|reply| readable((E::REPLY.decode)(reply))).collect()
    }

    /// What a key of a shared table holds.
    pub fn data<V: Data>(&self, table: &Table<V>, key: impl Display) -> Option<V> {
        let request = readable(table.get(key).request);
        self.world.tables.value(&request).map(|value| readable(value.decode()))
    }

    /// Whether someone has asked to cancel the instance.
    pub fn cancel_requested(&self) -> bool {
        self.world.facts.cancel_requested
    }

    pub(super) fn end(&self) -> Option<&End> {
        self.world.end.as_ref()
    }

    fn watched(&self, name: &'static str, method: &str) -> impl Iterator<Item = &Value> {
        self.check_is_watched(name, method);
        named(&self.world.facts.watched, name)
    }

    fn check_is_watched(&self, name: &str, method: &str) {
        if !self.plan.watched.contains(name) {
            refuse(format!("reads `{name}`, which is not watched; add `.{method}::<{name}>()`"));
        }
    }
}
