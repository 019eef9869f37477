//! The SQLite store: one worker, which holds a lock file, and any number of clients.

mod caps;
mod claims;
mod data;
mod inbox;
mod open;
mod queries;
mod retention;
mod rows;
mod runs;
mod shapes;
mod tasks;
mod thread;
mod work;
mod writes;

use std::fs::File;
use std::path::Path;
use std::sync::Mutex;

use async_trait::async_trait;
use rusqlite::{Connection, ErrorCode, TransactionBehavior, params};

use super::{
    Address, Batch, Claimed, Contents, InstanceRow, Key, Operation, Receipt, Reply, Request, Role, ShapeRow, Store,
    Successor,
};
use crate::Error;
use crate::engine::{InstanceFilter, TaskFilter, TaskId, TaskInfo, WorkId};
use crate::machine::{Datum, Record, StepPolicy};
use crate::time::{Clock, Time};
use crate::value::{Name, Value};
use thread::ConnectionThread;

pub(super) struct Sqlite {
    writer: ConnectionThread,
    /// Keeps listings from delaying commits. A database in memory has only the one connection.
    reader: Option<ConnectionThread>,
    worker_lock: Mutex<Option<File>>,
    clock: Clock,
}

/// A failure of the database ends the transaction. A refusal is only the answer to one request.
enum Problem {
    Database(rusqlite::Error),
    Refused(Error),
}

impl From<rusqlite::Error> for Problem {
    fn from(error: rusqlite::Error) -> Self {
        Self::Database(error)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        match problem {
            Problem::Database(error) if error.sqlite_error_code() == Some(ErrorCode::DiskFull) => Self::DiskFull,
            Problem::Database(error) => Self::Store { reason: error.to_string() },
            Problem::Refused(error) => error,
        }
    }
}

type Result<T, E = Problem> = std::result::Result<T, E>;

/// A write transaction, and the time that it read once it had the lock.
struct Tx<'a> {
    db: &'a Connection,
    now: Time,
    last_history_id: i64,
}

impl Sqlite {
    pub async fn open(path: &Path, role: Role, clock: Clock) -> Result<Self, Error> {
        let path = path.to_owned();
        let opened = tokio::task::spawn_blocking(move || open::open(&path, role)).await;
        let open::Opened { writer, reader, worker_lock } = opened.map_err(|_| Error::ShutDown)??;
        Ok(Self {
            writer: ConnectionThread::spawn(writer)?,
            reader: reader.map(ConnectionThread::spawn).transpose()?,
            worker_lock: Mutex::new(worker_lock),
            clock,
        })
    }

    /// Runs `read` on one snapshot.
    async fn read<T: Send + 'static>(
        &self,
        read: impl Fn(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        self.reader.as_ref().unwrap_or(&self.writer).run(move |db| read(&*db.transaction()?)).await
    }
}

/// Takes the write lock at the start, because upgrading a read to a write fails without waiting.
fn in_transaction<T>(db: &mut Connection, write: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let value = write(&transaction)?;
    transaction.commit()?;
    Ok(value)
}

fn exchange(db: &mut Connection, batch: &Batch, clock: &Clock) -> Result<Reply> {
    let has_changes = batch.forget
        || batch.retry_held
        || batch.sweep.is_some()
        || !batch.writes.is_empty()
        || !batch.requests.is_empty();
    if !has_changes && !batch.needs_horizon {
        let (snapshot, now) = (db.transaction()?, clock.now());
        let mut reply = Reply {
            next_wake: batch.room.map(|_| claims::next_wake(&snapshot, now)).transpose()?.flatten(),
            ..Reply::default()
        };
        // An idle worker polls without taking the write lock.
        let is_due = batch.room > Some(0) && reply.next_wake.is_some_and(|at| at <= now);
        if !is_due && (batch.room.is_none() || !claims::has_mail(&snapshot)?) {
            claims::watch(&snapshot, &batch.watch, &mut reply)?;
            return Ok(reply);
        }
    }
    in_transaction(db, |db| {
        let last_history_id =
            db.prepare_cached("SELECT coalesce(max(id), 0) FROM wf_history")?.query_row([], |row| row.get(0))?;
        let mut tx = Tx { db, now: clock.now(), last_history_id };
        let mut reply = Reply { horizon: Some(tx.now), ..Reply::default() };
        if batch.forget {
            tx.execute("UPDATE wf_states SET wake_at = 0 WHERE wake_at < 0", [])?;
        }
        if batch.retry_held {
            tx.execute("UPDATE wf_states SET frozen = frozen & ~1, wake_at = 0 WHERE frozen & 1", [])?;
            tx.end_local_work()?;
        }
        for write in &batch.writes {
            reply.written.push(tx.write(write)?);
        }
        for request in &batch.requests {
            reply.answers.push(match tx.request(request) {
                Ok(receipt) => Ok(receipt),
                Err(Problem::Refused(error)) => Err(error),
                Err(failure) => return Err(failure),
            });
        }
        if let Some(sweep) = batch.sweep {
            reply.has_more_to_sweep = tx.sweep(sweep)?;
        }
        claims::watch(db, &batch.watch, &mut reply)?;
        if let Some(room) = batch.room {
            tx.lease_local_work()?;
            tx.claim(room, &mut reply)?;
            reply.next_wake = claims::next_wake(db, tx.now)?;
        }
        Ok(reply)
    })
}

