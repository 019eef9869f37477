//! One turn: apply inputs and timers in order, and run threads until all of them wait.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use super::frame::{Frame, Request, Resumed, Stop, interrupted};
use super::program::{Code, Program};
use super::thread::{Doing, Exit, ROOT, ThreadId, Wait};
use super::{Accepted, Command, Effects, EntryKind, Fault, Input, Instance, Record, Token};
use crate::ProcessContext;
use crate::time::Time;
use crate::value::Value;

/// How many waits may be ready at once before a turn lets other instances have theirs.
const READY_WAITS_PER_TURN: u32 = 10_000;

pub(super) struct Turn<'a> {
    pub code: &'a Code,
    pub instance: &'a mut Instance,
    pub context: &'a ProcessContext,
    interrupt: &'a AtomicBool,
    pub effects: Effects,
    /// A stack, so that entering or leaving a construct never lets a sibling run in between.
    agenda: Vec<Work>,
    /// Steps and tasks that begin with this turn's commit, unless they are withdrawn before it.
    pub unstarted: BTreeMap<Token, Option<Command>>,
    ready_waits: u32,
}

enum Work {
    Run {
        thread: ThreadId,
        segment: u32,
        values: Vec<Value>,
    },
    /// Give this event to the wait that was armed first.
    Offer(u64),
}

impl Instance {
    /// Applies `inputs`, in order, and the timers that are due by `horizon`: the time up to which
    /// the caller has seen every input.
    pub fn turn(
        &mut self,
        code: &Code,
        context: &ProcessContext,
        inputs: &[Accepted],
        horizon: Time,
        interrupt: &AtomicBool,
    ) -> Result<Effects, Fault> {
        let mut turn = Turn {
            code,
            instance: self,
            context,
            interrupt,
            effects: Effects::default(),
            agenda: Vec::new(),
            unstarted: BTreeMap::new(),
            ready_waits: 0,
        };
        turn.take_up_work()?;
        for accepted in inputs {
            turn.fire_timers(accepted.at, Some(&accepted.input))?;
            turn.apply(accepted)?;
        }
        turn.fire_timers(horizon, None)?;
        Ok(turn.into_effects())
    }
}

impl<'a> Turn<'a> {
    fn take_up_work(&mut self) -> Result<(), Fault> {
        if self.instance.threads.is_new() {
            self.resume(ROOT, 0, Vec::new());
        }
        for thread in std::mem::take(&mut self.instance.threads.yielded) {
            // An input may have moved it on in the meantime.
            if self.instance.threads.get(thread).is_some_and(|it| matches!(it.doing, Doing::Waiting(_))) {
                self.finish_ready_wait(thread);
            }
        }
        self.settle()
    }

    fn apply(&mut self, accepted: &Accepted) -> Result<(), Fault> {
        self.effects.history.push(accepted.into());
        match (&accepted.input, accepted.seq) {
            (Input::Event { .. }, Some(seq)) => {
                self.instance.mailbox.add(accepted.clone());
                self.offer(seq);
            }
            (_, seq) => self.effects.consumed.extend(seq),
        }
        if self.effects.end.is_some() {
            return Ok(());
        }
        match &accepted.input {
            Input::Event { .. } => {}
            Input::Cancel => self.cancel(ROOT),
            Input::Resume => self.retry_stalled_steps(),
            Input::TaskDone { token, value, .. } => self.finish_wait(*token, value.clone()),
            Input::StepDone { token, attempt, outcome, .. } => self.step_done(*token, *attempt, outcome),
        }
        self.settle()
    }

    /// Fires the timers due by `until`, except one that ties with `next` and stands after it in a race.
    fn fire_timers(&mut self, until: Time, next: Option<&Input>) -> Result<(), Fault> {
        let mut newest = Token::MAX;
        while let Some(&(deadline, token)) = self.instance.timers.first() {
            let loses_tie = deadline == until && next.is_some_and(|input| self.has_earlier_arm(token, input));
            if deadline > until || loses_tie || token > newest {
                break;
            }
            self.fire_timer(token);
            self.settle()?;
            // A loop that keeps setting timers in the past would never let the turn end.
            if !self.spend_ready_wait() {
                newest = newest.min(self.instance.threads.last_token());
            }
        }
        Ok(())
    }

    fn has_earlier_arm(&self, timer: Token, input: &Input) -> bool {
        let arms = self.instance.threads[self.instance.owners[&timer]].arms();
        arms.iter().take_while(|arm| arm.token != timer).any(|arm| match (&arm.wait, input) {
            (Wait::Event { name, key }, Input::Event { name: sent, key: sent_key, .. }) => {
                name == sent && (key.is_none() || key == sent_key)
            }
            (_, Input::TaskDone { token, .. } | Input::StepDone { token, .. }) => arm.token == *token,
            _ => false,
        })
    }

    fn settle(&mut self) -> Result<(), Fault> {
        while let Some(work) = self.agenda.pop() {
            if self.interrupt.load(Ordering::Relaxed) {
                return Err(interrupted());
            }
            match work {
                Work::Run { thread, segment, values } => self.run(thread, segment, values)?,
                Work::Offer(seq) => self.hand_out(seq),
            }
        }
        Ok(())
    }

    fn run(&mut self, thread: ThreadId, segment: u32, values: Vec<Value>) -> Result<(), Fault> {
        let program = self.program(thread);
        let resumed = Resumed { program, threads: &mut self.instance.threads, thread, segment, values };
        match Frame::run(resumed, self.context, self.interrupt)? {
            Stop::Wait(requests) => match &requests[..] {
                [(site, Request::Call { def, args })] => self.call(thread, *site, def, args)?,
                _ if self.instance.threads[thread].cancelled => self.finish(thread, Exit::Cut),
                _ => self.wait(thread, requests),
            },
            Stop::Enter(site, requests) => self.enter(thread, site, requests)?,
            Stop::Exit(exit) => self.finish(thread, exit),
        }
        Ok(())
    }

    fn into_effects(mut self) -> Effects {
        for (token, command) in std::mem::take(&mut self.unstarted) {
            self.effects.launches.extend(self.instance.launch(token));
            self.effects.commands.extend(command);
        }
        self.effects
    }

    pub fn resume(&mut self, thread: ThreadId, segment: u32, values: Vec<Value>) {
        self.instance.threads[thread].doing = Doing::Running;
        self.agenda.push(Work::Run { thread, segment, values });
    }

    pub fn offer(&mut self, seq: u64) {
        self.agenda.push(Work::Offer(seq));
    }

    /// Returns whether the turn's budget still allows a wait that is ready at once.
    pub fn spend_ready_wait(&mut self) -> bool {
        self.ready_waits += 1;
        self.ready_waits <= READY_WAITS_PER_TURN
    }

    pub fn program(&self, thread: ThreadId) -> &'a Program {
        &self.code.programs[self.instance.threads[thread].place.program]
    }

    pub fn record(&self, kind: EntryKind) -> Record {
        Record::new(self.context.now, kind)
    }

    pub fn note(&mut self, record: Record) {
        self.effects.history.push(record);
    }
}
