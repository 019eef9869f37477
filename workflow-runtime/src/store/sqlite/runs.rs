//! The beginning and end of a run, and what ties runs together: parents, queues and next runs.

use rusqlite::params;

use super::rows::{PAUSED, QUEUED};
use super::{Result, Tx, rows};
use crate::Status;
use crate::machine::{ChildNews, EntryKind, Input, Link, Record, Start, Token};
use crate::store::rules::{self, TaskState};
use crate::store::{Address, Key};
use crate::value::{Name, Value, read_record};

fn latest_run(id: &Name) -> Address {
    Address { id: id.clone(), key: None, process: None }
}

impl Tx<'_> {
    pub fn start(&self, start: &Start, actor: Option<&str>) -> Result<Key> {
        let Some(found) = rows::find(self.db, &latest_run(&start.id))? else { return self.create(start, actor, None) };
        let (input,) = rows::the(self.db, "SELECT input FROM wf_runs WHERE key = ?", [found.key])?;
        Ok(rules::repeated_start(start, found, &input)?)
    }

    pub fn create(&self, start: &Start, actor: Option<&str>, parent: Option<(Key, Token, Link)>) -> Result<Key> {
        let Start { id, process, input, queue } = start;
        let (token, link) = (parent.map(|it| it.1), parent.map(|it| it.2 as i64));
        self.execute(
            "INSERT INTO wf_runs VALUES (NULL, ?, ?, randomblob(16), ?, ?, ?, ?, ?, ?, ?)",
            params![
                &**id,
                &**process,
                self.now.0,
                actor,
                parent.map(|it| it.0),
                token,
                link,
                queue.as_deref(),
                input.bytes()
            ],
        )?;
        let key = self.db.last_insert_rowid();
        let mut is_queued = false;
        if let Some(queue) = queue.as_deref() {
            is_queued = self.queue_head(queue)?.is_some();
            self.execute("INSERT INTO wf_queues VALUES (?, ?)", params![queue, key])?;
        }
        self.execute(
            "INSERT INTO wf_states VALUES (?, 0, ?, ?, ?, 0, 0, NULL, ?, NULL, NULL, x'')",
            params![key, Status::Running as i64, QUEUED * u8::from(is_queued), (!is_queued).then_some(0), self.now.0],
        )?;
        Ok(key)
    }

    fn queue_head(&self, queue: &str) -> Result<Option<Key>> {
        rows::one(self.db, "SELECT key FROM wf_queues WHERE queue = ? ORDER BY key LIMIT 1", [queue], |row| row.get(0))
    }

    pub fn start_child(&self, parent: Key, token: Token, start: &Start, link: Link) -> Result<()> {
        if rows::find(self.db, &latest_run(&start.id))?.is_none() {
            let child = self.create(start, None, Some((parent, token, link)))?;
            return start.queue.as_deref().map_or(Ok(()), |queue| self.report_deadlock(child, queue));
        }
        self.append_input(parent, None, &Input::Child { token, id: start.id.clone(), news: ChildNews::IdInUse })
            .map(drop)
    }

    /// A child that is queued behind an instance that awaits it, however indirectly, can never begin.
    fn report_deadlock(&self, child: Key, queue: &str) -> Result<()> {
        let sql = "WITH RECURSIVE line (key) AS (
                       SELECT ?1 UNION ALL SELECT parent FROM line JOIN wf_runs USING (key) WHERE link = ?2
                   ) SELECT id FROM line JOIN wf_runs USING (key) JOIN wf_states USING (key)
                     WHERE key <> ?1 AND queue = ?3 AND ended_at IS NULL";
        let awaiting =
            rows::one(self.db, sql, params![child, Link::Awaited as i64, queue], |row| row.get::<_, Name>(0))?;
        let Some(id) = awaiting else { return Ok(()) };
        let reason = format!("it can never begin, as `{id}` awaits it and has the same order key `{queue}`");
        self.execute("UPDATE wf_states SET reason = ? WHERE key = ?", params![reason, child])?;
        self.tell_parent(child, ChildNews::Held(reason))
    }

    pub fn cancel_child(&mut self, parent: Key, token: Token, link: Link) -> Result<()> {
        let sql =
            "SELECT key FROM wf_runs JOIN wf_states USING (key) WHERE parent = ? AND token = ? AND ended_at IS NULL";
        let Some(child) = rows::one(self.db, sql, params![parent, token], |row| row.get(0))? else { return Ok(()) };
        self.execute("UPDATE wf_runs SET link = ?1 WHERE key = ?2 AND link <> ?1", params![link as i64, child])?;
        self.cancel(child, None)
    }

    pub fn tell_parent(&self, child: Key, news: ChildNews) -> Result<()> {
        let sql = "SELECT parent, token, id FROM wf_runs WHERE key = ? AND link <> ?";
        if let Some((parent, token, id)) =
            rows::one(self.db, sql, params![child, Link::Spawned as i64], |row| row.try_into())?
        {
            self.append_input(parent, None, &Input::Child { token, id, news })?;
        }
        Ok(())
    }

    /// A turn that is under way is refused, because the version changes.
    pub fn pause(&mut self, at: &Address, actor: Option<&str>) -> Result<()> {
        let key = rules::still_open(at, &rows::addressed(self.db, at)?)?;
        let (version,) = rows::the(self.db, "SELECT version FROM wf_states WHERE key = ?", [key])?;
        let record = Record::new(self.now, EntryKind::Paused).by(actor.map(Name::from));
        let paused = self.advance(version, &[record], |tx, next| {
            tx.execute(
                "UPDATE wf_states SET version = ?1, frozen = frozen | ?2, wake_at = iif(wake_at < 0, -2, NULL)
                 WHERE key = ?3 AND NOT frozen & ?2",
                params![next, PAUSED, key],
            )
        });
        paused?.map_or(Ok(()), |_| self.take_back_grants(key))
    }

    /// Also ends the children that it awaits, and theirs. Needs no worker and no code.
    pub fn terminate(&mut self, at: &Address, actor: Option<&str>) -> Result<()> {
        let mut doomed = vec![rules::still_open(at, &rows::addressed(self.db, at)?)?];
        while let Some(key) = doomed.pop() {
            self.end_at_once(key, Status::Terminated, actor)?;
            let sql =
                "SELECT key FROM wf_runs JOIN wf_states USING (key) WHERE parent = ? AND link = ? AND ended_at IS NULL";
            doomed.extend(rows::all(self.db, sql, params![key, Link::Awaited as i64], |row| row.get::<_, Key>(0))?);
        }
        Ok(())
    }

    pub fn end_at_once(&mut self, key: Key, status: Status, actor: Option<&str>) -> Result<()> {
        let (version, is_owned): (_, bool) = rows::the(
            self.db,
            "SELECT version, wake_at IS NOT NULL AND wake_at < 0 FROM wf_states WHERE key = ?",
            [key],
        )?;
        let kind = if status == Status::Cancelled { EntryKind::Cancelled } else { EntryKind::Terminated };
        self.advance(version, &[Record::new(self.now, kind).by(actor.map(Name::from))], |tx, next| {
            tx.execute(
                "UPDATE wf_states SET version = ?, status = ?, frozen = 0, updated_at = ?, reason = NULL, state = x''
                 WHERE key = ?",
                params![next, status as i64, tx.now.0, key],
            )
        })?;
        self.close_run(key, status, None)?;
        // It becomes due only so that the worker hears of it.
        self.execute("UPDATE wf_states SET wake_at = ? WHERE key = ?", params![if is_owned { -2 } else { 0 }, key])?;
        self.execute(
            "UPDATE wf_tasks SET state = ? WHERE key = ? AND state = 0",
            params![TaskState::Withdrawn as i64, key],
        )?;
        self.execute("UPDATE wf_work SET cancelled = 1, state = iif(state = 1, 1, 2) WHERE key = ?", [key]).map(drop)
    }

    pub fn close_run(&self, key: Key, status: Status, result: Option<&Value>) -> Result<()> {
        self.execute("UPDATE wf_states SET wake_at = NULL, ended_at = ? WHERE key = ?", [self.now.0, key])?;
        self.execute("DELETE FROM wf_parts WHERE key = ?", [key])?;
        let sql =
            "SELECT parent IS NOT NULL, queue, inbox_seq > 0 FROM wf_runs JOIN wf_states USING (key) WHERE key = ?";
        let (has_parent, queue, has_inbox): (_, Option<Name>, bool) = rows::the(self.db, sql, [key])?;
        if has_parent {
            let gone = if status == Status::Terminated { ChildNews::Terminated } else { ChildNews::Cancelled };
            self.tell_parent(key, result.cloned().map_or(gone, ChildNews::Returned))?;
        }
        if let Some(queue) = queue.as_deref() {
            self.execute("DELETE FROM wf_queues WHERE queue = ? AND key = ?", params![queue, key])?;
            self.execute(
                "UPDATE wf_states SET frozen = frozen & ~?1, wake_at = 0 WHERE key = ?2 AND frozen & ?1",
                params![QUEUED, self.queue_head(queue)?],
            )?;
        }
        if has_inbox && status != Status::Terminated { self.begin_next_run(key) } else { Ok(()) }
    }

    /// Events from `send_or_start` that the run did not take begin the next one. The first is not passed on
    /// again, so a process that never takes it does not run for ever.
    fn begin_next_run(&self, ended: Key) -> Result<()> {
        let sql = "SELECT actor, body, start FROM wf_inbox WHERE key = ? AND start IS NOT NULL ORDER BY seq";
        let events: Vec<(Option<Name>, Vec<u8>, Vec<u8>)> = rows::all(self.db, sql, [ended], |row| row.try_into())?;
        // If it cannot be read, the events stay listed as unread.
        let Some((actor, Ok(start))) = events.first().map(|(actor, _, start)| (actor, read_record(start))) else {
            return Ok(());
        };
        let key = self.create(&start, actor.as_deref(), None)?;
        for (index, (actor, input, start)) in events.iter().enumerate() {
            self.append(key, actor.as_deref(), input, (index > 0).then_some(start))?;
        }
        self.execute("DELETE FROM wf_inbox WHERE key = ? AND start IS NOT NULL", [ended]).map(drop)
    }
}
