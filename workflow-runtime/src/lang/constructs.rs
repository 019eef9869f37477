//! The constructs. `#[process]` compiles them itself; these macros hold their documentation and
//! refuse every other use.

#[doc(hidden)]
#[macro_export]
macro_rules! __outside_a_process {
    ($name:literal) => {
        ::core::compile_error!(concat!(
            "`",
            $name,
            "!` works only in the body of a process: put `#[process]` on this function"
        ))
    };
}

/// Waits for the first of several waits, and runs only its arm.
///
/// An event that loses stays in the mailbox; a timer or task that loses is withdrawn. A tie goes to
/// the arm that is written first.
///
/// ```
/// # use workflow_runtime::prelude::*;
/// # #[derive(Clone, Serialize, Deserialize, Event)] struct Reply(bool);
/// #[process]
/// async fn ask() -> bool {
///     race! {
///         Reply(answer) = event::<Reply>() => answer,
///         () = sleep(days(30)) => false,
///     }
/// }
/// ```
#[macro_export]
macro_rules! race {
    (@compiled) => {};
    ($($arms:tt)*) => {
        $crate::__outside_a_process!("race")
    };
}

/// Runs a body until it ends or an event or timer cuts it short.
///
/// Gives `Ok` with the body's value, or `Err` with the trigger's. A running step is told and awaited
/// first; if it succeeds, the body runs on up to its next wait.
///
/// ```
/// # use workflow_runtime::prelude::*;
/// # #[derive(Clone, Serialize, Deserialize, Event)] struct Withdraw;
/// # #[task] async fn approve() -> bool;
/// #[process]
/// async fn application() -> bool {
///     cancel_on!(event::<Withdraw>(), { approve().await }).unwrap_or(false)
/// }
/// ```
#[macro_export]
macro_rules! cancel_on {
    (@compiled) => {};
    ($($arguments:tt)*) => {
        $crate::__outside_a_process!("cancel_on")
    };
}

/// Puts off cancellation from outside until the body ends. A cancel that came earlier skips it.
///
/// ```
/// # use workflow_runtime::prelude::*;
/// # #[step] async fn debit() -> anyhow::Result<()> { Ok(()) }
/// # #[step] async fn credit() -> anyhow::Result<()> { Ok(()) }
/// #[process]
/// async fn transfer() -> Result<(), Failure> {
///     shield!({
///         debit().await?;
///         credit().await
///     })
/// }
/// ```
#[macro_export]
macro_rules! shield {
    (@compiled) => {};
    ($($body:tt)*) => {
        $crate::__outside_a_process!("shield")
    };
}
