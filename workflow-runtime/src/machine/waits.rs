//! Arming, finishing and withdrawing waits.

use super::frame::Request;
use super::thread::{Arm, Doing, StepPhase, StepRun, ThreadId, Wait};
use super::turn::Turn;
use super::{Command, EntryKind, Instance, Token};
use crate::time::Time;
use crate::value::Value;

impl Instance {
    pub(super) fn index(&mut self, thread: ThreadId, arm: &Arm) {
        self.owners.insert(arm.token, thread);
        self.timers.extend(arm.wait.deadline().map(|deadline| (deadline, arm.token)));
        match &arm.wait {
            Wait::Event { name, key } => self.mailbox.listen(name, key.as_ref(), arm.token),
            Wait::Step(step) => {
                if step.phase == StepPhase::Running {
                    self.running.insert(arm.token);
                }
                self.incidents.extend(step.incident().map(|incident| (arm.token, incident)));
            }
            Wait::Task { .. } | Wait::Timer { .. } => {}
        }
    }

    pub(super) fn unindex(&mut self, arm: &Arm) {
        self.owners.remove(&arm.token);
        self.running.remove(&arm.token);
        self.incidents.remove(&arm.token);
        if let Some(deadline) = arm.wait.deadline() {
            self.timers.remove(&(deadline, arm.token));
        }
        if let Wait::Event { name, key } = &arm.wait {
            self.mailbox.stop_listening(name, key.as_ref(), arm.token);
        }
    }

    /// `None` for a stale token.
    pub(super) fn arm(&self, token: Token) -> Option<(ThreadId, &Arm)> {
        let thread = *self.owners.get(&token)?;
        Some((thread, self.threads[thread].arms().iter().find(|arm| arm.token == token)?))
    }
}

impl Wait {
    pub fn deadline(&self) -> Option<Time> {
        match self {
            Self::Timer { deadline } => Some(*deadline),
            Self::Step(step) => match step.phase {
                StepPhase::RetryAt(deadline) => Some(deadline),
                StepPhase::Running | StepPhase::Stalled => None,
            },
            Self::Task { .. } | Self::Event { .. } => None,
        }
    }
}

