//! Accepting what callers ask for. Each request is checked before it changes anything.

use rusqlite::params;

use super::{Result, Tx, rows};
use crate::machine::{EntryKind, Input, Record};
use crate::store::rules::{self, TaskState};
use crate::store::{Address, Key, Operation, Request};
use crate::value::{Name, Value, write_record};
use crate::{Status, TaskId};

impl Tx<'_> {
    pub fn request(&mut self, request: &Request) -> Result<Key> {
        let actor = request.actor.as_ref();
        match &request.operation {
            Operation::Start { id, process, input, uid } => self.start(id, process, input, *uid, actor),
            Operation::Deliver { to, dedup_id, input } => self.deliver(to, dedup_id.as_ref(), input, actor),
            Operation::Terminate(at) => self.terminate(at, actor),
            Operation::Complete { task, name, value } => self.complete(*task, name, value, actor),
        }
    }

    fn start(&self, id: &Name, process: &'static str, input: &Value, uid: u128, actor: Option<&Name>) -> Result<Key> {
        let at = Address { id: id.clone(), key: None, process: Some(process) };
        if let Some(found) = rows::find(self.db, &at)? {
            let mut select = self.db.prepare_cached("SELECT input FROM wf_runs WHERE key = ?")?;
            let stored = select.query_row([found.key], |row| row.get(0))?;
            return Ok(rules::repeated_start(&at, input, found, &stored)?);
        }
        self.execute(
            "INSERT INTO wf_runs VALUES (NULL, ?, ?, ?, ?, ?, ?)",
            params![id, process, uid.to_be_bytes(), self.now.0, actor, input.bytes()],
        )?;
        let key = self.db.last_insert_rowid();
        self.execute(
            "INSERT INTO wf_states VALUES (?, 0, ?, 0, 0, 0, 0, NULL, ?, NULL, x'')",
            params![key, Status::Running as i64, self.now.0],
        )?;
        Ok(key)
    }

    fn deliver(&self, to: &Address, dedup_id: Option<&Name>, input: &Input, actor: Option<&Name>) -> Result<Key> {
        if let Some(dedup_id) = dedup_id {
            let sql = "SELECT key FROM wf_sent WHERE id = ? AND dedup_id = ?";
            if let Some(key) = rows::one(self.db, sql, [&to.id, dedup_id], |row| row.get(0))? {
                return Ok(key);
            }
        }
        let key = rules::still_open(to, &rows::addressed(self.db, to)?)?;
        if let Some(dedup_id) = dedup_id {
            self.execute("INSERT INTO wf_sent VALUES (?, ?, ?)", params![to.id, dedup_id, key])?;
        }
        if let Input::Resume = input {
            self.execute("UPDATE wf_states SET frozen = 0 WHERE key = ?", [key])?;
        }
        self.append_input(key, actor, input)?;
        Ok(key)
    }

    /// Puts an input in the inbox, and wakes the instance unless it is frozen or has ended.
    pub fn append_input(&self, key: Key, actor: Option<&Name>, input: &Input) -> Result<()> {
        self.execute(
            "UPDATE wf_states SET inbox_seq = inbox_seq + 1,
                 wake_at = CASE WHEN wake_at < 0 THEN -2 WHEN frozen OR status > ? THEN wake_at ELSE 0 END
             WHERE key = ?",
            params![Status::LAST_OPEN as i64, key],
        )?;
        self.execute(
            "INSERT INTO wf_inbox SELECT key, inbox_seq, ?, ?, ? FROM wf_states WHERE key = ?",
            params![self.now.0, actor, write_record(input), key],
        )?;
        Ok(())
    }

    /// Needs no worker and no code. The instance becomes due only so that the worker hears of it.
    fn terminate(&mut self, at: &Address, actor: Option<&Name>) -> Result<Key> {
        let key = rules::still_open(at, &rows::addressed(self.db, at)?)?;
        let mut select = self.db.prepare_cached("SELECT version FROM wf_states WHERE key = ?")?;
        let version = select.query_row([key], |row| row.get(0))?;
        let record = Record::new(self.now, EntryKind::Terminated).by(actor.cloned());
        self.advance(version, &[record], |tx, next| {
            tx.execute(
                "UPDATE wf_states SET version = ?, status = ?, frozen = 0, wake_at = iif(wake_at < 0, -2, 0),
                     updated_at = ?, reason = NULL, state = x''
                 WHERE key = ?",
                params![next, Status::Terminated as i64, tx.now.0, key],
            )
        })?;
        self.drop_parts(key)?;
        self.execute(
            "UPDATE wf_tasks SET state = ? WHERE key = ? AND state = 0",
            params![TaskState::Withdrawn as i64, key],
        )?;
        Ok(key)
    }

    fn complete(&self, task: TaskId, name: &str, value: &Value, actor: Option<&Name>) -> Result<Key> {
        let TaskId { key, token } = task;
        let sql = "SELECT name, state FROM wf_tasks WHERE key = ? AND token = ?";
        rules::completable(task, name, rows::one(self.db, sql, params![key, token], |row| row.try_into())?)?;
        self.execute(
            "UPDATE wf_tasks SET state = ? WHERE key = ? AND token = ?",
            params![TaskState::Completed as i64, key, token],
        )?;
        self.append_input(key, actor, &Input::TaskDone { token, name: name.into(), value: value.clone() })?;
        Ok(key)
    }
}
