//! What becomes of a step's attempts: retries, back-off, giving up and cancellation.
//!
//! An attempt of a plain step is launched with the turn's commit. One of an external step, or of a step
//! with caps, is first *offered*: it queues in the store, and the instance waits for its lease.

use std::time::Duration;

use super::program::StepPolicy;
use super::thread::{StepPhase, StepRole, StepRun, Wait};
use super::turn::Turn;
use super::{Command, EntryKind, Incident, Instance, Launch, Order, StepOutcome, Token};
use crate::Failure;
use crate::time::{Time, minutes, seconds};
use crate::value::{Name, Value};

const FIRST_BACK_OFF: Duration = seconds(1);
const LONGEST_BACK_OFF: Duration = minutes(5);
const FAILURES_FOR_AN_INCIDENT: u32 = 3;

impl StepRun {
    pub fn incident(&self) -> Option<Incident> {
        let error = self.last_error.as_deref().unwrap_or("it has not had its turn");
        let (name, has_ended) = (&self.name, matches!(self.phase, StepPhase::RetryAt(_)));
        let failures = self.attempt - u32::from(!has_ended);
        let (problem, held) = match self.phase {
            StepPhase::Stalled(_) => ("is not retried past its `hold_after`".to_owned(), true),
            StepPhase::Failed(_) => ("has failed for good".to_owned(), true),
            _ if failures >= FAILURES_FOR_AN_INCIDENT => (format!("has failed {failures} times"), false),
            _ => return None,
        };
        let reason = match &self.role {
            StepRole::Undo(cause) => format!("the undo `{name}` {problem}: {error}; it runs because {cause}"),
            _ => format!("step `{name}` {problem}: {error}"),
        };
        Some(Incident { reason, held })
    }

    fn is_undo(&self) -> bool {
        matches!(self.role, StepRole::Undo(_))
    }

    fn is_between_attempts(&self) -> bool {
        matches!(self.phase, StepPhase::RetryAt(_) | StepPhase::Stalled(_) | StepPhase::Failed(_))
    }
}

impl Instance {
    /// The step, and whether it is cancelled. An undo never is.
    fn step(&self, token: Token) -> Option<(&StepRun, bool)> {
        let (thread, arm) = self.arm(token)?;
        match &arm.wait {
            Wait::Step(step) => Some((step, self.threads[thread].cancelled && !step.is_undo())),
            _ => None,
        }
    }

    pub(super) fn launch(&self, token: Token) -> Option<Launch> {
        let (step, cancelled) = self.step(token).filter(|(step, _)| step.phase == StepPhase::Running)?;
        Some(Launch { token, name: step.name.clone(), args: step.args.clone(), attempt: step.attempt, cancelled })
    }

    fn change_step(&mut self, token: Token, change: impl FnOnce(&mut StepRun)) {
        self.change_wait(token, |wait| {
            if let Wait::Step(step) = wait {
                change(step);
            }
        });
    }

    /// Doubles with each failure. Up to a quarter is added, so that steps which failed together do
    /// not come back together.
    fn back_off(&self, token: Token, failures: u32) -> Duration {
        let base = FIRST_BACK_OFF.saturating_mul(2_u32.saturating_pow(failures - 1));
        let seed = self.uid ^ (u128::from(token) << 32 | u128::from(failures));
        let [share, ..] = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835).to_be_bytes();
        (base + base / 1_024 * share.into()).min(LONGEST_BACK_OFF)
    }
}

