//! Child threads: calls and constructs, how they end, and cancellation.

use std::collections::BTreeMap;

use super::frame::Request;
use super::program::{ProcessDef, SiteKind};
use super::thread::{Doing, Exit, Fork, ForkKind, Place, Thread, ThreadId, Trigger, Wait};
use super::turn::Turn;
use super::{End, EntryKind, Fault, Token};
use crate::limits;
use crate::value::Value;

impl Turn<'_> {
    pub fn call(&mut self, thread: ThreadId, site: u32, callee: &ProcessDef, args: &Value) -> Result<(), Fault> {
        let program = self.code.program_index[callee.name];
        let args = args.fields().map_err(|error| Fault(error.to_string()))?;
        self.fork(thread, site, ForkKind::Call);
        let child = self.spawn(thread, 0)?;
        let child = &mut self.instance.threads[child];
        child.process = Some(self.code.programs[program].name.clone());
        child.args = BTreeMap::from_iter(args);
        child.place = Place { program, depth: 0, ..child.place };
        Ok(())
    }

    pub fn enter(&mut self, thread: ThreadId, site: u32, mut requests: Vec<(u32, Request)>) -> Result<(), Fault> {
        let cancelled = self.instance.threads[thread].cancelled;
        let (kind, body) = match self.program(thread).site(site).def.kind {
            // Otherwise a loop of shields could never be cancelled.
            SiteKind::Shield { .. } if cancelled => {
                self.finish(thread, Exit::Cut);
                return Ok(());
            }
            SiteKind::Shield { body } => (ForkKind::Shield, body),
            SiteKind::CancelOn { body, .. } if cancelled => (ForkKind::CancelOn(Trigger::Withdrawn), body),
            SiteKind::CancelOn { body, trigger } => {
                let (_, request) = requests.pop().expect("a `cancel_on!` gives its trigger");
                (ForkKind::CancelOn(Trigger::Armed(self.arm(thread, trigger, request))), body)
            }
            SiteKind::Wait | SiteKind::Exit => unreachable!("only constructs are entered"),
        };
        self.fork(thread, site, kind);
        if self.fire_trigger_if_ready(thread) {
            self.close_fork(thread, Exit::Cut);
        } else {
            self.spawn(thread, body)?;
        }
        Ok(())
    }

    fn fork(&mut self, thread: ThreadId, site: u32, kind: ForkKind) {
        let site = self.program(thread).site(site).name.clone();
        self.instance.threads[thread].doing = Doing::Forked(Box::new(Fork { site, kind }));
    }

    fn fork_mut(&mut self, thread: ThreadId) -> &mut Fork {
        match &mut self.instance.threads[thread].doing {
            Doing::Forked(fork) => fork,
            _ => unreachable!("a thread with children or a trigger is forked"),
        }
    }

    fn spawn(&mut self, parent: ThreadId, segment: u32) -> Result<ThreadId, Fault> {
        let Thread { place, cancelled, .. } = self.instance.threads[parent];
        if place.level >= limits::CALL_DEPTH {
            return Err(Fault(format!(
                "calls and constructs are nested deeper than the limit of {} in `{}`",
                limits::CALL_DEPTH,
                self.program(parent).name
            )));
        }
        let place = Place { depth: place.depth + 1, level: place.level + 1, ..place };
        let child = self.instance.threads.add(Thread { parent: Some(parent), place, cancelled, ..Thread::default() });
        self.resume(child, segment, Vec::new());
        Ok(child)
    }

    pub fn is_trigger(&self, token: Token) -> bool {
        matches!(self.instance.threads[self.instance.owners[&token]].doing, Doing::Forked(_))
    }

    fn fire_trigger_if_ready(&mut self, thread: ThreadId) -> bool {
        let [arm] = self.instance.threads[thread].arms() else { return false };
        let token = arm.token;
        match &arm.wait {
            Wait::Timer { deadline } if *deadline <= self.context.now => self.fire_timer(token),
            Wait::Event { name, key } => match self.instance.mailbox.oldest(name, key.as_ref()) {
                Some((seq, _)) => self.fire_trigger(token, Some(seq)),
                None => return false,
            },
            _ => return false,
        }
        true
    }

    pub fn fire_trigger(&mut self, token: Token, event: Option<u64>) {
        let thread = self.instance.owners[&token];
        let fired = ForkKind::CancelOn(Trigger::Fired { event });
        if let ForkKind::CancelOn(Trigger::Armed(arm)) = std::mem::replace(&mut self.fork_mut(thread).kind, fired) {
            self.instance.unindex(&arm);
        }
        if let Some(seq) = event {
            self.instance.mailbox.reserve(seq);
        }
        self.cancel_children(thread);
    }

    fn withdraw_trigger(&mut self, thread: ThreadId) {
        if let [arm] = self.instance.threads[thread].arms() {
            self.withdraw(&arm.clone());
            self.fork_mut(thread).kind = ForkKind::CancelOn(Trigger::Withdrawn);
        }
    }

    /// Withdraws what the thread and those below it wait for. Each ends once its running step has.
    pub fn cancel(&mut self, thread: ThreadId) {
        if std::mem::replace(&mut self.instance.threads[thread].cancelled, true) {
            return;
        }
        match &self.instance.threads[thread].doing {
            Doing::Running => {}
            Doing::Forked(fork) if matches!(fork.kind, ForkKind::Shield) => {}
            Doing::Forked(_) => {
                self.withdraw_trigger(thread);
                self.cancel_children(thread);
            }
            Doing::Waiting(arms) => {
                let (awaited, withdrawn): (Vec<_>, Vec<_>) =
                    arms.iter().cloned().partition(|arm| self.must_answer(arm.token));
                for arm in &withdrawn {
                    self.withdraw(arm);
                }
                if awaited.is_empty() {
                    self.finish(thread, Exit::Cut);
                } else {
                    self.effects.told.extend(awaited.iter().map(|arm| arm.token));
                    self.instance.threads[thread].doing = Doing::Waiting(awaited);
                }
            }
        }
    }

    fn cancel_children(&mut self, thread: ThreadId) {
        for child in self.instance.threads.children(thread).collect::<Vec<_>>() {
            self.cancel(child);
        }
    }

    pub fn finish(&mut self, thread: ThreadId, exit: Exit) {
        match self.instance.threads[thread].parent {
            Some(parent) => {
                self.instance.threads.remove(thread);
                self.close_fork(parent, exit);
            }
            None => self.end(thread, exit),
        }
    }

    /// Lets a thread go on now that its child has ended.
    fn close_fork(&mut self, thread: ThreadId, exit: Exit) {
        self.withdraw_trigger(thread);
        let program = self.program(thread);
        let Fork { site, kind } = self.fork_mut(thread).clone();
        let def = program.site_named(&site).def;
        if let ForkKind::CancelOn(Trigger::Fired { event }) = &kind {
            if let Exit::Cut = exit {
                self.note(self.record(EntryKind::ScopeCancelled).about(&site, None));
                let value = event.map_or_else(Value::unit, |seq| self.take_event(seq));
                return self.resume(thread, def.segment, vec![value.in_variant("Err")]);
            }
            self.note(self.record(EntryKind::CancelTooLate).about(&site, None));
            if let Some(seq) = *event {
                self.instance.mailbox.release(seq);
                self.offer(seq);
            }
        }
        match (exit, kind) {
            (Exit::Done(value), ForkKind::CancelOn(_)) => {
                self.resume(thread, def.segment, vec![value.in_variant("Ok")]);
            }
            (Exit::Done(value), _) | (Exit::Return { value, .. }, ForkKind::Call) => {
                self.resume(thread, def.segment, vec![value]);
            }
            (Exit::Jump { site, value }, _) if program.site_named(&site).def.depth == def.depth => {
                self.resume(thread, program.site_named(&site).def.segment, vec![value]);
            }
            (exit, _) => self.finish(thread, exit),
        }
    }

    fn end(&mut self, root: ThreadId, exit: Exit) {
        let Exit::Return { value, is_err } = exit else {
            self.note(self.record(EntryKind::Cancelled));
            self.effects.end = Some(End::Cancelled);
            return;
        };
        if self.instance.threads[root].cancelled {
            self.note(self.record(EntryKind::CancelTooLate));
        }
        let kind = if is_err { EntryKind::Failed } else { EntryKind::Completed };
        self.note(self.record(kind).with(value.clone()));
        self.effects.end = Some(End::Returned { value, is_err });
    }
}
