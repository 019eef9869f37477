//! The public face of the runtime, and the worker behind it.

mod builder;
mod handle;
mod inspect;
mod shapes;
mod tasks;
pub(crate) mod worker;

use std::fmt;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use tokio::sync::oneshot;

pub use builder::Builder;
pub use handle::{Handle, InstanceHandle, Sending};
pub use inspect::{
    Details, Entry, InstanceFilter, InstanceInfo, MailboxEvent, ProcessInfo, Status, Variable, WaitInfo, WaitKind,
};
pub use tasks::{TaskFilter, TaskId, TaskInfo};

use crate::lang::Resources;
use crate::machine::{Code, ProcessDef};
use crate::store::{Key, Operation, Request, Role, Store};
use crate::time::Clock;
use crate::value::{Name, Value, ValueError};
use crate::{Error, Process, ProcessCall, Timestamp, limits};
use builder::Mocks;
use worker::Message;

/// Starts instances, talks to them and, if it came from [`Builder::open`], runs them.
///
/// Clones share everything. Dropping the last one stops the engine as a crash would: nothing is lost,
/// but running steps are cut off and tried again later. Prefer [`shutdown`](Self::shutdown).
#[derive(Clone)]
pub struct Engine {
    shared: Arc<Shared>,
    actor: Option<Name>,
    /// The engine's own clones lack this, so that they do not keep it running.
    _owner: Option<Arc<Owner>>,
}

struct Shared {
    code: Code,
    resources: Resources,
    mocks: Mocks,
    store: Arc<dyn Store>,
    role: Role,
    clock: Clock,
    settings: Settings,
    worker: mpsc::Sender<Message>,
}

#[derive(Clone, Copy)]
struct Settings {
    grace_period: Duration,
    turn_limit: Duration,
    active_instances: usize,
}

struct Owner(mpsc::Sender<Message>);

impl Drop for Owner {
    fn drop(&mut self) {
        drop(self.0.send(Message::Stop { grace_period: Duration::ZERO, stopped: None }));
    }
}

impl Engine {
    /// Begins with no processes and no resources.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Starts an instance, and returns once that is synced.
    ///
    /// Starting an id again with an equal input gives the existing instance, so it is safe to repeat.
    pub fn start<P: Process>(
        &self,
        id: impl AsRef<str>,
        call: ProcessCall<P>,
    ) -> impl Future<Output = Result<Handle<P>, Error>> + Send {
        let id = checked_name("an instance id", id.as_ref());
        async move { self.start_process(id?, P::DEF, call.args.0).await.map(Handle::new) }
    }

    /// [`start`](Self::start) for callers without the Rust types. `input` is the argument itself if
    /// the process has one, and otherwise a map from the arguments' names to their values.
    pub async fn start_by_name(&self, id: &str, process: &str, input: &Value) -> Result<InstanceHandle, Error> {
        let def = self.program(process)?.def;
        self.start_process(checked_name("an instance id", id)?, def, arguments(def, input)).await
    }

    async fn start_process(
        &self,
        id: Name,
        def: &'static ProcessDef,
        input: Result<Value, ValueError>,
    ) -> Result<InstanceHandle, Error> {
        // A client need not register what it starts; a worker could only hold it.
        if self.shared.role == Role::Worker && self.program(def.name)?.def.type_id != def.type_id {
            return Err(Error::DuplicateName { name: def.name.to_owned() });
        }
        let input = input.map_err(Error::invalid(format_args!("the input of `{}`", def.name)))?;
        let mut uid = [0; 16];
        getrandom::fill(&mut uid).map_err(|error| Error::Store { reason: format!("no random numbers: {error}") })?;
        let start = Operation::Start { id: id.clone(), process: def.name, input, uid: u128::from_be_bytes(uid) };
        let key = self.request(start).await?;
        Ok(InstanceHandle::new(self, id, Some(key), Some(def.name)))
    }

