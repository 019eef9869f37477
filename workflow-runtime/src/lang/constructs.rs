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

/// Runs branches side by side, and gives all their values.
///
/// Branches interleave only at waits, so they may share `mut` variables. Leaving early, with `?`, `return`
/// or a labelled `break`, first cancels the others.
///
/// In the `for` form the values come in the order of the items, and `limit` is optional. `continue` leaves
/// an item's value out; `break` cancels the other items and gives the values so far.
///
/// ```
/// # use workflow_runtime::prelude::*;
/// # #[step] async fn quote(agent: &str) -> anyhow::Result<u32> { Ok(agent.len() as u32) }
/// # #[task] async fn approve() -> bool;
/// #[process]
/// async fn compare(agents: Vec<String>) -> Result<(bool, Vec<u32>), Failure> {
///     Ok(parallel!({ approve().await }, {
///         parallel!(limit = 8, for agent in &agents { quote(agent).await? })
///     }))
/// }
/// ```
#[macro_export]
macro_rules! parallel {
    (@compiled) => {};
    ($($branches:tt)*) => {
        $crate::__outside_a_process!("parallel")
    };
}

/// Gives the value of a main branch, with a side branch running beside it until it ends.
///
/// ```
/// # use workflow_runtime::prelude::*;
/// # #[step] async fn remind() -> anyhow::Result<()> { Ok(()) }
/// # #[task] async fn approve() -> bool;
/// #[process]
/// async fn approval() -> Result<bool, Failure> {
///     Ok(meanwhile!({ approve().await }, {
///         loop {
///             sleep(days(2)).await;
///             remind().await?;
///         }
///     }))
/// }
/// ```
#[macro_export]
macro_rules! meanwhile {
    (@compiled) => {};
    ($($branches:tt)*) => {
        $crate::__outside_a_process!("meanwhile")
    };
}

/// Waits until another branch makes a condition true. It is checked whenever one of them has changed a
/// variable and waits or ends.
///
/// ```
/// # use workflow_runtime::prelude::*;
/// # #[task] async fn vote(member: u32) -> bool;
/// #[process]
/// async fn quorum() {
///     let mut votes = 0;
///     meanwhile!({ until!(votes >= 3) }, {
///         parallel!(for member in 0..5 { votes += u32::from(vote(member).await) });
///     });
/// }
/// ```
#[macro_export]
macro_rules! until {
    (@compiled) => {};
    ($($condition:tt)*) => {
        $crate::__outside_a_process!("until")
    };
}
