//! Shared data, with the explored instance as its only writer.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::machine::{DataAction, DataRequest, Datum};
use crate::time::Time;
use crate::value::{Name, Value};

#[derive(Clone, Default)]
pub(super) struct Tables {
    /// By table and key.
    rows: BTreeMap<(Name, Name), Datum>,
    last_version: i64,
}

/// With the time that it has left. A version counts as it is, because a variable may hold it.
pub(super) fn relative(datum: &Datum, now: Time) -> Datum {
    Datum { expires_at: datum.expires_at.map(|at| Time(at.0.saturating_sub(now.0).max(0))), ..datum.clone() }
}

impl Tables {
    pub fn apply(&mut self, request: &DataRequest, now: Time) -> Datum {
        let key = (request.table.clone(), request.key.clone());
        let found = self.rows.get(&key).cloned().unwrap_or_default();
        let DataAction::Put { value, lifetime, if_version } = &request.action else { return found };
        if if_version.is_some_and(|version| version != found.version) {
            return Datum::default();
        }
        self.rows.remove(&key);
        if value.is_some() {
            self.last_version += 1;
            let expires_at = lifetime.map(|lifetime| now.after(lifetime));
            let row = Datum { value: value.clone(), version: self.last_version, expires_at, ..Datum::default() };
            self.rows.insert(key, row);
            self.expire(now);
        }
        Datum { is_done: true, ..Datum::default() }
    }

    pub fn value(&self, request: &DataRequest) -> Option<&Value> {
        self.rows.get(&(request.table.clone(), request.key.clone()))?.value.as_ref()
    }

    pub fn next_expiry(&self) -> Option<Time> {
        self.rows.values().filter_map(|row| row.expires_at).min()
    }

    pub fn expire(&mut self, now: Time) {
        self.rows.retain(|_, row| row.expires_at.is_none_or(|at| at > now));
    }

    pub fn key(&self, now: Time) -> impl Serialize {
        self.rows.iter().map(|(key, row)| (key, relative(row, now))).collect::<Vec<_>>()
    }
}
