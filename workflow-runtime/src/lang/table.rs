//! Data that instances, steps and other programs share.

use std::fmt::Display;
use std::marker::PhantomData;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Wait;
use super::calls::checked;
use crate::machine::{Asked, DataAction, DataRequest, Datum, Request, Target};
use crate::value::{Data, Value, ValueError, read_record};

/// A key-value table in the engine's database, with values of type `V`.
///
/// Its methods make a [`TableCall`]. A process awaits that, and the change is committed exactly once, with
/// the process's own state. Anything else runs it with [`TableCall::on`].
///
/// ```
/// # use workflow_runtime::prelude::*;
/// const VISITS: Table<u32> = Table::new("visits");
///
/// #[process]
/// async fn visit(page: String) -> u32 {
///     loop {
///         let seen = VISITS.versioned(&page).await;
///         let visits = seen.value.unwrap_or(0) + 1;
///         if VISITS.put_if(&page, seen.version, &visits).await {
///             return visits;
///         }
///     }
/// }
///
/// async fn report(engine: &Engine) -> Result<Option<u32>, workflow_runtime::Error> {
///     VISITS.get("home").on(engine).await
/// }
/// ```
#[derive(Debug)]
pub struct Table<V> {
    name: &'static str,
    lifetime: Option<Duration>,
    value: PhantomData<fn(V) -> V>,
}

/// What a key held when it was read, for [`Table::put_if`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version(pub(crate) i64);

/// A value, if there is one, and its version.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Versioned<V> {
    /// `None` if the key is missing or has expired.
    pub value: Option<V>,
    /// It changes with every write.
    pub version: Version,
}

impl<V: Data> Table<V> {
    /// A table whose values stay until they are removed. Nothing has to be registered or created.
    pub const fn new(name: &'static str) -> Self {
        Self { name, lifetime: None, value: PhantomData }
    }

    /// The same table, where each value that is put expires after `lifetime`, and is then never served.
    #[must_use]
    pub const fn expiring_after(self, lifetime: Duration) -> Self {
        Self { lifetime: Some(lifetime), ..self }
    }

    /// Gives the value, unless there is none or it has expired.
    pub fn get(&self, key: impl Display) -> TableCall<Option<V>> {
        self.call(key, Ok(DataAction::Get))
    }

    /// [`get`](Self::get), with the version.
    pub fn versioned(&self, key: impl Display) -> TableCall<Versioned<V>> {
        self.call(key, Ok(DataAction::Get))
    }

    /// Sets the value.
    pub fn put(&self, key: impl Display, value: &V) -> TableCall<()> {
        self.call(key, self.putting(value, None))
    }

    /// Sets the value only if nobody has written the key since `version` was read. Gives whether it did.
    pub fn put_if(&self, key: impl Display, version: Version, value: &V) -> TableCall<bool> {
        self.call(key, self.putting(value, Some(version.0)))
    }

    /// Removes the value, if there is one.
    pub fn remove(&self, key: impl Display) -> TableCall<()> {
        self.call(key, Ok(DataAction::Put { value: None, lifetime: None, if_version: None }))
    }

    fn putting(&self, value: &V, if_version: Option<i64>) -> Result<DataAction, ValueError> {
        Ok(DataAction::Put { value: Some(Value::of(value)?), lifetime: self.lifetime, if_version })
    }

    pub(crate) fn call<O>(&self, key: impl Display, action: Result<DataAction, ValueError>) -> TableCall<O> {
        let request = || {
            Ok(DataRequest {
                table: checked("a table's name", self.name)?,
                key: checked("a key", key)?,
                action: action?,
            })
        };
        TableCall { request: request(), output: PhantomData }
    }
}

/// A read or write of a [`Table`] that gives an `O`.
#[must_use = "nothing happens until this is awaited in a process, or run with `.on(&engine)`"]
pub struct TableCall<O> {
    pub(crate) request: Result<DataRequest, ValueError>,
    output: PhantomData<fn() -> O>,
}

/// What a [`TableCall`] can give.
pub trait Answer: Sized + 'static {
    #[doc(hidden)]
    fn read(value: Option<&Value>, version: Version, is_done: bool) -> Result<Self, ValueError>;
}

impl Answer for () {
    fn read(_: Option<&Value>, _: Version, _: bool) -> Result<Self, ValueError> {
        Ok(())
    }
}

impl Answer for bool {
    fn read(_: Option<&Value>, _: Version, is_done: bool) -> Result<Self, ValueError> {
        Ok(is_done)
    }
}

impl<V: Data> Answer for Option<V> {
    fn read(value: Option<&Value>, _: Version, _: bool) -> Result<Self, ValueError> {
        value.map(Value::decode).transpose()
    }
}

impl<V: Data> Answer for Versioned<V> {
    fn read(value: Option<&Value>, version: Version, is_done: bool) -> Result<Self, ValueError> {
        Ok(Self { value: Answer::read(value, version, is_done)?, version })
    }
}

impl Datum {
    pub(crate) fn read<O: Answer>(&self) -> Result<O, ValueError> {
        O::read(self.value.as_ref(), Version(self.version), self.is_done)
    }
}

#[diagnostic::do_not_recommend]
impl<O: Answer> Wait for TableCall<O> {
    type Output = O;

    fn target() -> Target {
        Target::Builtin("shared data")
    }

    fn request(self) -> Result<Request, ValueError> {
        Ok(Request(Asked::Data(self.request?)))
    }

    fn output(values: &[Value]) -> Result<O, ValueError> {
        read_record::<Datum>(values[0].bytes())?.read()
    }
}
