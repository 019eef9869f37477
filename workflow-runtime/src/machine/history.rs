//! What turns write down for people. The machine never reads it.

use serde::{Deserialize, Serialize};

use super::{Accepted, Input, StepOutcome, Token};
use crate::time::Time;
use crate::value::{Name, Value};

/// What an entry in an instance's history reports.
// Stored by position: add new kinds last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EntryKind {
    /// The instance was accepted. The content is its input.
    Started,
    /// The process called a step. The content is its arguments.
    StepRequested,
    /// The content is the step's result.
    StepSucceeded,
    /// An attempt returned an error. The content is the message.
    StepFailed,
    /// An attempt crashed, timed out or panicked, so its effect may have happened.
    StepUnanswered,
    /// The content is the task's arguments.
    TaskOpened,
    /// The content is the person's answer.
    TaskCompleted,
    /// An event reached the mailbox. The content is the event.
    EventReceived,
    /// A wait took an event from the mailbox.
    EventTaken,
    /// The content is the deadline.
    TimerSet,
    /// A timer reached its deadline.
    TimerFired,
    /// A step, task or timer was given up because of a cancel or a lost race.
    Withdrawn,
    /// Someone asked to cancel the instance.
    CancelRequested,
    /// The trigger of a `cancel_on!` cut its body short.
    ScopeCancelled,
    /// The instance or the body of a `cancel_on!` finished before a cancel could take effect.
    CancelTooLate,
    /// The instance was held. The content is the reason.
    Held,
    /// Someone asked to resume the instance.
    Resumed,
    /// The process returned. The content is its value.
    Completed,
    /// The process returned `Err`. The content is its value.
    Failed,
    /// The instance ended because it was cancelled.
    Cancelled,
    /// Someone ended the instance at once.
    Terminated,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Record {
    pub at: Time,
    pub kind: EntryKind,
    pub name: Option<Name>,
    /// Pairs a response with its request.
    pub token: Option<Token>,
    pub content: Option<Value>,
    pub actor: Option<Name>,
}

impl Record {
    pub fn new(at: Time, kind: EntryKind) -> Self {
        Self { at, kind, name: None, token: None, content: None, actor: None }
    }

    pub fn about(self, name: &Name, token: Option<Token>) -> Self {
        Self { name: Some(name.clone()), token, ..self }
    }

    pub fn with(self, content: Value) -> Self {
        Self { content: Some(content), ..self }
    }

    pub fn by(self, actor: Option<Name>) -> Self {
        Self { actor, ..self }
    }
}

impl From<&Accepted> for Record {
    fn from(accepted: &Accepted) -> Self {
        let new = |kind| Self::new(accepted.at, kind).by(accepted.actor.clone());
        match &accepted.input {
            Input::Event { name, payload, .. } => new(EntryKind::EventReceived).about(name, None).with(payload.clone()),
            Input::Cancel => new(EntryKind::CancelRequested),
            Input::Resume => new(EntryKind::Resumed),
            Input::TaskDone { token, name, value } => {
                new(EntryKind::TaskCompleted).about(name, Some(*token)).with(value.clone())
            }
            Input::StepDone { token, name, outcome, .. } => {
                let (kind, content) = match outcome {
                    StepOutcome::Succeeded(value) => (EntryKind::StepSucceeded, value.clone()),
                    StepOutcome::Failed(failure) => (EntryKind::StepFailed, Value::text(failure.message())),
                    StepOutcome::Unknown(reason) => (EntryKind::StepUnanswered, Value::text(reason)),
                };
                new(kind).about(name, Some(*token)).with(content)
            }
        }
    }
}

impl std::fmt::Display for EntryKind {
    /// In words, such as `step requested`.
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let words = format!("{self:?}").chars().fold(String::new(), |mut words, char| {
            words.extend((char.is_uppercase() && !words.is_empty()).then_some(' '));
            words.push(char.to_ascii_lowercase());
            words
        });
        f.pad(&words)
    }
}
