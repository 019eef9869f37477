//! What turns write down for people. The machine never reads it.

use serde::{Deserialize, Serialize};

use super::{Accepted, ChildNews, Input, Order, StepOutcome, Token};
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
    /// A wait was given up because of a cancel or a lost race, or an undo was forgotten.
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
    /// An attempt that had queued may run: its caps have room, or an outside worker took or renewed it.
    StepLeased,
    /// `on_undo` was given a call.
    UndoRegistered,
    /// An undo begins. From here on it is reported as a step.
    UndoRequested,
    /// Someone took, released or handed on a task. The content is who has it now.
    TaskAssigned,
    /// A task passed to another role, which is the content.
    TaskEscalated,
    /// The name is the child's id, and the content its input.
    ChildStarted,
    /// The content is the child's result.
    ChildReturned,
    /// The content says what else has become of a child.
    ChildChanged,
    /// The process asked for, or changed, shared data.
    DataRequested,
    /// The content is the value that was found.
    DataAnswered,
    /// The content is the reply to an event.
    Replied,
    /// Someone paused the instance.
    Paused,
    /// An operator had a step or child tried again.
    RetryOrdered,
    /// An operator failed a step. The content is the reason.
    FailureOrdered,
    /// An operator supplied the result of a step or child, which is the content.
    ResultSupplied,
    /// A task was completed after a deadline or cancel that no worker had acted on yet. The answer is not used.
    AnswerTooLate,
    /// Code of another shape took the instance over.
    Upgraded,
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
            Input::Leased { token, name, .. } => new(EntryKind::StepLeased).about(name, Some(*token)),
            Input::Child { token, id, news } => {
                let changed = |text: &str| new(EntryKind::ChildChanged).with(Value::text(text));
                let record = match news {
                    ChildNews::Returned(value) => new(EntryKind::ChildReturned).with(value.clone()),
                    ChildNews::Cancelled => changed("cancelled"),
                    ChildNews::Terminated => changed("terminated"),
                    ChildNews::IdInUse => changed("its id is in use"),
                    ChildNews::Held(reason) => changed(&format!("held: {reason}")),
                    ChildNews::GoesOn => changed("no longer held"),
                };
                record.about(id, Some(*token))
            }
            Input::Datum { token, name, datum } => {
                Self { content: datum.value.clone(), ..new(EntryKind::DataAnswered).about(name, Some(*token)) }
            }
            Input::Operator { token, name, order } => {
                let record = match order {
                    Order::Retry => new(EntryKind::RetryOrdered),
                    Order::Fail(reason) => new(EntryKind::FailureOrdered).with(Value::text(reason)),
                    Order::Supply(value) => new(EntryKind::ResultSupplied).with(value.clone()),
                };
                record.about(name, Some(*token))
            }
            Input::Note { kind, name, token, content } => {
                Self { name: name.clone(), token: *token, content: content.clone(), ..new(*kind) }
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
