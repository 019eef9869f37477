//! Where instances are kept. A store knows rows and transactions, and nothing of what a process means.
//!
//! All changes go through [`Store::exchange`]: one transaction, and so one sync, for the turns and
//! requests of many instances. The few decisions that must be made under its lock are in [`rules`].

pub(crate) mod rules;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::sync::Arc;

use async_trait::async_trait;

use crate::Error;
use crate::engine::{Actor, InstanceFilter, Status, TaskFilter, TaskId, TaskInfo, Work, WorkId};
use crate::machine::{
    Accepted, Command, DataRequest, Datum, Input, Record, Saved, Start, StepOutcome, StepPolicy, Stored,
};
use crate::time::{Clock, Time};
use crate::value::{Name, Value};

/// Identifies one run of an instance id. Never reused.
pub(crate) type Key = i64;

/// Changes with every commit of an instance's state.
pub(crate) type Version = i64;

pub(crate) type ShapeId = i64;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Worker,
    Client,
}

#[async_trait]
pub(crate) trait Store: Send + Sync {
    /// Applies the batch in the order of its fields, all or nothing, and syncs.
    async fn exchange(&self, batch: Batch) -> Result<Reply, Error>;

    /// Stores those of `shapes` that are new, and returns every stored one.
    async fn add_shapes(&self, shapes: Vec<(Name, Vec<u8>)>) -> Result<Vec<ShapeRow>, Error>;

    async fn shapes(&self) -> Result<Vec<ShapeRow>, Error>;

    /// Those that have not ended, oldest first, without claiming them.
    async fn open_instances(&self, after: Key, limit: usize) -> Result<Vec<Claimed>, Error>;

