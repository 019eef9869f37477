//! Column types, and the reads that claims, requests and queries share.
//!
//! Nothing here implements `ToSql`, which differs between the versions of rusqlite that we accept.

use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, OptionalExtension, Params, Row, params};

use super::Result;
use crate::machine::{Accepted, Link, Stored};
use crate::store::rules::{self, Found, TaskState};
use crate::store::{Address, Key};
use crate::time::Time;
use crate::value::{Name, Value, ValueError, read_record};
use crate::{Error, Status};

impl FromSql for Time {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        value.as_i64().map(Self)
    }
}

impl FromSql for Value {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        value.as_blob().map(Self::from_bytes)
    }
}

impl FromSql for Name {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        value.as_str().map(Self::from)
    }
}

/// The bits of `wf_states.frozen`.
pub const FAULTED: u8 = 1;
pub const PAUSED: u8 = 2;
pub const QUEUED: u8 = 4;

macro_rules! numbered {
    ($type:ident: $variants:expr) => {
        impl FromSql for $type {
            fn column_result(value: ValueRef) -> FromSqlResult<Self> {
                let number = value.as_i64()?;
                $variants.into_iter().find(|it| *it as i64 == number).ok_or(FromSqlError::OutOfRange(number))
            }
        }
    };
}

numbered!(Status: Status::ALL);
numbered!(Link: [Link::Spawned, Link::Awaited, Link::Reporting]);
numbered!(TaskState: [TaskState::Open, TaskState::Completed, TaskState::Withdrawn]);

pub fn one<T>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    read: impl FnOnce(&Row) -> rusqlite::Result<T>,
) -> Result<Option<T>> {
    Ok(db.prepare_cached(sql)?.query_row(params, read).optional()?)
}

/// A row that has to be there.
pub fn the<T: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error>>(
    db: &Connection,
    sql: &str,
    params: impl Params,
) -> Result<T> {
    Ok(db.prepare_cached(sql)?.query_row(params, |row| row.try_into())?)
}

pub fn all<T>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    read: impl FnMut(&Row) -> rusqlite::Result<T>,
) -> Result<Vec<T>> {
    Ok(db.prepare_cached(sql)?.query_map(params, read)?.collect::<Result<_, _>>()?)
}

pub fn find(db: &Connection, at: &Address) -> Result<Option<Found>> {
    let sql = "SELECT key, process, status FROM wf_runs JOIN wf_states USING (key)
               WHERE id = ?1 AND wf_runs.key <= ?2 AND (wf_runs.key = ?2 OR ?3) ORDER BY wf_runs.key DESC LIMIT 1";
    one(db, sql, params![&*at.id, at.key.unwrap_or(Key::MAX), at.key.is_none()], |row| {
        Ok(Found { key: row.get(0)?, process: row.get(1)?, status: row.get(2)? })
    })
}

pub fn addressed(db: &Connection, at: &Address) -> Result<Found> {
    Ok(rules::addressed(at, find(db, at)?)?)
}

pub fn damaged(error: &ValueError) -> Error {
    Error::Store { reason: format!("a stored record cannot be read: {error}") }
}

/// The inbox entries after `seq`. An entry that cannot be read is a refusal, not a failure.
pub fn inbox(db: &Connection, key: Key, seq: u64) -> Result<Vec<Accepted>> {
    let sql = "SELECT seq, at, actor, body FROM wf_inbox WHERE key = ? AND seq > ? ORDER BY seq";
    let entries = all(db, sql, params![key, seq], |row| {
        let (seq, at, actor) = (row.get(0)?, row.get(1)?, row.get(2)?);
        Ok(read_record(row.get_ref(3)?.as_blob()?).map(|input| Accepted { seq, at, actor, input }))
    })?;
    Ok(entries.into_iter().collect::<Result<_, _>>().map_err(|error| damaged(&error))?)
}

/// The instance, with its whole inbox for a mailbox.
pub fn stored(db: &Connection, key: Key, state: Vec<u8>, has_inbox: bool) -> Result<Stored> {
    let (uid, input): ([u8; 16], _) = the(db, "SELECT uid, input FROM wf_runs WHERE key = ?", [key])?;
    let parts = if state.is_empty() {
        Vec::new()
    } else {
        all(db, "SELECT part, body FROM wf_parts WHERE key = ?", [key], |row| row.try_into())?
    };
    let mailbox = if has_inbox { inbox(db, key, 0)? } else { Vec::new() };
    Ok(Stored { uid: u128::from_be_bytes(uid), input, state, parts: parts.into_iter().collect(), mailbox })
}
