//! Work for people.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};

use super::Engine;
use crate::machine::Token;
use crate::store::{Key, Operation};
use crate::value::{Value, ValueError};
use crate::{Error, Task, Timestamp};

/// Identifies one call of a task. It prints as, and parses from, text such as `17-3`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TaskId {
    pub(crate) key: Key,
    pub(crate) token: Token,
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{}", self.key, self.token)
    }
}

impl FromStr for TaskId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parse = || {
            let (key, token) = text.split_once('-')?;
            Some(Self { key: key.parse().ok()?, token: token.parse::<i64>().ok()?.try_into().ok()? })
        };
        parse().ok_or_else(|| Error::UnknownTask { id: text.to_owned() })
    }
}

impl Serialize for TaskId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A task as a person sees it: its arguments, and nothing else of the instance.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TaskInfo {
    /// What to give to [`Engine::complete`].
    pub id: TaskId,
    /// The name of the `#[task]` function.
    pub name: String,
    /// The id of the instance that waits for it.
    pub instance: String,
    /// Whose work it is.
    pub role: Option<String>,
    /// When the process asked for it.
    pub opened_at: Timestamp,
    /// A map from the arguments' names to their values.
    pub args: Value,
}

/// Which open tasks to list. The default is the oldest 100.
#[derive(Clone, Debug)]
#[must_use]
pub struct TaskFilter {
    pub(crate) instance: Option<String>,
    pub(crate) role: Option<String>,
    pub(crate) name: Option<String>,
    pub(crate) limit: u32,
}

impl Default for TaskFilter {
    fn default() -> Self {
        Self { instance: None, role: None, name: None, limit: 100 }
    }
}

impl TaskFilter {
    /// Only those of the instance with this id.
    pub fn instance(self, id: impl Into<String>) -> Self {
        Self { instance: Some(id.into()), ..self }
    }

    /// Only those for this role.
    pub fn role(self, role: impl Into<String>) -> Self {
        Self { role: Some(role.into()), ..self }
    }

    /// Only calls of the `#[task]` function with this name.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// At most this many.
    pub fn limit(self, limit: u32) -> Self {
        Self { limit, ..self }
    }
}

impl Engine {
    /// Lists open tasks, oldest first.
    pub async fn tasks(&self, filter: TaskFilter) -> Result<Vec<TaskInfo>, Error> {
        self.shared.store.tasks(filter).await
    }

    /// Supplies a task's result, and returns once that is synced. Of several callers, one succeeds.
    #[expect(clippy::needless_pass_by_value, reason = "callers build the answer in place")]
    pub fn complete<T: Task>(&self, id: TaskId, answer: T::Output) -> impl Future<Output = Result<(), Error>> + Send {
        self.complete_task(id, T::NAME, (T::OUTPUT.encode)(&answer))
    }

    /// [`complete`](Self::complete) for callers without the Rust types.
    pub async fn complete_by_id(&self, id: TaskId, answer: &Value) -> Result<(), Error> {
        let name = self.shared.store.task(id).await?.name;
        let task = self.shared.code.tasks.get(&*name).ok_or(Error::UnregisteredTask { id, name })?;
        self.complete_task(id, task.name, (task.conform)(answer)).await
    }

    async fn complete_task(
        &self,
        task: TaskId,
        name: &'static str,
        value: Result<Value, ValueError>,
    ) -> Result<(), Error> {
        let value = value.map_err(Error::invalid(format!("the answer to `{name}`")))?;
        self.request(Operation::Complete { task, name, value }).await.map(drop)
    }
}
