//! Shared data.

use rusqlite::{Connection, params};

use super::{Result, Tx, rows};
use crate::machine::{DataAction, DataRequest, Datum};
use crate::store::rules::{self, DataRow};
use crate::time::Time;
use crate::value::Value;

pub fn live_row(db: &Connection, table: &str, key: &str, now: Time) -> Result<Option<DataRow>> {
    let row = rows::one(
        db,
        "SELECT version, expires_at, value FROM wf_data WHERE name = ? AND key = ?",
        [table, key],
        |row| Ok(DataRow { version: row.get(0)?, expires_at: row.get(1)?, value: row.get(2)? }),
    )?;
    Ok(row.and_then(|row| row.if_live(now)))
}

impl Tx<'_> {
    pub fn data(&self, request: &DataRequest) -> Result<Datum> {
        let (table, key) = (&*request.table, &*request.key);
        let row = live_row(self.db, table, key, self.now)?;
        // A new version is odd, and so never the 0 of a missing value.
        let replace = |version: Option<i64>, expires_at: Option<Time>, value: Option<&Value>| {
            let sql = "REPLACE INTO wf_data VALUES (?, ?, coalesce(?, random() | 1), ?, ?) RETURNING version";
            rows::the::<(i64,)>(
                self.db,
                sql,
                params![table, key, version, expires_at.map(|at| at.0), value.map(Value::bytes)],
            )
        };
        let done = Datum { is_done: true, ..Datum::default() };
        Ok(match &request.action {
            DataAction::Put { if_version: Some(version), .. } if !rules::version_matches(row.as_ref(), *version) => {
                Datum::default()
            }
            DataAction::Put { value: None, .. } => {
                self.execute("DELETE FROM wf_data WHERE name = ? AND key = ?", [table, key]).map(|_| done)?
            }
            DataAction::Put { value, lifetime, .. } => {
                replace(None, lifetime.map(|it| self.now.after(it)), value.as_ref()).map(|_| done)?
            }
            DataAction::Lease { holder, duration } if row.as_ref().map_or(0, |row| row.version) == *holder => {
                let (holder,) = replace(Some(*holder).filter(|&it| it != 0), Some(self.now.after(*duration)), None)?;
                Datum { holder, ..done }
            }
            DataAction::Get | DataAction::Lease { .. } => rules::datum(row.as_ref()),
        })
    }
}
