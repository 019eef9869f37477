//! Talking to one instance.

use std::any::TypeId;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use super::worker::Message;
use super::{Engine, Status, checked_name};
use crate::machine::{BoxFuture, EventDef, Input};
use crate::store::{Address, Key, Operation};
use crate::value::{Name, Value, ValueError};
use crate::{Error, Event, Process, Receives};

/// An instance of any process. Values go in and out as [`Value`]s.
#[derive(Clone)]
pub struct InstanceHandle {
    pub(super) engine: Engine,
    pub(super) address: Address,
}

impl InstanceHandle {
    pub(super) fn new(engine: &Engine, id: Name, key: Option<Key>, process: Option<&'static str>) -> Self {
        Self { engine: engine.clone(), address: Address { id, key, process } }
    }

    /// The id that the instance was started with.
    pub fn id(&self) -> &str {
        &self.address.id
    }

    /// Sends the event with this name, once `payload` has been checked against its Rust type.
    pub fn send_by_name(&self, event: &str, payload: Value) -> Sending {
        Sending { to: self.clone(), event: Outgoing::Named(event.to_owned(), payload), dedup_id: None }
    }

    /// Asks the instance to stop, and returns once the request is synced.
    ///
    /// What it waits for is withdrawn, but a running step is awaited and a `shield!` runs to its end.
    /// If the process returns in the meantime, it has its result after all.
    pub async fn cancel(&self) -> Result<(), Error> {
        self.deliver(Input::Cancel, None).await
    }

    /// Ends the instance at once, even a held one, and runs none of its code. Running steps are told,
    /// and what they report goes only to the history.
    pub async fn terminate(&self) -> Result<(), Error> {
        self.engine.request(Operation::Terminate(self.address.clone())).await.map(drop)
    }

    /// Lets a held instance try again from its last good state.
    pub async fn resume(&self) -> Result<(), Error> {
        self.deliver(Input::Resume, None).await
    }

    /// Waits for the instance to end, and gives what its process returned.
    pub async fn result(&self) -> Result<Value, Error> {
        let key = match self.address.key {
            Some(key) => key,
            None => self.engine.shared.store.instance(self.address.clone()).await?.key,
        };
        let ending = match self.engine.ask(|answer| Message::Watch(key, answer)).await {
            Err(Error::WouldHang { reason }) => {
                return Err(Error::WouldHang { reason: format!("{}, and {reason}", self.info().await?) });
            }
            ending => ending?,
        };
        ending.result.ok_or_else(|| match ending.status {
            Status::Terminated => Error::Terminated { id: self.id().to_owned() },
            _ => Error::Cancelled { id: self.id().to_owned() },
        })
    }

    async fn deliver(&self, input: Input, dedup_id: Option<Name>) -> Result<(), Error> {
        self.engine.request(Operation::Deliver { to: self.address.clone(), dedup_id, input }).await.map(drop)
    }
}

impl fmt::Debug for InstanceHandle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Handle").field(&self.id()).finish()
    }
}

/// An instance of the process `P`. It has all the methods of [`InstanceHandle`] too.
pub struct Handle<P> {
    instance: InstanceHandle,
    process: PhantomData<fn() -> P>,
}

impl<P: Process> Handle<P> {
    pub(super) fn new(instance: InstanceHandle) -> Self {
        Self { instance, process: PhantomData }
    }

    /// Puts an event in the instance's mailbox. Awaiting it returns once that is synced.
    #[expect(clippy::needless_pass_by_value, reason = "callers build the event in place")]
    pub fn send<E: Event, Proof>(&self, event: E) -> Sending
    where
        P: Receives<E, Proof>,
    {
        let event = Outgoing::Typed(E::NAME, TypeId::of::<E>(), (E::CODEC.encode)(&event));
        Sending { to: self.instance.clone(), event, dedup_id: None }
    }

    /// Waits for the instance to end, and gives what its process returned.
    pub async fn result(&self) -> Result<P::Output, Error> {
        let value = self.instance.result().await?;
        (P::output().decode)(&value).map_err(Error::invalid(format_args!("the result of `{}`", self.id())))
    }
}

impl<P> Clone for Handle<P> {
    fn clone(&self) -> Self {
        Self { instance: self.instance.clone(), process: PhantomData }
    }
}

impl<P> Deref for Handle<P> {
    type Target = InstanceHandle;

    fn deref(&self) -> &InstanceHandle {
        &self.instance
    }
}

impl<P> fmt::Debug for Handle<P> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.instance.fmt(f)
    }
}

/// An event on its way. Set options, then await it.
#[must_use = "nothing is sent until this is awaited"]
pub struct Sending {
    to: InstanceHandle,
    event: Outgoing,
    dedup_id: Option<String>,
}

enum Outgoing {
    Typed(&'static str, TypeId, Result<Value, ValueError>),
    Named(String, Value),
}

impl Sending {
    /// Makes the send safe to repeat: another with this id, to the same instance id, succeeds and
    /// does nothing, even after the instance has ended.
    pub fn dedup_id(self, id: impl Into<String>) -> Self {
        Self { dedup_id: Some(id.into()), ..self }
    }

    async fn send(self) -> Result<(), Error> {
        let Self { mut to, event, dedup_id } = self;
        let dedup_id = dedup_id.map(|id| checked_name("a de-duplication id", &id)).transpose()?;
        let (name, payload) = match event {
            Outgoing::Typed(name, type_id, payload) => {
                // Types have checked this already, unless the process hides a wait in a helper.
                if let Some(process) = to.address.process.filter(|name| to.engine.shared.code.program(name).is_some())
                    && to.engine.event(process, name)?.type_id != type_id
                {
                    return Err(Error::DuplicateName { name: format!("event {name}") });
                }
                (name, payload)
            }
            Outgoing::Named(name, payload) => {
                let process = to.engine.shared.store.instance(to.address.clone()).await?.process;
                let event = to.engine.event(&process, &name)?;
                to.address.process = Some(to.engine.program(&process)?.def.name);
                (event.name, (event.conform)(&payload))
            }
        };
        let payload = payload.map_err(Error::invalid(format_args!("the event `{name}`")))?;
        to.deliver(Input::Event { name: name.into(), key: None, payload }, dedup_id).await
    }
}

impl IntoFuture for Sending {
    type Output = Result<(), Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.send())
    }
}

impl Engine {
    fn event(&self, process: &str, name: &str) -> Result<EventDef, Error> {
        let events = &self.program(process)?.events;
        events.iter().find(|event| event.name == name).copied().ok_or_else(|| Error::UnknownEvent {
            process: process.to_owned(),
            name: name.to_owned(),
            known: events.iter().map(|event| event.name.to_owned()).collect(),
        })
    }
}
