//! What process code does within a turn that leaves no mark on the state. Only exploration listens.

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::Asked;

/// What the code can tell apart, and so a fingerprint has to.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Senses {
    /// It read the clock, named an instant, or set a timer of no length, which can tie with an event that has come
    /// already.
    pub clock: bool,
    /// It raced events, so it matters which of two types came first.
    pub event_order: bool,
}

#[derive(Default)]
pub(crate) struct Observed {
    pub senses: Senses,
    /// The waits that it asked for, also those that were over at once, by process and site.
    pub waits: BTreeSet<(&'static str, u32)>,
}

thread_local! {
    static OBSERVED: RefCell<Option<Observed>> = const { RefCell::new(None) };
}

/// Adds what `turn` does to `observed`. It must not unwind.
pub(crate) fn observe<T>(observed: &mut Observed, turn: impl FnOnce() -> T) -> T {
    let outer = OBSERVED.replace(Some(std::mem::take(observed)));
    let result = turn();
    *observed = OBSERVED.replace(outer).unwrap_or_default();
    result
}

fn note(change: impl FnOnce(&mut Observed)) {
    OBSERVED.with_borrow_mut(|observed| observed.as_mut().map(change));
}

pub(crate) fn note_clock() {
    note(|observed| observed.senses.clock = true);
}

/// `rivals` are the earlier arms of its race.
pub(super) fn note_wait(process: &'static str, site: u32, asked: &Asked, rivals: &[(u32, Asked)]) {
    note(|observed| {
        let is_event = |asked: &Asked| matches!(asked, Asked::Event { .. });
        observed.senses.event_order |= is_event(asked) && rivals.iter().any(|(_, rival)| is_event(rival));
        observed.waits.insert((process, site));
    });
}
