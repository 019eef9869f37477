//! Handing the worker what is due.

use rusqlite::{Connection, params};

use super::{Problem, Result, Tx, rows, work};
use crate::Status;
use crate::store::{Claimed, Ending, Key, Reply, Watch};
use crate::time::Time;

pub fn next_wake(db: &Connection, now: Time) -> Result<Option<Time>> {
    let sql = "SELECT wake_at FROM wf_states WHERE wake_at >= 0 ORDER BY wake_at LIMIT 1";
    Ok(rows::one(db, sql, [], |row| row.get(0))?.into_iter().chain(work::next_local_lease(db, now)?).min())
}

pub fn has_mail(db: &Connection) -> Result<bool> {
    Ok(rows::one(db, "SELECT 1 FROM wf_states WHERE wake_at = -2", [], |_| Ok(()))?.is_some())
}

pub fn ending(db: &Connection, key: Key) -> Result<Option<Ending>> {
    let sql = "SELECT status, nullif(state, x'') FROM wf_states WHERE key = ? AND status > ?";
    rows::one(db, sql, params![key, Status::LAST_OPEN as i64], |row| {
        Ok(Ending { status: row.get(0)?, result: row.get(1)? })
    })
}

pub fn watch(db: &Connection, watches: &[Watch], reply: &mut Reply) -> Result<()> {
    for &Watch { key, seq } in watches {
        let sql = "SELECT seq FROM wf_replies WHERE key = ? AND seq = ?";
        if seq.is_some()
            && let Some(seq) = rows::one(db, sql, params![key, seq], |row| row.get(0))?
        {
            reply.replied.push((key, seq));
        }
        reply.ended.extend(ending(db, key)?.map(|ending| (key, ending)));
        if rows::one(db, "SELECT 1 FROM wf_states WHERE key = ?", [key], |_| Ok(()))?.is_none() {
            reply.purged.push(key);
        }
    }
    Ok(())
}

impl Tx<'_> {
    pub fn claim(&self, room: usize, reply: &mut Reply) -> Result<()> {
        let sql = "SELECT key, status, frozen, read_seq FROM wf_states WHERE wake_at = -2";
        for (key, status, frozen, read_seq) in rows::all(self.db, sql, [], |row| row.try_into())? {
            if self.own(key, status, frozen, reply)? {
                match rows::inbox(self.db, key, read_seq) {
                    Ok(inputs) => reply.mail.push((key, inputs)),
                    Err(Problem::Refused(_)) => reply.claimed.push(load(self.db, key)?),
                    Err(failure) => return Err(failure),
                }
            }
        }
        let sql = "SELECT key, status, frozen FROM wf_states WHERE wake_at BETWEEN 0 AND ? ORDER BY wake_at LIMIT ?";
        for (key, status, frozen) in rows::all(self.db, sql, params![self.now.0, room], |row| row.try_into())? {
            if self.own(key, status, frozen, reply)? {
                reply.claimed.push(load(self.db, key)?);
            }
        }
        Ok(())
    }

    /// Returns whether there is anything to own. An instance that has ended or is paused is only reported.
    fn own(&self, key: Key, status: Status, is_frozen: bool, reply: &mut Reply) -> Result<bool> {
        let can_run = !status.has_ended() && !is_frozen;
        self.execute("UPDATE wf_states SET wake_at = ? WHERE key = ?", params![can_run.then_some(-1), key])?;
        if status.has_ended() {
            reply.ended.extend(ending(self.db, key)?.map(|ending| (key, ending)));
        } else if is_frozen {
            reply.revoked.push(key);
        }
        Ok(can_run)
    }
}

fn load(db: &Connection, key: Key) -> Result<Claimed> {
    let sql = "SELECT id, process, version, shape, status, read_seq, inbox_seq, state
                   FROM wf_states JOIN wf_runs USING (key) WHERE key = ?";
    let (id, process, version, shape, status, read_seq, inbox_seq, state): (_, _, _, _, Status, u64, u64, _) =
        rows::the(db, sql, [key])?;
    let contents = match rows::stored(db, key, state, inbox_seq > 0) {
        Ok(mut stored) => {
            let applied = stored.mailbox.partition_point(|entry| entry.seq <= Some(read_seq));
            let inputs = stored.mailbox.split_off(applied);
            Ok((stored, inputs))
        }
        Err(Problem::Refused(error)) => Err(error.to_string()),
        Err(failure) => return Err(failure),
    };
    Ok(Claimed { key, id, process, version, shape, read_seq, is_held: status == Status::Held, contents })
}

pub fn open_instances(db: &Connection, after: Key, limit: usize) -> Result<Vec<Claimed>> {
    let sql = "SELECT key FROM wf_states WHERE key > ? AND status <= ? ORDER BY key LIMIT ?";
    let keys = rows::all(db, sql, params![after, Status::LAST_OPEN as i64, limit], |row| row.get(0))?;
    keys.into_iter().map(|key| load(db, key)).collect()
}
