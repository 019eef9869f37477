//! Undos: which scope has them, and running them. This is also where an instance ends.

use super::thread::{
    AfterUndos, Arm, Doing, Exit, ForkKind, ROOT, Scope, StepRole, Thread, ThreadId, Undo, Undoing, Wait,
};
use super::turn::Turn;
use super::{End, EntryKind, Instance, Token};
use crate::failure::clipped;
use crate::value::{Name, Value};

impl Instance {
    pub(super) fn index_undo(&mut self, id: ThreadId, undo: &Undo) {
        self.undos.insert(undo.token, id);
        self.scoped_undos.insert((undo.scope, undo.token));
    }

    /// `None` if it has run or been forgotten.
    pub(super) fn take_undo(&mut self, token: Token) -> Option<Undo> {
        let Doing::Undo(undo) = self.threads.remove(self.undos.remove(&token)?).doing else { return None };
        self.scoped_undos.remove(&(undo.scope, token));
        Some(*undo)
    }

    fn add_undo(&mut self, undo: &Undo) {
        let id = self.threads.add(Thread { doing: Doing::Undo(Box::new(undo.clone())), ..Thread::default() });
        self.index_undo(id, undo);
    }

    fn take_newest_undo(&mut self, scope: Scope) -> Option<Undo> {
        let &(_, token) = self.scoped_undos.range((scope, 0)..=(scope, Token::MAX)).next_back()?;
        self.take_undo(token)
    }

    /// The innermost `cancel_on!` around the thread.
    fn scope_of(&self, thread: ThreadId) -> Scope {
        let mut above = std::iter::successors(self.threads[thread].parent, |&it| self.threads[it].parent);
        above.find(|&it| self.threads[it].fork().is_some_and(|fork| matches!(fork.kind, ForkKind::CancelOn(_))))
    }
}

impl Turn<'_> {
    pub fn register_undo(&mut self, thread: ThreadId, token: Token, name: Name, args: Value) {
        self.note(self.record(EntryKind::UndoRegistered).about(&name, Some(token)));
        self.instance.add_undo(&Undo { scope: self.instance.scope_of(thread), token, name, args });
    }

    pub fn forget_undo(&mut self, token: Token) {
        if let Some(undo) = self.instance.take_undo(token) {
            self.note(self.record(EntryKind::Withdrawn).about(&undo.name, Some(token)));
        }
    }

    pub fn hand_undos_outward(&mut self, thread: ThreadId) {
        while let Some(undo) = self.instance.take_newest_undo(Some(thread)) {
            self.instance.add_undo(&Undo { scope: self.instance.scope_of(thread), ..undo });
        }
    }

    /// It keeps the token that it was registered with, and so one idempotency key however it comes to run.
    pub fn arm_undo(&mut self, thread: ThreadId, site: Name, undo: Undo, cause: String) -> Arm {
        let step = self.issue_step(undo.token, undo.name, undo.args, StepRole::Undo(clipped(cause)));
        let arm = Arm { site, token: undo.token, wait: Wait::Step(Box::new(step)) };
        self.instance.index(thread, &arm);
        arm
    }

    /// Runs the newest undo of the scope that the thread is leaving, or goes on if there is none.
    pub fn undo_next(&mut self, thread: ThreadId, then: AfterUndos) {
        let scope = matches!(then, AfterUndos::Resume { .. }).then_some(thread);
        let Some(undo) = self.instance.take_newest_undo(scope) else {
            return match then {
                AfterUndos::Resume { site, values } => {
                    self.resume(thread, self.program(thread).site_named(&site).def.segment, values);
                }
                AfterUndos::End(exit) => self.report_end(exit),
            };
        };
        let cause = match &then {
            AfterUndos::Resume { site, .. } => format!("`{site}` was cancelled"),
            AfterUndos::End(Exit::Return { value, .. }) => format!("the process returned {value}"),
            AfterUndos::End(_) => "the instance was cancelled".to_owned(),
        };
        let arm = self.arm_undo(thread, format!("undo {}", undo.name).into(), undo, cause);
        self.instance.threads[thread].doing = Doing::Undoing(Box::new(Undoing { arm, then }));
    }

    pub fn end(&mut self, exit: Exit) {
        match exit {
            Exit::Return { is_err: false, .. } => self.report_end(exit),
            _ => self.undo_next(ROOT, AfterUndos::End(exit)),
        }
    }

    fn report_end(&mut self, exit: Exit) {
        self.instance.threads[ROOT].doing = Doing::Running;
        let Exit::Return { value, is_err } = exit else {
            self.note(self.record(EntryKind::Cancelled));
            self.effects.end = Some(End::Cancelled);
            return;
        };
        if self.instance.threads[ROOT].cancelled {
            self.note(self.record(EntryKind::CancelTooLate));
        }
        let kind = if is_err { EntryKind::Failed } else { EntryKind::Completed };
        self.note(self.record(kind).with(value.clone()));
        self.effects.end = Some(End::Returned { value, is_err });
    }
}
