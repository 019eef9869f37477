//! A connection on a thread of its own, so that a sync never blocks the caller's runtime.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};

use rusqlite::{Connection, ErrorCode};
use tokio::sync::oneshot;

use super::{Problem, Result};
use crate::Error;

enum Job {
    Run(Box<dyn FnOnce(&mut Connection) + Send>),
    Close(oneshot::Sender<()>),
}

pub(super) struct ConnectionThread {
    jobs: mpsc::Sender<Job>,
    is_closing: Arc<AtomicBool>,
}

/// Repeats `attempt` for as long as another program holds the database's lock. The connection's busy
/// handler does the waiting.
pub(super) fn until_unlocked<T>(give_up: &AtomicBool, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    loop {
        match attempt() {
            Err(Problem::Database(error)) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => {
                if give_up.load(Ordering::Relaxed) {
                    return Err(Error::ShutDown.into());
                }
                std::thread::yield_now();
            }
            outcome => return outcome,
        }
    }
}

impl ConnectionThread {
    pub fn spawn(mut db: Connection) -> Result<Self, Error> {
        let (jobs, queue) = mpsc::channel();
        let serve = move || {
            for job in queue {
                match job {
                    Job::Run(run) => run(&mut db),
                    Job::Close(closed) => {
                        drop(db);
                        return drop(closed);
                    }
                }
            }
        };
        match std::thread::Builder::new().name("workflow-sqlite".into()).spawn(serve) {
            Ok(_) => Ok(Self { jobs, is_closing: Arc::default() }),
            Err(error) => Err(Error::Store { reason: format!("cannot start a thread: {error}") }),
        }
    }

    pub async fn run<T: Send + 'static>(
        &self,
        work: impl Fn(&mut Connection) -> Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let (answer, answered) = oneshot::channel();
        let is_closing = self.is_closing.clone();
        let job = move |db: &mut Connection| drop(answer.send(until_unlocked(&is_closing, || work(db))));
        self.jobs.send(Job::Run(Box::new(job))).map_err(|_| Error::ShutDown)?;
        Ok(answered.await.map_err(|_| Error::ShutDown)??)
    }

    pub async fn close(&self) {
        self.is_closing.store(true, Ordering::Relaxed);
        let (closed, wait) = oneshot::channel();
        // Either way the sender is dropped once the connection is.
        drop(self.jobs.send(Job::Close(closed)));
        let _ = wait.await;
    }
}
