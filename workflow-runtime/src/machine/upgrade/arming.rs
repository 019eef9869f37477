//! What an upgrade leaves for the instance's first turn under the new code.

use crate::machine::request::Asked;
use crate::machine::thread::{Arm, Doing, Exit, ForkKind, ThreadId, Trigger, Wait};
use crate::machine::turn::Turn;
use crate::machine::{Command, EntryKind, Fault};

#[derive(Default)]
pub(in crate::machine) struct Unfinished {
    pub(super) withdrawn: Vec<Arm>,
    /// Threads, and the sites that each is to arm.
    pub(super) triggers: Vec<(ThreadId, u32)>,
    pub(super) waits: Vec<(ThreadId, Vec<u32>)>,
}

impl Turn<'_> {
    pub(in crate::machine) fn finish_upgrade(&mut self, unfinished: Unfinished) -> Result<(), Fault> {
        self.note(self.record(EntryKind::Upgraded));
        for arm in &unfinished.withdrawn {
            self.withdraw(arm);
            // Of a step that is gone, nothing says whether it was queued.
            if matches!(&arm.wait, Wait::Step(step) if !self.code.steps.contains_key(&*step.name)) {
                self.effects.commands.push(Command::EndWork { token: arm.token, answered: None });
            }
        }
        let mut waiting = Vec::new();
        for (thread, site) in unfinished.triggers {
            for (site, asked) in self.ask(thread, site)? {
                let arm = self.arm(thread, site, asked)?;
                if let Wait::Event { name, key, .. } = &arm.wait {
                    waiting.extend(self.instance.mailbox.oldest(name, key.as_ref()).map(|(seq, _)| seq));
                }
                self.fork_mut(thread).kind = ForkKind::CancelOn(Trigger::Armed(arm));
            }
        }
        for (thread, sites) in unfinished.waits {
            let mut requests = Vec::new();
            for site in sites {
                requests.extend(self.ask(thread, site)?);
            }
            self.add_waits(thread, requests)?;
        }
        for seq in waiting {
            self.offer(seq);
        }
        Ok(())
    }

    fn add_waits(&mut self, thread: ThreadId, requests: Vec<(u32, Asked)>) -> Result<(), Fault> {
        let mut arms = self.take_arms(thread);
        match (&requests[..], arms.is_empty(), self.instance.threads[thread].cancelled) {
            ([], true, _) => return Err(Fault("every arm of a `race!` is disabled".to_owned())),
            ([(site, Asked::Call(call))], ..) => return self.call(thread, *site, call.def, &call.args),
            (_, true, true) => self.finish(thread, Exit::Cut),
            (_, true, false) => return self.wait(thread, requests),
            (_, false, is_cancelled) => {
                for (site, asked) in requests.into_iter().filter(|_| !is_cancelled) {
                    arms.push(self.arm(thread, site, asked)?);
                }
                let program = self.program(thread);
                arms.sort_by_key(|arm| program.site_index[&arm.site]);
                self.instance.threads[thread].doing = Doing::Waiting(arms);
                self.instance.threads.yielded.push(thread);
            }
        }
        Ok(())
    }
}
