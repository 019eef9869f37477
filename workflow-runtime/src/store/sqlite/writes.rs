//! Committing what the worker did.

use rusqlite::params;

use super::{Result, Tx, rows};
use crate::Status;
use crate::machine::{ChildNews, Command, EntryKind, Input, Record};
use crate::store::{Change, Commit, Key, Next, Release, Version, Write};
use crate::time::Time;
use crate::value::{Value, write_record};

/// Keeps a turn with many large values well below the size limit of a row.
const HISTORY_ROW_BYTES: usize = 1 << 20;

/// The rows to append to an instance's history. There is always one, as its id is the new version.
fn history_rows(records: &[Record]) -> Vec<Vec<u8>> {
    let (mut rows, mut start, mut size) = (Vec::new(), 0, 0);
    for (index, record) in records.iter().enumerate() {
        if size > HISTORY_ROW_BYTES {
            rows.push(write_record(&records[start..index]));
            (start, size) = (index, 0);
        }
        size += 32 + record.content.as_ref().map_or(0, |content| content.bytes().len());
    }
    rows.push(write_record(&records[start..]));
    rows
}

impl Tx<'_> {
    pub fn write(&mut self, write: &Write) -> Result<Option<Version>> {
        let &Write { key, version, .. } = write;
        let written = match &write.change {
            Change::None => Some(version),
            Change::Turn(commit) => match self.commit(key, version, commit)? {
                Some(version) => return Ok(Some(version)),
                None => None,
            },
            Change::Hold { reason } => self.hold(key, version, reason)?,
            Change::Release(release) => self.release(key, version, *release)?.then_some(version),
        };
        if written.is_none() {
            self.execute("UPDATE wf_states SET wake_at = 0 WHERE key = ? AND wake_at < 0", [key])?;
        }
        for outcome in &write.outcomes {
            self.store_outcome(key, outcome, None)?;
        }
        Ok(written)
    }

    /// Appends `records` to the history if `update`, given the new version, changes the instance's row.
    pub fn advance(
        &mut self,
        version: Version,
        records: &[Record],
        update: impl FnOnce(&Self, Version) -> Result<bool>,
    ) -> Result<Option<Version>> {
        let rows = history_rows(records);
        if !update(self, rows.iter().fold(self.last_history_id, |id, _| id + 1))? {
            return Ok(None);
        }
        let mut previous = version;
        for body in rows {
            self.last_history_id += 1;
            self.execute("INSERT INTO wf_history VALUES (?, ?, ?)", params![self.last_history_id, previous, body])?;
            previous = self.last_history_id;
        }
        Ok(Some(previous))
    }

    fn commit(&mut self, key: Key, version: Version, commit: &Commit) -> Result<Option<Version>> {
        let Commit { read_seq, is_fenced, shape, status, reason, .. } = commit;
        let state = match &commit.next {
            Next::Waits(saved, _) => &saved.state[..],
            Next::Ends(result) => result.as_ref().map_or(&[][..], Value::bytes),
        };
        // This is the whole cost of a step. It names no indexed column.
        let advanced = self.advance(version, &commit.history, |tx, next| {
            tx.execute(
                "UPDATE wf_states
                 SET version = ?3, status = ?4, read_seq = ?5, shape = ?6, updated_at = ?7, reason = ?8, state = ?9
                 WHERE key = ?1 AND version = ?2 AND (inbox_seq = ?5 OR NOT ?10)",
                params![key, version, next, *status as i64, read_seq, shape, tx.now.0, reason, state, is_fenced],
            )
        })?;
        let Some(version) = advanced else { return Ok(None) };
        for seq in &commit.consumed {
            self.execute("DELETE FROM wf_inbox WHERE key = ? AND seq = ?", params![key, seq])?;
        }
        for command in &commit.commands {
            self.command(key, command)?;
        }
        match &commit.next {
            Next::Waits(saved, release) => {
                for (part, body) in &saved.parts {
                    match body {
                        Some(body) => {
                            self.execute("REPLACE INTO wf_parts VALUES (?, ?, ?)", params![key, part, body.bytes()])?
                        }
                        None => self.execute("DELETE FROM wf_parts WHERE key = ? AND part = ?", params![key, part])?,
                    };
                }
                release.map(|release| self.release(key, version, release)).transpose()?;
            }
            Next::Ends(result) => self.close_run(key, *status, result.as_ref())?,
        }
        if commit.is_news && !status.has_ended() {
            let held = reason.clone().filter(|_| *status == Status::Held);
            self.tell_parent(key, held.map_or(ChildNews::GoesOn, ChildNews::Held))?;
        }
        Ok(Some(version))
    }

    fn command(&mut self, key: Key, command: &Command) -> Result<()> {
        match command {
            Command::OpenTask { token, name, args, terms } => self.open_task(key, *token, name, args, terms),
            Command::EscalateTask { token, until } => self.escalate_task(key, *token, *until),
            Command::WithdrawTask { token } => self.withdraw_task(key, *token),
            Command::OfferWork { token, name, attempt, args, lease, expires_at, cancelled } => {
                let (lease, expires_at) = (Time(0).after(*lease).0, expires_at.map(|at| at.0));
                let row = params![key, token, &**name, attempt, lease, expires_at, cancelled, args.bytes()];
                self.execute("REPLACE INTO wf_work VALUES (?, ?, 0, ?, ?, ?, NULL, ?, ?, ?)", row).map(drop)
            }
            Command::TellWork { token, recall } => self.tell_work(key, *token, *recall),
            Command::BeginWork { token } => self.begin_work(key, *token),
            Command::EndWork { token, answered } => self.end_work(key, *token, *answered),
            Command::StartChild { token, start, link } => self.start_child(key, *token, start, *link),
            Command::CancelChild { token, link } => self.cancel_child(key, *token, *link),
            Command::Expose { name, value } => {
                self.execute("REPLACE INTO wf_exposed VALUES (?, ?, ?)", params![key, &**name, value.bytes()]).map(drop)
            }
            Command::Reply { seq, value } => self
                .execute("INSERT OR IGNORE INTO wf_replies VALUES (?, ?, ?)", params![key, seq, value.bytes()])
                .map(drop),
            Command::Data { token, request } => {
                let answer = Input::Datum { token: *token, name: request.name(), datum: self.data(request)? };
                self.append_input(key, None, &answer).map(drop)
            }
        }
    }

    fn release(&self, key: Key, version: Version, release: Release) -> Result<bool> {
        self.execute(
            "UPDATE wf_states SET wake_at = iif(inbox_seq > ?, 0, max(?, 0)) WHERE key = ? AND version = ?",
            params![release.seen, release.wake_at.map(|at| at.0), key, version],
        )
    }

    fn hold(&mut self, key: Key, version: Version, reason: &str) -> Result<Option<Version>> {
        let sql = "SELECT 1 FROM wf_states WHERE key = ? AND status = ? AND reason = ?";
        let is_news = rows::one(self.db, sql, params![key, Status::Held as i64, reason], |_| Ok(()))?.is_none();
        let record = is_news.then(|| Record::new(self.now, EntryKind::Held).with(Value::text(reason)));
        let held = self.advance(version, record.as_slice(), |tx, next| {
            tx.execute(
                "UPDATE wf_states SET version = ?, status = ?, frozen = frozen | 1, wake_at = NULL, reason = ?
                 WHERE key = ? AND version = ?",
                params![next, Status::Held as i64, reason, key, version],
            )
        })?;
        if held.is_some() {
            self.take_back_grants(key)?;
        }
        if held.is_some() && is_news {
            self.tell_parent(key, ChildNews::Held(reason.to_owned()))?;
        }
        Ok(held)
    }
}
