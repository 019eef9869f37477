//! Running steps on the user's tokio runtime.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use tokio::task::AbortHandle;

use super::{Message, Worker};
use crate::StepContext;
use crate::failure::panic_message;
use crate::lang::{CancelSignal, Injector};
use crate::machine::{Accepted, Fault, Input, Launch, StepEnd, StepOutcome, Token};
use crate::store::Key;
use crate::time::Time;
use crate::value::Name;

pub(super) struct Attempt {
    pub step: Name,
    number: u32,
    started_at: Time,
    timeout: Duration,
    cancel: Arc<CancelSignal>,
    task: AbortHandle,
}

pub(crate) struct Ended {
    key: Key,
    token: Token,
    name: Name,
    attempt: u32,
    /// `Err` says why there is no answer.
    end: Result<StepEnd, String>,
}

async fn catching_panics<T>(future: impl Future<Output = T>) -> Result<T, String> {
    let mut future = std::pin::pin!(future);
    poll_fn(|cx| match catch_unwind(AssertUnwindSafe(|| future.as_mut().poll(cx))) {
        Ok(polled) => polled.map(Ok),
        Err(payload) => Poll::Ready(Err(panic_message(&*payload))),
    })
    .await
}

impl Worker {
    pub(super) fn launch(&mut self, key: Key, launch: Launch) {
        let Launch { token, name, args, attempt, cancelled } = launch;
        let Some(active) = self.active.get_mut(&key) else { return };
        let Some(owned) = &mut active.owned else { return };
        let Some(step) = self.engine.shared.code.steps.get(&*name) else {
            return owned.fail(Fault(format!("the worker has no step `{name}`")));
        };
        let cancel = Arc::<CancelSignal>::default();
        if cancelled {
            cancel.set();
        }
        let context =
            StepContext { instance: owned.id.clone(), uid: owned.uid, token, attempt, cancel: cancel.clone() };
        let (engine, def, step_name) = (self.engine.clone(), step.def, name.clone());
        let task = self.runtime.spawn(async move {
            let end = catching_panics(async {
                match engine.shared.mocks.get(&def.type_id) {
                    Some(mock) => mock(&args),
                    None => (def.run)(Injector { engine: engine.clone(), context }, args).await,
                }
            });
            let end = end.await;
            drop(engine.shared.worker.send(Message::AttemptEnded(Ended { key, token, name: step_name, attempt, end })));
        });
        let (started_at, timeout) = (self.engine.shared.clock.now(), step.policy.timeout);
        let attempt = Attempt { step: name, number: attempt, started_at, timeout, cancel, task: task.abort_handle() };
        active.attempts.insert(token, attempt);
    }

    pub(super) fn attempt_ended(&mut self, ended: Ended) {
        let Ended { key, token, name, attempt, end } = ended;
        let running = self.active.get(&key).and_then(|active| active.attempts.get(&token));
        let is_current = running.is_some_and(|running| running.number == attempt);
        // Code that blocks cannot be cut off at its timeout. If it then succeeds, its effect has happened.
        if !is_current && !matches!(end, Ok(Ok(Ok(_)))) {
            return;
        }
        let active = self.active.entry(key).or_default();
        if is_current {
            active.attempts.remove(&token);
        }
        self.ready.push_back(key);
        let outcome = match end {
            Ok(Ok(Ok(value))) => StepOutcome::Succeeded(value),
            Ok(Ok(Err(failure))) => {
                tracing::warn!(step = &*name, attempt, error = failure.message(), "step failed");
                StepOutcome::Failed(failure)
            }
            Err(reason) => {
                tracing::warn!(step = &*name, attempt, error = reason, "step did not answer");
                StepOutcome::Unknown(reason)
            }
            // Trying again cannot help until the code changes.
            Ok(Err(error)) => {
                let reason = format!("the arguments or result of step `{name}` cannot be stored: {error}");
                active.fault = Some(Fault(reason.clone()));
                StepOutcome::Unknown(reason)
            }
        };
        let input = Input::StepDone { token, name, attempt, outcome };
        active.outcomes.push(Accepted { seq: None, at: self.engine.shared.clock.now(), actor: None, input });
    }

    pub(super) fn tell(&self, key: Key, tokens: &[Token]) {
        let Some(active) = self.active.get(&key) else { return };
        tokens.iter().filter_map(|token| active.attempts.get(token)).for_each(|attempt| attempt.cancel.set());
    }

    pub(super) fn tell_attempts(&self, key: Key) {
        self.active.get(&key).into_iter().flat_map(|active| active.attempts.values()).for_each(|it| it.cancel.set());
    }

    pub(super) fn time_out_attempts(&mut self) {
        let now = self.engine.shared.clock.now();
        let mut late = Vec::new();
        for (&key, active) in &self.active {
            for (&token, attempt) in &active.attempts {
                if now >= attempt.started_at.after(attempt.timeout) {
                    attempt.task.abort();
                    let end = Err(format!("timed out after {:?}", attempt.timeout));
                    late.push(Ended { key, token, name: attempt.step.clone(), attempt: attempt.number, end });
                }
            }
        }
        for ended in late {
            self.attempt_ended(ended);
        }
    }

    /// The next worker finds these steps interrupted.
    pub(super) fn abort_attempts(&mut self) {
        for active in self.active.values_mut() {
            for attempt in std::mem::take(&mut active.attempts).into_values() {
                attempt.task.abort();
            }
        }
    }
}