impl Turn<'_> {
    fn policy(&self, step: &str) -> StepPolicy {
        self.code.steps.get(step).map_or(StepPolicy::DEFAULT, |step| step.policy)
    }

    fn first_phase(&self, step: &str) -> StepPhase {
        if self.policy(step).is_queued() { StepPhase::Offered } else { StepPhase::Running }
    }

    pub fn issue_step(&mut self, token: Token, name: Name, args: Value, role: StepRole) -> StepRun {
        let kind = if matches!(role, StepRole::Undo(_)) { EntryKind::UndoRequested } else { EntryKind::StepRequested };
        self.note(self.record(kind).about(&name, Some(token)).with(args.clone()));
        self.unstarted.insert(token, None);
        let (since, phase) = (self.context.now, self.first_phase(&name));
        StepRun {
            name,
            args,
            since,
            attempt: 1,
            phase,
            last_error: None,
            unanswered: false,
            in_doubt: false,
            role,
            is_ordered: false,
        }
    }

    /// Launches or offers an attempt that has lasted to the end of its turn.
    pub fn start_attempt(&mut self, token: Token) {
        self.effects.launches.extend(self.instance.launch(token));
        if let Some((step, cancelled)) = self.instance.step(token).filter(|(step, _)| step.phase == StepPhase::Offered)
        {
            let policy = self.policy(&step.name);
            // A local attempt has its own timeout, which begins a little after its lease does.
            let lease = if policy.is_external { policy.timeout } else { policy.timeout.saturating_mul(2) };
            let (name, attempt, args) = (step.name.clone(), step.attempt, step.args.clone());
            self.effects.commands.push(Command::OfferWork { token, name, attempt, args, lease, cancelled });
        }
    }

    pub fn leased(&mut self, token: Token, attempt: u32, until: Time) {
        let Some((step, _)) = self.instance.step(token) else { return };
        if step.attempt != attempt || !matches!(step.phase, StepPhase::Offered | StepPhase::Leased(_)) {
            return;
        }
        let (policy, now) = (self.policy(&step.name), self.context.now);
        let phase = if policy.is_external {
            StepPhase::Leased(until)
        } else if attempt > 1
            && !step.is_ordered
            && policy.hold_after.is_some_and(|window| now >= step.since.after(window))
        {
            self.end_work(token, &step.name.clone());
            StepPhase::Stalled(now)
        } else {
            self.unstarted.insert(token, None);
            // After a long pause, others may have been given its room under the caps.
            if now.after(policy.timeout) <= until { StepPhase::Running } else { StepPhase::Offered }
        };
        self.instance.change_step(token, |step| step.phase = phase);
    }

    /// Frees the attempt's room under the caps.
    pub fn end_work(&mut self, token: Token, step: &str) {
        self.effects.commands.extend(self.policy(step).is_queued().then_some(Command::EndWork { token }));
    }

    pub fn step_done(&mut self, token: Token, name: &str, attempt: u32, outcome: &StepOutcome) {
        let Some((step, cancelled)) = self.instance.step(token) else { return self.end_work(token, name) };
        let (failure, unanswered) = match outcome {
            // A success counts whichever attempt reports it.
            StepOutcome::Succeeded(value) => return self.finish_step(token, name, value.in_variant("Ok")),
            _ if step.attempt != attempt || step.is_between_attempts() => return,
            StepOutcome::Failed(failure) => (failure.clone(), false),
            StepOutcome::Unknown(reason) => (Failure::retryable(reason), true),
        };
        let in_doubt = step.in_doubt || unanswered;
        let is_final = failure.is_permanent() || self.policy(name).attempts.is_some_and(|attempts| attempt >= attempts);
        // A crash says nothing about the step, so the first retry after one does not wait.
        let is_first_crash = !step.unanswered && *outcome == StepOutcome::interrupted();
        let phase = match (is_final && !cancelled, step.is_undo()) {
            (true, false) => return self.fail_step(token, name, failure, in_doubt),
            (true, true) => StepPhase::Failed(self.context.now),
            (false, _) => StepPhase::RetryAt(self.context.now.after(self.instance.back_off(token, attempt))),
        };
        self.instance.change_step(token, |step| {
            (step.phase, step.last_error) = (phase, Some(failure.message().to_owned()));
            (step.unanswered, step.in_doubt) = (unanswered, in_doubt);
        });
        if cancelled && !unanswered {
            return self.cut(self.instance.owners[&token]);
        }
        self.end_work(token, name);
        if is_first_crash && !matches!(phase, StepPhase::Failed(_)) {
            self.retry_step(token);
        }
    }

    fn finish_step(&mut self, token: Token, name: &str, result: Value) {
        self.end_work(token, name);
        self.finish_wait(token, vec![result]);
    }

    fn fail_step(&mut self, token: Token, name: &str, failure: Failure, in_doubt: bool) {
        let failure = Value::unchecked(&failure.of_step(name, in_doubt)).expect("its text is clipped");
        self.finish_step(token, name, failure.in_variant("Err"));
    }

    /// The time for a retry has come, or a lease has run out.
    pub fn step_deadline(&mut self, token: Token) {
        let Some((step, _)) = self.instance.step(token) else { return };
        if let StepPhase::Leased(_) = step.phase {
            let (name, attempt, reason) = (step.name.clone(), step.attempt, "its lease ran out");
            self.note(self.record(EntryKind::StepUnanswered).about(&name, Some(token)).with(Value::text(reason)));
            self.step_done(token, &name, attempt, &StepOutcome::Unknown(reason.to_owned()));
        } else {
            self.retry_step(token);
        }
    }

    fn retry_step(&mut self, token: Token) {
        let Some((step, _)) = self.instance.step(token) else { return };
        match self.policy(&step.name).hold_after {
            Some(window) if self.context.now >= step.since.after(window) => {
                self.instance.change_step(token, |step| step.phase = StepPhase::Stalled(self.context.now));
            }
            _ => self.begin_attempt(token, false),
        }
    }

    fn begin_attempt(&mut self, token: Token, is_ordered: bool) {
        let Some((step, _)) = self.instance.step(token) else { return };
        let phase = self.first_phase(&step.name);
        self.instance.change_step(token, |step| {
            (step.attempt, step.phase) = (step.attempt.saturating_add(1), phase);
            step.is_ordered = is_ordered;
        });
        self.unstarted.insert(token, None);
    }

    /// Carries out what an operator has decided for a step or a child.
    pub fn obey(&mut self, token: Token, order: &Order, at: Time) {
        let Some((_, arm)) = self.instance.arm(token) else { return };
        let arm = arm.clone();
        match (&arm.wait, order) {
            (Wait::Step(step), Order::Retry) => match step.phase {
                StepPhase::RetryAt(_) => self.retry_step(token),
                // One who acted before it was held cannot have looked into why.
                StepPhase::Stalled(since) | StepPhase::Failed(since) if since <= at => self.begin_attempt(token, true),
                _ => {}
            },
            (Wait::Step(step), Order::Supply(value)) => {
                self.tell_step(token, step);
                self.finish_step(token, &step.name, value.in_variant("Ok"));
            }
            (Wait::Step(step), Order::Fail(reason)) if !step.is_undo() => {
                self.tell_step(token, step);
                self.fail_step(token, &step.name, Failure::permanent(reason), step.in_doubt || self.is_under_way(step));
            }
            (Wait::Child(_), Order::Retry) => self.retry_child(token),
            (Wait::Child(child), Order::Supply(value)) if !child.is_alive() => {
                self.finish_wait(token, vec![value.clone()]);
            }
            _ => {}
        }
    }

    /// Whether an attempt may be running. Of an external step's offer, only the store can tell.
    pub fn is_under_way(&self, step: &StepRun) -> bool {
        match step.phase {
            StepPhase::Running | StepPhase::Leased(_) => true,
            StepPhase::Offered => self.policy(&step.name).is_external,
            StepPhase::RetryAt(_) | StepPhase::Stalled(_) | StepPhase::Failed(_) => false,
        }
    }

    pub fn tell_step(&mut self, token: Token, step: &StepRun) {
        match step.phase {
            _ if step.is_undo() => {}
            StepPhase::Running => self.effects.told.push(token),
            _ if self.is_under_way(step) => {
                let recall = !step.unanswered || step.role == StepRole::Abandonable;
                self.effects.commands.push(Command::TellWork { token, recall });
            }
            _ => {}
        }
    }
}

impl StepOutcome {
    /// The outcome of an attempt that the state calls running and no worker knows of.
    pub fn interrupted() -> Self {
        Self::Unknown("the worker stopped during this attempt".to_owned())
    }
}
