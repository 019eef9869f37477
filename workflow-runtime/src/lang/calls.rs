//! Calls of steps, tasks and processes, and their options.
//!
//! A mistake in an option waits inside the call until that is awaited or started.

use std::marker::PhantomData;
use std::time::Duration;

use super::definitions::Args;
use super::{Process, Stamping, Step, Task, Wait};
use crate::machine::{Asked, Call, Moment, Request, Target, TaskRequest, TaskTerms};
use crate::value::{Name, Value, ValueError};
use crate::{Failure, Timestamp};

pub(super) fn checked(what: &'static str, name: impl std::fmt::Display) -> Result<Name, ValueError> {
    Name::checked(what, &name.to_string()).map_err(ValueError::new)
}

/// A call of a `#[step]`. Awaited in a process, it gives `Result<T, Failure>`.
#[must_use = "a call does nothing until it is awaited in a process"]
pub struct StepCall<S> {
    pub(super) args: Args,
    step: PhantomData<fn() -> S>,
}

impl<S> StepCall<S> {
    #[doc(hidden)]
    pub fn new(args: Args) -> Self {
        Self { args, step: PhantomData }
    }

    /// Lets a cancel, or a lost race, go on without this step. It is told but not awaited, and what it
    /// reports goes only to the history.
    pub fn abandonable(self) -> Abandonable<Self> {
        Abandonable(self)
    }
}

#[diagnostic::do_not_recommend]
impl<S: Step> Wait for StepCall<S> {
    type Output = Result<S::Output, Failure>;

    fn target() -> Target {
        Target::Step(S::DEF)
    }

    fn request(self) -> Result<Request, ValueError> {
        Ok(Request(Asked::Step { def: S::DEF, args: self.args.0?, is_abandonable: false }))
    }

    fn output(values: &[Value]) -> Result<Self::Output, ValueError> {
        match values[0].variant()? {
            ("Ok", value) => (S::OUTPUT.decode)(&value).map(Ok),
            (_, failure) => failure.decode().map(Err),
        }
    }
}

/// A step or child that may be left running.
#[must_use = "a call does nothing until it is awaited in a process"]
pub struct Abandonable<W>(W);

#[diagnostic::do_not_recommend]
impl<W: Wait> Wait for Abandonable<W> {
    type Output = W::Output;

    fn target() -> Target {
        W::target()
    }

    fn request(self) -> Result<Request, ValueError> {
        let mut request = self.0.request()?;
        if let Asked::Step { is_abandonable, .. } | Asked::Child { is_abandonable, .. } = &mut request.0 {
            *is_abandonable = true;
        }
        Ok(request)
    }

    fn output(values: &[Value]) -> Result<W::Output, ValueError> {
        W::output(values)
    }
}

/// A call of a `#[task]`. Awaited in a process, it gives what a person supplies.
#[must_use = "a call does nothing until it is awaited in a process"]
pub struct TaskCall<T> {
    request: Result<Box<TaskRequest>, ValueError>,
    task: PhantomData<fn() -> T>,
}

impl<T: Task> TaskCall<T> {
    #[doc(hidden)]
    pub fn new(args: Args) -> Self {
        let terms = TaskTerms { role: T::DEF.role.map(Name::from), ..TaskTerms::default() };
        let request =
            args.0.map(|args| Box::new(TaskRequest { def: T::DEF, args, terms, due: None, escalations: Vec::new() }));
        Self { request, task: PhantomData }
    }

    fn with<O>(self, option: Result<O, ValueError>, set: impl FnOnce(&mut TaskRequest, O)) -> Self {
        let request =
            self.request.and_then(|mut request| option.map(|option| set(&mut request, option)).map(|()| request));
        Self { request, task: PhantomData }
    }

    /// Gives it to this role, in place of the one in `#[task]`.
    pub fn role(self, role: impl AsRef<str>) -> Self {
        self.with(checked("a role", role.as_ref()), |task, role| task.terms.role = Some(role))
    }

    /// Gives it to one person, who need not have the role.
    pub fn assign(self, person: impl AsRef<str>) -> Self {
        self.with(checked("an assignee", person.as_ref()), |task, person| task.terms.assignee = Some(person))
    }

    /// Keeps people from it, as the four-eyes rule needs. Pass an array, or the `by` of a [`Stamped`](crate::Stamped).
    /// Only an [actor](crate::Engine::acting_as) can then complete it, even if `people` is empty.
    pub fn exclude(self, people: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let people = people.into_iter().map(|person| checked("an excluded person", person.as_ref()));
        self.with(people.collect::<Result<Vec<_>, _>>(), |task, people| {
            task.terms.excluded.extend(people);
            task.terms.needs_actor = true;
        })
    }

    /// Higher ones are listed first. The default is 0.
    pub fn priority(self, priority: i32) -> Self {
        self.with(Ok(priority), |task, priority| task.terms.priority = priority)
    }