    /// A handle to the instance of `P` with this id. Whether there is one shows when it is used.
    pub fn instance<P: Process>(&self, id: impl AsRef<str>) -> Handle<P> {
        Handle::new(InstanceHandle::new(self, id.as_ref().into(), None, Some(P::DEF.name)))
    }

    /// A handle to the instance with this id, whatever its process.
    pub fn any_instance(&self, id: impl AsRef<str>) -> InstanceHandle {
        InstanceHandle::new(self, id.as_ref().into(), None, None)
    }

    /// The same engine, recording `actor` in the history as the one who starts, sends, completes or
    /// cancels through it.
    #[must_use]
    pub fn acting_as(&self, actor: impl AsRef<str>) -> Self {
        Self { actor: Some(actor.as_ref().into()), ..self.clone() }
    }

    /// The engine's time, which tests can control.
    pub fn now(&self) -> Timestamp {
        self.shared.clock.now().timestamp()
    }

    /// Stops taking up work, lets running steps finish within the [grace period](Builder::grace_period),
    /// stores their results and closes the database, for every clone.
    pub async fn shutdown(&self) -> Result<(), Error> {
        let grace_period = self.shared.settings.grace_period;
        match self.ask(|stopped| Message::Stop { grace_period, stopped: Some(stopped) }).await {
            Err(Error::ShutDown) => Ok(()),
            stopped => stopped,
        }
    }

    pub(crate) fn resources(&self) -> &Resources {
        &self.shared.resources
    }

    fn program(&self, name: &str) -> Result<&crate::machine::Program, Error> {
        self.shared.code.program(name).ok_or_else(|| Error::UnknownProcess {
            name: name.to_owned(),
            known: self.processes().into_iter().map(|process| process.name).collect(),
        })
    }

    async fn request(&self, operation: Operation) -> Result<Key, Error> {
        let actor = self.actor.as_deref().map(|actor| checked_name("an actor's name", actor)).transpose()?;
        self.ask(|answer| Message::Request(Request { actor, operation }, answer)).await
    }

    pub(crate) async fn ask<T>(&self, message: impl FnOnce(worker::Answer<T>) -> Message) -> Result<T, Error> {
        let (answer, answered) = oneshot::channel();
        self.shared.worker.send(message(answer)).map_err(|_| Error::ShutDown)?;
        answered.await.map_err(|_| Error::ShutDown)?
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Engine").field("actor", &self.actor).finish_non_exhaustive()
    }
}

/// Checks input from outside against the parameters of a process.
fn arguments(process: &ProcessDef, input: &Value) -> Result<Value, ValueError> {
    if let [param] = process.params {
        return Value::from_fields(&[(param.name, (param.conform)(input)?)]);
    }
    let given = if *input == Value::unit() { Vec::new() } else { input.fields()? };
    for (index, (name, _)) in given.iter().enumerate() {
        if !process.params.iter().any(|param| *param.name == **name) {
            return Err(ValueError::new("there is no such argument").in_field(name));
        } else if given[..index].iter().any(|(earlier, _)| earlier == name) {
            return Err(ValueError::new("it is given twice").in_field(name));
        }
    }
    let fields = process.params.iter().map(|param| {
        let value = match given.iter().find(|(name, _)| **name == *param.name) {
            Some((_, value)) => (param.conform)(value).map_err(|error| error.in_field(param.name)),
            // As in a struct, an `Option` may be left out.
            None => (param.conform)(&Value::unit())
                .map_err(|_| ValueError::new(format_args!("missing argument `{}`", param.name))),
        };
        Ok((param.name, value?))
    });
    Value::from_fields(&fields.collect::<Result<Vec<_>, _>>()?)
}

fn checked_name(what: &'static str, name: &str) -> Result<Name, Error> {
    let problem = if name.is_empty() {
        "must not be empty".to_owned()
    } else if name.len() > limits::NAME_BYTES {
        format!("is longer than the limit of {} bytes", limits::NAME_BYTES)
    } else if name.contains(char::is_control) {
        format!("must not contain control characters, as {name:?} does")
    } else {
        return Ok(name.into());
    };
    Err(Error::InvalidName { what, problem })
}
