//! What the body of a process or step is written in, and what its generated code calls.

#![expect(
    clippy::new_without_default,
    clippy::unused_self,
    clippy::missing_panics_doc,
    clippy::ref_option_ref,
    reason = "generated code calls these, often only for their types"
)]

mod constructs;
mod context;
mod definitions;
mod items;
mod keep;
mod listens;
mod sites;
mod waits;

pub(crate) use context::{CancelSignal, Resources};
pub use context::{Injector, ProcessContext, StepContext};
pub use definitions::{Event, Process, Step, Task};
pub use listens::Receives;
pub use waits::{EventWait, ProcessCall, Sleep, StepCall, TaskCall, event, sleep, sleep_until};

/// Names for generated code. They change freely.
#[doc(hidden)]
pub mod private {
    pub use std::any::TypeId;

    pub use super::Injector;
    pub use super::definitions::{Args, Codec, Fields, OutputCodec, OutputKind, StepResult, poll_process, resource};
    pub use super::items::{Cursor, Items, Position};
    pub use super::keep::{Dispatch, Holder, Owned, Slot, Witness, diverge};
    pub use super::listens::{AnyName, Events, Heard, Id, NameOf, NotAProcess, name_id};
    pub use super::sites::{Discard, Discarded, Site};
    pub use crate::machine::{Frame, Param, ProcessDef, SiteDef, SiteKind, StepDef, StepPolicy, TaskDef, VarDef};
}