    /// Records which shapes the worker has, and the policies of its queued steps.
    async fn describe_worker(
        &self,
        successors: Vec<Successor>,
        steps: Vec<(&'static str, StepPolicy)>,
    ) -> Result<(), Error>;

    /// Newest first.
    async fn instances(&self, filter: InstanceFilter) -> Result<Vec<InstanceRow>, Error>;

    async fn instance(&self, at: Address) -> Result<InstanceRow, Error>;

    async fn contents(&self, at: Address) -> Result<Contents, Error>;

    /// Oldest first, with the start and the inputs that no turn has applied yet.
    async fn history(&self, at: Address) -> Result<Vec<Record>, Error>;

    /// Open tasks, most urgent first.
    async fn tasks(&self, filter: TaskFilter) -> Result<Vec<TaskInfo>, Error>;

    /// A task, open or not.
    async fn task(&self, id: TaskId) -> Result<TaskInfo, Error>;

    /// The name of the step that the work is an attempt of.
    async fn work_name(&self, id: WorkId) -> Result<String, Error>;

    async fn exposed(&self, at: Address, name: Name) -> Result<Option<Value>, Error>;

    async fn reply(&self, key: Key, seq: u64) -> Result<Option<Value>, Error>;

    async fn datum(&self, table: Name, key: Name) -> Result<Datum, Error>;

    /// Gives up the worker's lock. Later calls fail.
    async fn close(&self);
}

#[cfg_attr(not(feature = "sqlite"), expect(unused_variables, clippy::unused_async))]
pub(crate) async fn open(location: &std::path::Path, role: Role, clock: Clock) -> Result<Arc<dyn Store>, Error> {
    let cannot_open =
        |location: &str, reason: &str| Error::CannotOpen { location: location.into(), reason: reason.into() };
    // The rest of a URL may hold a password.
    if let Some((scheme, _)) = location.to_string_lossy().split_once("://") {
        return Err(cannot_open(
            &format!("{scheme}://…"),
            "this build stores only in SQLite: give a file path or \":memory:\"",
        ));
    }
    #[cfg(feature = "sqlite")]
    return Ok(Arc::new(sqlite::Sqlite::open(location, role, clock).await?));
    #[cfg(not(feature = "sqlite"))]
    Err(cannot_open(&location.to_string_lossy(), "the `sqlite` feature is off"))
}

#[derive(Default)]
pub(crate) struct Batch {
    /// The worker has nothing in memory: whatever it owned is due again.
    pub forget: bool,
    /// A worker has started, maybe a fixed build: held instances are due again, and no local attempt is running.
    pub retry_held: bool,
    pub writes: Vec<Write>,
    pub requests: Vec<Request>,
    pub sweep: Option<Sweep>,
    pub watch: Vec<Watch>,
    /// How many more instances the worker can take. `None` if it does not run any.
    pub room: Option<usize>,
    /// The worker needs a [`Reply::horizon`] even if there is nothing to write.
    pub needs_horizon: bool,
}

/// Deletes expired shared data, and instances that ended before this time, if there is one.
#[derive(Clone, Copy)]
pub(crate) struct Sweep(pub Option<Time>);

/// Asks to hear if the instance has ended, or has replied to the event with this number.
#[derive(Clone, Copy)]
pub(crate) struct Watch {
    pub key: Key,
    pub seq: Option<u64>,
}

/// What a request gives. Each operation fills in its own part.
#[derive(Default)]
pub(crate) struct Receipt {
    pub key: Key,
    /// The input's place in the inbox.
    pub seq: u64,
    pub work: Vec<Work>,
    pub datum: Datum,
    pub purged: usize,
}

#[derive(Default)]
pub(crate) struct Reply {
    /// For each write, the instance's new version, or `None` if the write was refused.
    pub written: Vec<Option<Version>>,
    pub answers: Vec<Result<Receipt, Error>>,
    /// The sweep stopped early, to keep the transaction short.
    pub has_more_to_sweep: bool,
    pub replied: Vec<(Key, u64)>,
    /// Watched instances that have been deleted.
    pub purged: Vec<Key>,
    /// Instances that the worker owned, and that have been paused.
    pub revoked: Vec<Key>,
    pub ended: Vec<(Key, Ending)>,
    /// Instances that were due, and that the worker now owns.
    pub claimed: Vec<Claimed>,
    /// Unapplied inputs of instances that it already owned.
    pub mail: Vec<(Key, Vec<Accepted>)>,
    /// The worker has now seen every input to its instances that was accepted before this time.
    pub horizon: Option<Time>,
    /// When the next instance without an owner is due, or the next queued step has room.
    pub next_wake: Option<Time>,
}

pub(crate) struct Write {
    pub key: Key,
    pub version: Version,
    /// Outcomes of steps that are not in the inbox. They go there unless a turn is committed.
    pub outcomes: Vec<Input>,
    pub change: Change,
}

pub(crate) enum Change {
    /// Only the outcomes.
    None,
    Turn(Box<Commit>),
    /// Leaves the state as it is, gives up ownership, and lets no input wake the instance.
    Hold {
        reason: String,
    },
    Release(Release),
}

/// Gives up ownership. The instance is due at once if its inbox has grown past `seen`.
#[derive(Clone, Copy)]
pub(crate) struct Release {
    pub wake_at: Option<Time>,
    pub seen: u64,
}

pub(crate) struct Commit {
    /// The last inbox entry that the turn applied.
    pub read_seq: u64,
    /// Refuse the turn if the inbox has grown: it applied outcomes that would then be out of order.
    pub is_fenced: bool,
    pub shape: ShapeId,
    pub status: Status,
    pub reason: Option<String>,
    /// It is held and was not, or the other way round. Its parent should know.
    pub is_news: bool,
    pub history: Vec<Record>,
    pub consumed: Vec<u64>,
    pub commands: Vec<Command>,
    pub next: Next,
}

pub(crate) enum Next {
    /// The worker keeps the instance, unless it is released.
    Waits(Saved, Option<Release>),
    Ends(Option<Value>),
}

#[derive(Clone)]
pub(crate) struct Ending {
    pub status: Status,
    pub result: Option<Value>,
}

/// The latest run of an id, or one particular run.
#[derive(Clone)]
pub(crate) struct Address {
    pub id: Name,
    pub key: Option<Key>,
    /// What the caller takes it for.
    pub process: Option<&'static str>,
}

pub(crate) struct Request {
    pub actor: Option<Arc<Actor>>,
    pub operation: Operation,
}

pub(crate) enum Operation {
    Start(Start),
    Deliver { to: Address, dedup_id: Option<Name>, input: Input, or_start: Option<Start> },
    Terminate(Address),
    Pause(Address),
    Task(TaskId, TaskAction),
    FetchWork { step: Name, limit: usize },
    ReportWork(WorkId, StepOutcome),
    ExtendWork(WorkId),
    Data(DataRequest),
    Purge { ended_before: Time },
}

pub(crate) enum TaskAction {
    Complete { name: &'static str, value: Value },
    Take,
    Release,
    HandOn(Name),
}

pub(crate) struct Claimed {
    pub key: Key,
    pub id: Name,
    pub process: Name,
    pub version: Version,
    pub shape: Option<ShapeId>,
    pub read_seq: u64,
    pub is_held: bool,
    /// An error if an input cannot be read.
    pub contents: Result<(Stored, Vec<Accepted>), String>,
}

pub(crate) struct ShapeRow {
    pub id: ShapeId,
    pub process: Name,
    pub body: Vec<u8>,
}

/// The shape that takes over from a stored one, or 0 if there is none.
pub(crate) struct Successor {
    pub of: ShapeId,
    pub is: ShapeId,
    /// If that is news, its instances are due at once.
    pub wakes: bool,
}

pub(crate) struct InstanceRow {
    pub key: Key,
    pub id: String,
    pub process: String,
    pub status: Status,
    pub reason: Option<String>,
    pub parent: Option<String>,
    /// For a queued instance, the first of its queue, and that one's status.
    pub behind: Option<(String, Status)>,
    pub created_at: Time,
    pub updated_at: Time,
    /// Empty before the first turn and after the last.
    pub state: Vec<u8>,
}

pub(crate) struct Contents {
    pub row: InstanceRow,
    /// Its mailbox also has the events that no turn has seen yet.
    pub stored: Stored,
    pub result: Option<Value>,
    pub exposed: Vec<(String, Value)>,
}
