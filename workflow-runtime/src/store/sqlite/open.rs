//! Opening a file: is it ours, is it of a format that we read, and is another worker on it?

use std::fs::{File, TryLockError};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::thread::until_unlocked;
use super::{Problem, Result, in_transaction};
use crate::Error;
use crate::store::Role;

/// The version of the tables and of the records in them.
const FORMAT: u32 = 1;

/// A worker that was just killed or dropped holds its lock for a moment longer.
const LOCK_PATIENCE: Duration = Duration::from_millis(500);

pub(super) struct Opened {
    pub writer: Connection,
    pub reader: Option<Connection>,
    pub worker_lock: Option<File>,
}

pub(super) fn open(path: &Path, role: Role) -> Result<Opened, Error> {
    let location = path.display().to_string();
    let cannot_open = |reason: String| Error::CannotOpen { location: location.clone(), reason };
    // SQLite would take an empty path for a temporary database, and lose everything in it.
    if location.is_empty() {
        return Err(cannot_open("the path is empty".to_owned()));
    }
    let is_in_memory = location == ":memory:";
    // An absolute path cannot be mistaken for a `file:` URI.
    let path = if is_in_memory { Ok(path.to_owned()) } else { std::path::absolute(path) };
    let path = path.map_err(|error| cannot_open(error.to_string()))?;
    let opened = until_unlocked(&AtomicBool::new(false), || {
        let mut writer = connect(&path)?;
        // A file that is not ours must not be changed, not even its journal mode.
        let is_empty = check_format(&*writer.transaction()?, &location)?;
        writer.pragma_update(None, "journal_mode", "WAL")?;
        if is_empty {
            in_transaction(&mut writer, |db| {
                if check_format(db, &location)? {
                    db.execute_batch(include_str!("schema.sql"))?;
                    db.execute("INSERT INTO wf_format VALUES (?)", [FORMAT])?;
                }
                Ok(())
            })?;
        }
        Ok((writer, (!is_in_memory).then(|| connect(&path)).transpose()?))
    });
    let (writer, reader) = opened.map_err(|problem| match &problem {
        Problem::Database(error) => match error.sqlite_error_code() {
            Some(ErrorCode::NotADatabase) => Error::NotOurDatabase { location: location.clone() },
            Some(ErrorCode::DiskFull) => Error::DiskFull,
            _ => cannot_open(error.to_string()),
        },
        Problem::Refused(_) => problem.into(),
    })?;
    let worker_lock = (role == Role::Worker && !is_in_memory).then(|| lock(&path)).transpose();
    let worker_lock = worker_lock.map_err(|error| match error {
        TryLockError::WouldBlock => Error::SecondWorker { location: location.clone() },
        TryLockError::Error(error) => cannot_open(format!("its lock file: {error}")),
    })?;
    Ok(Opened { writer, reader, worker_lock })
}

fn connect(path: &Path) -> Result<Connection> {
    #[allow(unused_mut, reason = "newer versions of rusqlite need it")]
    let mut db = Connection::open_with_flags(path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI)?;
    // A busy worker leaves only short gaps between its commits, so look often.
    db.busy_handler(Some(|tries| {
        std::thread::sleep(Duration::from_micros(if tries < 100 { 200 } else { 2_000 }));
        tries < 200
    }))?;
    db.set_prepared_statement_cache_capacity(128);
    // Anything less than FULL loses acknowledged commits in a power cut.
    db.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 67108864")?;
    Ok(db)
}

/// Returns whether the database is still empty.
fn check_format(db: &Connection, location: &str) -> Result<bool> {
    let (objects, is_ours): (u32, bool) =
        db.query_row("SELECT count(*), coalesce(max(name = 'wf_format'), 0) FROM sqlite_schema", [], |row| {
            row.try_into()
        })?;
    if objects == 0 {
        return Ok(true);
    }
    if !is_ours {
        return Err(Error::NotOurDatabase { location: location.to_owned() }.into());
    }
    match db.query_row("SELECT version FROM wf_format", [], |row| row.get(0))? {
        found if found > FORMAT => {
            Err(Error::NewerFormat { location: location.to_owned(), found, supported: FORMAT }.into())
        }
        _ => Ok(false),
    }
}

/// Locks a file beside the database: closing any descriptor of the database itself would drop
/// SQLite's own locks.
fn lock(database: &Path) -> Result<File, TryLockError> {
    let mut path = database.canonicalize().map_err(TryLockError::Error)?.into_os_string();
    path.push("-worker");
    let file = File::options().create(true).append(true).open(path).map_err(TryLockError::Error)?;
    let started = Instant::now();
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) if started.elapsed() < LOCK_PATIENCE => {
                std::thread::sleep(Duration::from_millis(5));
            }
            locked => return locked.map(|()| file),
        }
    }
}
