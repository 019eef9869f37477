//! Accepting input for an instance.

use rusqlite::params;

use super::rows::{FAULTED, PAUSED, QUEUED};
use super::{Result, Tx, rows};
use crate::machine::{EntryKind, Input, Link, Start};
use crate::store::rules;
use crate::store::{Address, Key};
use crate::value::write_record;
use crate::{Error, Status};

impl Tx<'_> {
    /// Returns the run that got the input, and the input's number there.
    pub fn deliver(
        &mut self,
        to: &Address,
        dedup_id: Option<&str>,
        input: &Input,
        or_start: Option<&Start>,
        actor: Option<&str>,
    ) -> Result<(Key, u64)> {
        if let Some(dedup_id) = dedup_id {
            let sql = "SELECT key, seq FROM wf_sent WHERE id = ? AND dedup_id = ?";
            if let Some(first) = rows::one(self.db, sql, [&to.id, dedup_id], |row| row.try_into())? {
                return Ok(first);
            }
        }
        let found = rows::find(self.db, to)?.map(|found| rules::addressed(to, Some(found))).transpose()?;
        let (key, seq) = match (or_start, found) {
            (Some(start), Some(found)) if !found.status.has_ended() => {
                (found.key, self.append(found.key, actor, &write_record(input), Some(&write_record(start)))?)
            }
            (Some(start), _) => {
                let key = self.create(start, actor, None)?;
                (key, self.append_input(key, actor, input)?)
            }
            (None, found) => {
                let key = rules::still_open(to, &rules::addressed(to, found)?)?;
                (key, self.deliver_to(key, input, actor)?)
            }
        };
        if let Some(dedup_id) = dedup_id {
            self.execute("INSERT INTO wf_sent VALUES (?, ?, ?, ?)", params![&*to.id, dedup_id, key, seq])?;
        }
        Ok((key, seq))
    }

    fn deliver_to(&mut self, key: Key, input: &Input, actor: Option<&str>) -> Result<u64> {
        let thaw = |bit: u8| {
            self.execute("UPDATE wf_states SET frozen = frozen & ~?2 WHERE key = ?1 AND frozen & ?2", params![key, bit])
        };
        match input {
            Input::Cancel => {
                let sql = "SELECT r.id, p.id FROM wf_runs r JOIN wf_runs p ON p.key = r.parent WHERE r.key = ? AND r.link = ?";
                if let Some((id, parent)) =
                    rows::one(self.db, sql, params![key, Link::Awaited as i64], |row| row.try_into())?
                {
                    return Err(Error::AwaitedChild { id, parent }.into());
                }
                return self.cancel(key, actor).map(|()| 0);
            }
            // Ending a pause must not also retry what is held.
            Input::Resume if thaw(PAUSED)? => {
                return self.append_input(
                    key,
                    actor,
                    &Input::Note { kind: EntryKind::Resumed, name: None, token: None, content: None },
                );
            }
            Input::Resume | Input::Operator { .. } => drop(thaw(FAULTED)?),
            _ => {}
        }
        self.append_input(key, actor, input)
    }

    /// One that is queued has run no code, and must not run any out of turn.
    pub fn cancel(&mut self, key: Key, actor: Option<&str>) -> Result<()> {
        let (is_queued,) = rows::the(self.db, "SELECT frozen & ? FROM wf_states WHERE key = ?", params![QUEUED, key])?;
        if is_queued {
            self.end_at_once(key, Status::Cancelled, actor)
        } else {
            self.append_input(key, actor, &Input::Cancel).map(drop)
        }
    }

    pub fn append_input(&self, key: Key, actor: Option<&str>, input: &Input) -> Result<u64> {
        self.append(key, actor, &write_record(input), None)
    }

    /// Wakes the instance unless it is frozen or has ended. If retention has removed it, nothing happens.
    pub fn append(&self, key: Key, actor: Option<&str>, input: &[u8], or_start: Option<&[u8]>) -> Result<u64> {
        self.execute(
            "UPDATE wf_states SET inbox_seq = inbox_seq + 1,
                 wake_at = CASE WHEN wake_at < 0 THEN -2 WHEN frozen OR status > ? THEN wake_at ELSE 0 END
             WHERE key = ?",
            params![Status::LAST_OPEN as i64, key],
        )?;
        let Some(seq) = rows::one(self.db, "SELECT inbox_seq FROM wf_states WHERE key = ?", [key], |row| row.get(0))?
        else {
            return Ok(0);
        };
        self.execute(
            "INSERT INTO wf_inbox VALUES (?, ?, ?, ?, ?, ?)",
            params![key, seq, self.now.0, actor, input, or_start],
        )?;
        Ok(seq)
    }
}