    /// From then on it is listed as overdue. It stays open.
    pub fn due_at(self, due: Timestamp) -> Self {
        self.with(Ok(Moment::At(due)), |task, due| task.due = Some(due))
    }

    /// [`due_at`](Self::due_at), counted from when it opens.
    pub fn due_in(self, time: Duration) -> Self {
        self.with(Ok(Moment::After(time)), |task, due| task.due = Some(due))
    }

    /// If it is still open this long after it opened, the same task passes to `role`, and loses its
    /// assignee. Call it again for further stages.
    pub fn escalate(self, after: Duration, role: impl AsRef<str>) -> Self {
        self.with(checked("a role", role.as_ref()), |task, role| task.escalations.push((after, role)))
    }

    /// Also gives when it was completed, and by whom. Only an [actor](crate::Engine::acting_as) can then
    /// complete it, so `by` is never `None`.
    pub fn stamped(self) -> Stamping<Self> {
        Stamping(self.with(Ok(()), |task, ()| task.terms.needs_actor = true))
    }
}

#[diagnostic::do_not_recommend]
impl<T: Task> Wait for TaskCall<T> {
    type Output = T::Output;

    fn target() -> Target {
        Target::Task(T::DEF)
    }

    fn request(self) -> Result<Request, ValueError> {
        let task = self.request?;
        match task.terms.assignee.as_ref().filter(|person| task.terms.excluded.contains(person)) {
            Some(person) => Err(ValueError::new(format_args!("`{person}` is both assigned and excluded"))),
            None => Ok(Request(Asked::Task(task))),
        }
    }

    fn output(values: &[Value]) -> Result<T::Output, ValueError> {
        (T::OUTPUT.decode)(&values[0])
    }
}

/// A call of a `#[process]`. Await it in another process, or give it to [`Engine::start`](crate::Engine::start).
#[must_use = "a call does nothing until it is awaited in a process, or started"]
pub struct ProcessCall<P> {
    args: Args,
    queue: Option<Result<Name, ValueError>>,
    process: PhantomData<fn() -> P>,
}

impl<P: Process> ProcessCall<P> {
    #[doc(hidden)]
    pub fn new(args: Args) -> Self {
        Self { args, queue: None, process: PhantomData }
    }

    /// Runs it as an instance of its own, with its own mailbox, history and undos. The code is looked up
    /// by name when it starts. It is cancelled with its parent.
    pub fn child(self) -> ChildCall<P> {
        ChildCall { call: self, id: None }
    }

    /// [`child`](Self::child), with an id that others can send events to. No instance may have it yet.
    pub fn child_id(self, id: impl std::fmt::Display) -> ChildCall<P> {
        ChildCall { call: self, id: Some(Name::unreserved("a child's id", &id.to_string()).map_err(ValueError::new)) }
    }

    /// Lets the instance begin only when all that were started before it with this key have ended.
    pub fn in_order(self, key: impl std::fmt::Display) -> Self {
        Self { queue: Some(checked("an order key", key)), ..self }
    }

    pub(crate) fn into_call(self) -> Result<Call, ValueError> {
        Ok(Call { def: P::DEF, args: self.args.0?, queue: self.queue.transpose()? })
    }
}

#[diagnostic::do_not_recommend]
impl<P: Process> Wait for ProcessCall<P> {
    type Output = P::Output;

    fn target() -> Target {
        Target::Call(P::DEF)
    }

    fn request(self) -> Result<Request, ValueError> {
        if self.queue.is_some() {
            return Err(ValueError::new("`.in_order(..)` orders instances; add `.child()`"));
        }
        Ok(Request(Asked::Call(self.into_call()?)))
    }

    fn output(values: &[Value]) -> Result<P::Output, ValueError> {
        (P::output().decode)(&values[0])
    }
}

/// A call of a `#[process]` that runs as an instance of its own.
#[must_use = "a call does nothing until it is awaited in a process"]
pub struct ChildCall<P> {
    call: ProcessCall<P>,
    id: Option<Result<Name, ValueError>>,
}

impl<P> ChildCall<P> {
    /// Lets a cancel, or a lost race, go on without this child. It is cancelled but not awaited, and its
    /// result goes only to the history.
    pub fn abandonable(self) -> Abandonable<Self> {
        Abandonable(self)
    }
}

#[diagnostic::do_not_recommend]
impl<P: Process> Wait for ChildCall<P> {
    type Output = P::Output;

    fn target() -> Target {
        Target::Child(P::DEF)
    }

    fn request(self) -> Result<Request, ValueError> {
        Ok(Request(Asked::Child { call: self.call.into_call()?, id: self.id.transpose()?, is_abandonable: false }))
    }

    fn output(values: &[Value]) -> Result<P::Output, ValueError> {
        ProcessCall::<P>::output(values)
    }
}
