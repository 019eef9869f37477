//! What becomes of a step's attempts: retries, back-off, giving up and cancellation.

use std::time::Duration;

use super::program::StepPolicy;
use super::thread::{Exit, StepPhase, StepRun, Wait};
use super::turn::Turn;
use super::{Incident, Instance, Launch, StepOutcome, Token};
use crate::Failure;
use crate::time::{Time, minutes, seconds};
use crate::value::{Name, Value};

const FIRST_BACK_OFF: Duration = seconds(1);
const LONGEST_BACK_OFF: Duration = minutes(5);
const FAILURES_FOR_AN_INCIDENT: u32 = 3;

impl StepRun {
    pub fn new(name: Name, args: Value, since: Time) -> Self {
        let phase = StepPhase::Running;
        Self { name, args, since, attempt: 1, phase, last_error: None, unanswered: false, in_doubt: false }
    }

    pub fn incident(&self) -> Option<Incident> {
        let (name, error) = (&self.name, self.last_error.as_ref()?);
        let failures = self.attempt - u32::from(self.phase == StepPhase::Running);
        if self.phase == StepPhase::Stalled {
            let reason = format!("step `{name}` is not retried past its `hold_after`: {error}");
            return Some(Incident { reason, held: true });
        }
        (failures >= FAILURES_FOR_AN_INCIDENT)
            .then(|| Incident { reason: format!("step `{name}` has failed {failures} times: {error}"), held: false })
    }
}

impl Instance {
    fn step(&self, token: Token) -> Option<(&StepRun, bool)> {
        let (thread, arm) = self.arm(token)?;
        match &arm.wait {
            Wait::Step(step) => Some((step, self.threads[thread].cancelled)),
            _ => None,
        }
    }

    pub(super) fn launch(&self, token: Token) -> Option<Launch> {
        let (step, cancelled) = self.step(token).filter(|(step, _)| step.phase == StepPhase::Running)?;
        Some(Launch { token, name: step.name.clone(), args: step.args.clone(), attempt: step.attempt, cancelled })
    }

    fn change_step(&mut self, token: Token, change: impl FnOnce(&mut StepRun)) {
        let Some((thread, arm)) = self.arm(token) else { return };
        let mut arm = arm.clone();
        self.unindex(&arm);
        if let Wait::Step(step) = &mut arm.wait {
            change(step);
        }
        self.index(thread, &arm);
        if let Some(slot) = self.threads[thread].arms_mut().iter_mut().find(|it| it.token == token) {
            *slot = arm;
        }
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
    fn policy(&self, step: &StepRun) -> StepPolicy {
        self.code.steps.get(&*step.name).map_or(StepPolicy::DEFAULT, |step| step.policy)
    }

    pub fn step_done(&mut self, token: Token, attempt: u32, outcome: &StepOutcome) {
        let Some((step, cancelled)) = self.instance.step(token) else { return };
        let (failure, unanswered) = match outcome {
            // A success counts whichever attempt reports it.
            StepOutcome::Succeeded(value) => return self.finish_wait(token, value.in_variant("Ok")),
            _ if step.attempt != attempt || step.phase != StepPhase::Running => return,
            StepOutcome::Failed(_) if cancelled => return self.cut_wait(token),
            StepOutcome::Failed(failure) => (failure.clone(), false),
            StepOutcome::Unknown(reason) => (Failure::retryable(reason), true),
        };
        let in_doubt = step.in_doubt || unanswered;
        let is_used_up = self.policy(step).attempts.is_some_and(|attempts| attempt >= attempts);
        if !cancelled && (failure.is_permanent() || is_used_up) {
            let failure = Value::unchecked(&failure.of_step(&step.name, in_doubt));
            return self.finish_wait(token, failure.expect("its text is clipped").in_variant("Err"));
        }
        // A crash says nothing about the step, so the first retry after one does not wait.
        let is_first_crash = !step.unanswered && *outcome == StepOutcome::interrupted();
        let retry_at = self.context.now.after(self.instance.back_off(token, attempt));
        self.instance.change_step(token, |step| {
            step.phase = StepPhase::RetryAt(retry_at);
            step.last_error = Some(failure.message().to_owned());
            (step.unanswered, step.in_doubt) = (unanswered, in_doubt);
        });
        if is_first_crash {
            self.retry_step(token);
        }
    }

    pub fn retry_step(&mut self, token: Token) {
        let Some((step, _)) = self.instance.step(token) else { return };
        match self.policy(step).hold_after {
            Some(window) if self.context.now >= step.since.after(window) => {
                self.instance.change_step(token, |step| step.phase = StepPhase::Stalled);
            }
            _ => self.begin_attempt(token),
        }
    }

    /// An operator has looked into them, so each gets one more attempt.
    pub fn retry_stalled_steps(&mut self) {
        let stalled = self.instance.incidents.iter().filter(|(_, incident)| incident.held);
        for token in stalled.map(|(&token, _)| token).collect::<Vec<_>>() {
            self.begin_attempt(token);
        }
    }

    fn begin_attempt(&mut self, token: Token) {
        self.instance.change_step(token, |step| {
            step.attempt = step.attempt.saturating_add(1);
            step.phase = StepPhase::Running;
        });
        self.unstarted.insert(token, None);
    }

    /// Whether a cancel has to wait for this step, because it may be having its effect.
    pub fn must_answer(&self, token: Token) -> bool {
        let is_under_way = self.instance.running.contains(&token) && !self.unstarted.contains_key(&token);
        is_under_way || self.instance.step(token).is_some_and(|(step, _)| step.unanswered)
    }

    fn cut_wait(&mut self, token: Token) {
        let thread = self.instance.owners[&token];
        for arm in self.take_arms(thread) {
            self.withdraw(&arm);
        }
        self.finish(thread, Exit::Cut);
    }
}

impl StepOutcome {
    /// The outcome of an attempt that the state calls running and no worker knows of.
    pub fn interrupted() -> Self {
        Self::Unknown("the worker stopped during this attempt".to_owned())
    }
}
