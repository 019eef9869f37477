//! Handing the worker what is due.

use rusqlite::{Connection, params};

use super::{Problem, Result, Tx, rows};
use crate::Status;
use crate::store::{Claimed, Ending, Key, Reply};
use crate::time::Time;

pub fn next_wake(db: &Connection) -> Result<Option<Time>> {
    rows::one(db, "SELECT wake_at FROM wf_states WHERE wake_at >= 0 ORDER BY wake_at LIMIT 1", [], |row| row.get(0))
}

/// Lets an idle worker poll without taking the write lock.
pub fn is_any_due(db: &Connection, room: Option<usize>, now: Time) -> Result<bool> {
    let Some(room) = room else { return Ok(false) };
    let has_mail = rows::one(db, "SELECT 1 FROM wf_states WHERE wake_at = -2", [], |_| Ok(()))?.is_some();
    Ok(has_mail || (room > 0 && next_wake(db)?.is_some_and(|at| at <= now)))
}

pub fn ending(db: &Connection, key: Key) -> Result<Option<Ending>> {
    let sql = "SELECT status, nullif(state, x'') FROM wf_states WHERE key = ? AND status > ?";
    rows::one(db, sql, params![key, Status::LAST_OPEN as i64], |row| {
        Ok(Ending { status: row.get(0)?, result: row.get(1)? })
    })
}

pub fn ended(db: &Connection, keys: &[Key]) -> Result<Vec<(Key, Ending)>> {
    keys.iter().filter_map(|&key| ending(db, key).transpose().map(|ending| Ok((key, ending?)))).collect()
}

impl Tx<'_> {
    pub fn claim(&self, room: usize, reply: &mut Reply) -> Result<()> {
        let sql = "SELECT key, status, read_seq FROM wf_states WHERE wake_at = -2";
        for (key, status, read_seq) in rows::all(self.db, sql, [], |row| row.try_into())? {
            if self.own(key, status, reply)? {
                match rows::inbox(self.db, key, read_seq) {
                    Ok(inputs) => reply.mail.push((key, inputs)),
                    Err(Problem::Refused(_)) => reply.claimed.push(self.load(key)?),
                    Err(failure) => return Err(failure),
                }
            }
        }
        let sql = "SELECT key, status FROM wf_states WHERE wake_at BETWEEN 0 AND ? ORDER BY wake_at LIMIT ?";
        for (key, status) in rows::all(self.db, sql, params![self.now.0, room], |row| row.try_into())? {
            if self.own(key, status, reply)? {
                reply.claimed.push(self.load(key)?);
            }
        }
        Ok(())
    }

    /// Returns whether there is anything to own. An instance that has ended is only reported.
    fn own(&self, key: Key, status: Status, reply: &mut Reply) -> Result<bool> {
        let is_open = !status.has_ended();
        self.execute("UPDATE wf_states SET wake_at = ? WHERE key = ?", params![is_open.then_some(-1), key])?;
        if !is_open {
            reply.ended.extend(ended(self.db, &[key])?);
        }
        Ok(is_open)
    }

    fn load(&self, key: Key) -> Result<Claimed> {
        let (id, process, version, shape, read_seq, inbox_seq, state): (_, _, _, _, u64, u64, _) = (self.db)
            .prepare_cached(
                "SELECT id, process, version, shape, read_seq, inbox_seq, state
                 FROM wf_states JOIN wf_runs USING (key) WHERE key = ?",
            )?
            .query_row([key], |row| row.try_into())?;
        let contents = match rows::stored(self.db, key, state, inbox_seq > 0) {
            Ok(mut stored) => {
                let applied = stored.mailbox.partition_point(|entry| entry.seq <= Some(read_seq));
                let inputs = stored.mailbox.split_off(applied);
                Ok((stored, inputs))
            }
            Err(Problem::Refused(error)) => Err(error.to_string()),
            Err(failure) => return Err(failure),
        };
        Ok(Claimed { key, id, process, version, shape, read_seq, contents })
    }
}