impl Turn<'_> {
    pub fn wait(&mut self, thread: ThreadId, requests: Vec<(u32, Request)>) {
        let arms = requests.into_iter().map(|(site, request)| self.arm(thread, site, request)).collect();
        self.instance.threads[thread].doing = Doing::Waiting(arms);
        self.finish_ready_wait(thread);
    }

    pub fn arm(&mut self, thread: ThreadId, site: u32, request: Request) -> Arm {
        let site = self.program(thread).site(site).name.clone();
        let token = self.instance.threads.next_token();
        let now = self.context.now;
        let wait = match request {
            Request::Step { def, args } => {
                let step = StepRun::new(def.name.into(), args, now);
                self.note(self.record(EntryKind::StepRequested).about(&step.name, Some(token)).with(step.args.clone()));
                self.unstarted.insert(token, None);
                Wait::Step(Box::new(step))
            }
            Request::Task { def, args } => {
                let name: crate::value::Name = def.name.into();
                self.note(self.record(EntryKind::TaskOpened).about(&name, Some(token)).with(args.clone()));
                let open = Command::OpenTask { token, name: name.clone(), role: def.role.map(Into::into), args };
                self.unstarted.insert(token, Some(open));
                Wait::Task { name }
            }
            Request::Event { name, key } => Wait::Event { name: name.into(), key },
            Request::Sleep(duration) => Wait::Timer { deadline: now.after(duration) },
            Request::SleepUntil(at) => Wait::Timer { deadline: at.into() },
            Request::Call { .. } => unreachable!("types keep a process call out of races and triggers"),
        };
        if let Wait::Timer { deadline } = wait {
            let content = Value::text(&deadline.timestamp().to_string());
            self.note(self.record(EntryKind::TimerSet).about(&site, Some(token)).with(content));
        }
        let arm = Arm { site, token, wait };
        self.instance.index(thread, &arm);
        arm
    }

    /// Finishes a wait whose event is already in the mailbox. A timer is left to the turn, which
    /// sorts it among the inputs still to come.
    pub fn finish_ready_wait(&mut self, thread: ThreadId) {
        if let Some((token, event)) = self.winner(thread) {
            if self.spend_ready_wait() {
                self.finish_winner(token, event);
            } else {
                self.instance.threads.yielded.push(thread);
            }
        }
    }

    /// The arm with the oldest event, unless a timer was due before that event was accepted.
    fn winner(&self, thread: ThreadId) -> Option<(Token, Option<u64>)> {
        let arms = self.instance.threads[thread].arms();
        let events = arms.iter().filter_map(|arm| match &arm.wait {
            Wait::Event { name, key } => Some((self.instance.mailbox.oldest(name, key.as_ref())?, arm.token)),
            _ => None,
        });
        let ((seq, accepted_at), token) = events.min()?;
        let timers = arms.iter().filter_map(|arm| match arm.wait {
            Wait::Timer { deadline } => Some((deadline, arm.token)),
            _ => None,
        });
        Some(match timers.min() {
            Some(timer) if timer < (accepted_at, token) => (timer.1, None),
            _ => (token, Some(seq)),
        })
    }

    fn finish_winner(&mut self, token: Token, event: Option<u64>) {
        match event {
            None => self.fire_timer(token),
            Some(seq) if self.is_trigger(token) => self.fire_trigger(token, Some(seq)),
            Some(seq) => {
                let payload = self.take_event(seq);
                self.finish_wait(token, payload);
            }
        }
    }

    pub fn hand_out(&mut self, seq: u64) {
        let listener = self.instance.mailbox.first_listener(seq);
        if let Some((token, event)) = listener.and_then(|token| self.winner(self.instance.owners[&token])) {
            if event != Some(seq) {
                self.offer(seq);
            }
            self.finish_winner(token, event);
        }
    }

    pub fn take_event(&mut self, seq: u64) -> Value {
        let letter = self.instance.mailbox.take(seq).expect("an event is taken once");
        self.effects.consumed.push(seq);
        self.note(self.record(EntryKind::EventTaken).about(&letter.name, None));
        letter.payload
    }

    pub fn fire_timer(&mut self, token: Token) {
        let Some((_, arm)) = self.instance.arm(token) else { return };
        if let Wait::Step(_) = arm.wait {
            return self.retry_step(token);
        }
        self.note(self.record(EntryKind::TimerFired).about(&arm.site, Some(token)));
        if self.is_trigger(token) {
            self.fire_trigger(token, None);
        } else {
            self.finish_wait(token, Value::unit());
        }
    }

    /// Resumes the thread that waits for `token`, and withdraws the arms that lost.
    pub fn finish_wait(&mut self, token: Token, value: Value) {
        let Some((thread, arm)) = self.instance.arm(token) else { return };
        let segment = self.program(thread).site_named(&arm.site).def.segment;
        for arm in self.take_arms(thread) {
            if arm.token == token {
                self.instance.unindex(&arm);
            } else {
                self.withdraw(&arm);
            }
        }
        self.resume(thread, segment, vec![value]);
    }

    pub fn take_arms(&mut self, thread: ThreadId) -> Vec<Arm> {
        match std::mem::take(&mut self.instance.threads[thread].doing) {
            Doing::Waiting(arms) => arms,
            _ => unreachable!("only a waiting thread has arms to take"),
        }
    }

    pub fn withdraw(&mut self, arm: &Arm) {
        self.instance.unindex(arm);
        let has_started = self.unstarted.remove(&arm.token).is_none();
        let name = match &arm.wait {
            Wait::Event { .. } => return,
            Wait::Timer { .. } => &arm.site,
            Wait::Step(step) => &step.name,
            Wait::Task { name } => {
                self.effects.commands.extend(has_started.then_some(Command::WithdrawTask { token: arm.token }));
                name
            }
        };
        self.note(self.record(EntryKind::Withdrawn).about(name, Some(arm.token)));
    }
}