impl Tx<'_> {
    /// Each operation is checked before it changes anything.
    fn request(&mut self, request: &Request) -> Result<Receipt> {
        let (actor, receipt) = (request.actor.as_deref(), Receipt::default());
        let name = actor.map(crate::Actor::name);
        Ok(match &request.operation {
            Operation::Start(start) => Receipt { key: self.start(start, name)?, ..receipt },
            Operation::Deliver { to, dedup_id, input, or_start } => {
                let (key, seq) = self.deliver(to, dedup_id.as_deref(), input, or_start.as_ref(), name)?;
                Receipt { key, seq, ..receipt }
            }
            Operation::Terminate(at) => self.terminate(at, name).map(|()| receipt)?,
            Operation::Pause(at) => self.pause(at, name).map(|()| receipt)?,
            Operation::Task(id, action) => self.act_on_task(*id, action, actor).map(|()| receipt)?,
            Operation::FetchWork { step, limit } => Receipt { work: self.fetch_work(step, *limit, name)?, ..receipt },
            Operation::ReportWork(id, outcome) => self.report_work(*id, outcome, name).map(|()| receipt)?,
            Operation::ExtendWork(id) => Receipt { work: vec![self.extend_work(*id, name)?], ..receipt },
            Operation::Data(request) => Receipt { datum: self.data(request)?, ..receipt },
            Operation::Purge { ended_before } => Receipt { purged: self.purge(*ended_before)?, ..receipt },
        })
    }

    /// Returns whether any row changed.
    fn execute(&self, sql: &str, params: impl rusqlite::Params) -> Result<bool> {
        Ok(self.db.prepare_cached(sql)?.execute(params)? > 0)
    }
}

#[async_trait]
impl Store for Sqlite {
    async fn exchange(&self, batch: Batch) -> Result<Reply, Error> {
        let clock = self.clock.clone();
        self.writer.run(move |db| exchange(db, &batch, &clock)).await
    }

    async fn add_shapes(&self, shapes: Vec<(Name, Vec<u8>)>) -> Result<Vec<ShapeRow>, Error> {
        self.writer.run(move |db| in_transaction(db, |db| shapes::add(db, &shapes))).await
    }

    async fn shapes(&self) -> Result<Vec<ShapeRow>, Error> {
        self.read(shapes::all).await
    }

    async fn open_instances(&self, after: Key, limit: usize) -> Result<Vec<Claimed>, Error> {
        self.read(move |db| claims::open_instances(db, after, limit)).await
    }

    async fn describe_worker(
        &self,
        successors: Vec<Successor>,
        steps: Vec<(&'static str, StepPolicy)>,
    ) -> Result<(), Error> {
        let now = self.clock.now();
        let set = move |db: &Connection| {
            shapes::set_successors(db, &successors, now)?;
            caps::set_caps(db, &steps)
        };
        self.writer.run(move |db| in_transaction(db, &set)).await
    }

    async fn instances(&self, filter: InstanceFilter) -> Result<Vec<InstanceRow>, Error> {
        self.read(move |db| queries::instances(db, &filter)).await
    }

    async fn instance(&self, at: Address) -> Result<InstanceRow, Error> {
        self.read(move |db| queries::instance(db, &at)).await
    }

    async fn contents(&self, at: Address) -> Result<Contents, Error> {
        self.read(move |db| queries::contents(db, &at)).await
    }

    async fn history(&self, at: Address) -> Result<Vec<Record>, Error> {
        self.read(move |db| queries::history(db, &at)).await
    }

    async fn tasks(&self, filter: TaskFilter) -> Result<Vec<TaskInfo>, Error> {
        let now = self.clock.now();
        self.read(move |db| tasks::open_tasks(db, &filter, now)).await
    }

    async fn task(&self, id: TaskId) -> Result<TaskInfo, Error> {
        let now = self.clock.now();
        self.read(move |db| Ok(tasks::task(db, id, now)?.info)).await
    }

    async fn work_name(&self, id: WorkId) -> Result<String, Error> {
        self.read(move |db| Ok(work::attempt(db, id)?.name)).await
    }

    async fn exposed(&self, at: Address, name: Name) -> Result<Option<Value>, Error> {
        let sql = "SELECT value FROM wf_exposed WHERE key = ? AND name = ?";
        self.read(move |db| rows::one(db, sql, params![rows::addressed(db, &at)?.key, &*name], |row| row.get(0))).await
    }

    async fn reply(&self, key: Key, seq: u64) -> Result<Option<Value>, Error> {
        let sql = "SELECT value FROM wf_replies WHERE key = ? AND seq = ?";
        self.read(move |db| rows::one(db, sql, params![key, seq], |row| row.get(0))).await
    }

    async fn datum(&self, table: Name, key: Name) -> Result<Datum, Error> {
        let clock = self.clock.clone();
        self.read(move |db| Ok(super::rules::datum(data::live_row(db, &table, &key, clock.now())?.as_ref()))).await
    }

    async fn close(&self) {
        if let Some(reader) = &self.reader {
            reader.close().await;
        }
        self.writer.close().await;
        if let Ok(mut lock) = self.worker_lock.lock() {
            lock.take();
        }
    }
}
