//! What a process can `.await`.

use std::any::TypeId;
use std::marker::PhantomData;
use std::time::Duration;

use super::definitions::Args;
use super::sites::Site;
use super::{Event, Process, Step, Task};
use crate::machine::{EventDef, Request, Target};
use crate::value::{Value, ValueError};
use crate::{Failure, Timestamp};

#[diagnostic::on_unimplemented(
    message = "a process cannot wait for this",
    label = "this would be lost in a restart",
    note = "move it into a `#[step]` function; for a pause, use `sleep` from `workflow_runtime::prelude`"
)]
pub trait Wait: Sized + 'static {
    type Output: 'static;
    fn target() -> Target;
    fn request(self) -> Result<Request, ValueError>;
    fn output(values: &[Value]) -> Result<Self::Output, ValueError>;
}

#[diagnostic::on_unimplemented(
    message = "this cannot be an arm of `race!`",
    label = "only events, timers and tasks can lose a race without having an effect",
    note = "a losing payment still pays: to limit the time of a step or a process, put it in `cancel_on!(sleep(..), {{ .. }})`"
)]
pub trait RaceArm: Sized + 'static {
    type Gives;
    fn site(index: u32) -> Site<Self, Self::Gives>;
}

#[diagnostic::on_unimplemented(
    message = "this cannot be the trigger of `cancel_on!`",
    label = "write `event::<T>()`, `sleep(..)` or `sleep_until(..)` here"
)]
pub trait Trigger: Sized + 'static {
    type Gives;
    fn site(index: u32) -> Site<Self, Self::Gives>;
}

macro_rules! allowed_as {
    ($role:ident: $([$($generics:tt)*] $wait:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> $role for $wait {
            type Gives = <Self as Wait>::Output;

            fn site(index: u32) -> Site<Self, Self::Gives> {
                Site::awaited(index)
            }
        }
    )*};
}

allowed_as!(RaceArm: [E: Event] EventWait<E>, [] Sleep, [T: Task] TaskCall<T>);
allowed_as!(Trigger: [E: Event] EventWait<E>, [] Sleep);

macro_rules! nameable {
    ($([$($generics:tt)*] $wait:ty),*) => {$(
        impl<$($generics)*> $wait {
            /// Gives this wait a name of its own in stored instances, in place of the name of what it
            /// waits for. Write it in the body of the process, with a string literal.
            pub fn named(self, _name: &'static str) -> Self {
                self
            }
        }

        )*};
}

nameable!([S] StepCall<S>, [T] TaskCall<T>, [P] ProcessCall<P>, [E] EventWait<E>, [] Sleep);

macro_rules! calls {
    ($($(#[$doc:meta])* $call:ident;)*) => {$(
        $(#[$doc])*
        #[must_use = "a call does nothing until it is awaited in a process"]
        pub struct $call<T> {
            pub(crate) args: Args,
            callee: PhantomData<fn() -> T>,
        }

        impl<T> $call<T> {
            #[doc(hidden)]
            pub fn new(args: Args) -> Self {
                Self { args, callee: PhantomData }
            }
        }
    )*};
}

calls! {
    /// A call of a `#[step]`. Awaited in a process, it gives `Result<T, Failure>`.
    StepCall;
    /// A call of a `#[task]`. Awaited in a process, it gives what a person supplies.
    TaskCall;
    /// A call of a `#[process]`. Await it in another process, or give it to [`Engine::start`](crate::Engine::start).
    ProcessCall;
}

#[diagnostic::do_not_recommend]
impl<S: Step> Wait for StepCall<S> {
    type Output = Result<S::Output, Failure>;

    fn target() -> Target {
        Target::Step(S::DEF)
    }

    fn request(self) -> Result<Request, ValueError> {
        Ok(Request::Step { def: S::DEF, args: self.args.0? })
    }

    fn output(values: &[Value]) -> Result<Self::Output, ValueError> {
        match values[0].variant()? {
            ("Ok", value) => (S::OUTPUT.decode)(&value).map(Ok),
            (_, failure) => failure.decode().map(Err),
        }
    }
}

#[diagnostic::do_not_recommend]
impl<T: Task> Wait for TaskCall<T> {
    type Output = T::Output;

    fn target() -> Target {
        Target::Task(T::DEF)
    }

    fn request(self) -> Result<Request, ValueError> {
        Ok(Request::Task { def: T::DEF, args: self.args.0? })
    }

    fn output(values: &[Value]) -> Result<T::Output, ValueError> {
        (T::OUTPUT.decode)(&values[0])
    }
}

#[diagnostic::do_not_recommend]
impl<P: Process> Wait for ProcessCall<P> {
    type Output = P::Output;

    fn target() -> Target {
        Target::Call(P::DEF)
    }

    fn request(self) -> Result<Request, ValueError> {
        Ok(Request::Call { def: P::DEF, args: self.args.0? })
    }

    fn output(values: &[Value]) -> Result<P::Output, ValueError> {
        (P::output().decode)(&values[0])
    }
}

/// A wait for an event, made by [`event`].
#[must_use = "a wait does nothing until it is awaited in a process"]
pub struct EventWait<E>(PhantomData<fn() -> E>);

/// Waits for the oldest [`Event`] of this type in the instance's mailbox, and takes it.
pub fn event<E>() -> EventWait<E> {
    EventWait(PhantomData)
}

impl<E: Event> Wait for EventWait<E> {
    type Output = E;

    fn target() -> Target {
        Target::Event(EventDef { name: E::NAME, type_id: TypeId::of::<E>(), conform: E::CODEC.conform })
    }

    fn request(self) -> Result<Request, ValueError> {
        Ok(Request::Event { name: E::NAME, key: None })
    }

    fn output(values: &[Value]) -> Result<E, ValueError> {
        (E::CODEC.decode)(&values[0])
    }
}

/// A stored timer, made by [`sleep`] or [`sleep_until`].
#[must_use = "a wait does nothing until it is awaited in a process"]
pub struct Sleep(Request);

/// Waits for `duration`. The deadline is stored, so a restart does not move it.
pub fn sleep(duration: Duration) -> Sleep {
    Sleep(Request::Sleep(duration))
}

/// Waits until `deadline`, or not at all if it has passed.
pub fn sleep_until(deadline: Timestamp) -> Sleep {
    Sleep(Request::SleepUntil(deadline))
}

#[diagnostic::do_not_recommend]
impl Wait for Sleep {
    type Output = ();

    fn target() -> Target {
        Target::Timer
    }

    fn request(self) -> Result<Request, ValueError> {
        Ok(self.0)
    }

    fn output(_: &[Value]) -> Result<(), ValueError> {
        Ok(())
    }
}
