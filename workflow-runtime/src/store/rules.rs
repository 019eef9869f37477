//! What every store decides in the same way, once it has locked and read the rows concerned.

use super::{Address, Key};
use crate::value::Value;
use crate::{Error, Status, TaskId};

/// The run that an address or id leads to.
pub(crate) struct Found {
    pub key: Key,
    pub process: String,
    pub status: Status,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TaskState {
    Open = 0,
    Completed = 1,
    Withdrawn = 2,
}

pub(crate) fn addressed(at: &Address, found: Option<Found>) -> Result<Found, Error> {
    let found = found.ok_or_else(|| Error::UnknownInstance { id: at.id.to_string() })?;
    match at.process {
        Some(expected) if expected != found.process => {
            Err(Error::WrongProcess { id: at.id.to_string(), expected: expected.to_owned(), actual: found.process })
        }
        _ => Ok(found),
    }
}

pub(crate) fn still_open(at: &Address, found: &Found) -> Result<Key, Error> {
    if found.status.has_ended() {
        return Err(Error::Ended { id: at.id.to_string(), status: found.status });
    }
    Ok(found.key)
}

pub(crate) fn repeated_start(at: &Address, input: &Value, found: Found, stored: &Value) -> Result<Key, Error> {
    let found = addressed(at, Some(found))?;
    if input.same_as(stored) { Ok(found.key) } else { Err(Error::InputDiffers { id: at.id.to_string() }) }
}

pub(crate) fn completable(id: TaskId, expected: &str, found: Option<(String, TaskState)>) -> Result<(), Error> {
    match found {
        None => Err(Error::UnknownTask { id: id.to_string() }),
        Some((actual, _)) if actual != expected => Err(Error::WrongTask { id, expected: expected.to_owned(), actual }),
        Some((_, TaskState::Open)) => Ok(()),
        Some((_, TaskState::Completed)) => Err(Error::TaskCompleted { id }),
        Some((_, TaskState::Withdrawn)) => Err(Error::TaskWithdrawn { id }),
    }
}
