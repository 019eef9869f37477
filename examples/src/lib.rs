//! Whole systems, written as a user would write them. Each has a binary in `bin/`.

pub mod batch;
pub mod claims;
pub mod disputes;
pub mod orders;
pub mod quotes;
mod story;
mod tables;

use std::path::Path;
use std::process::ExitCode;

use workflow_runtime::Builder;

/// With arguments, an example is the command line. Without, it tells its story.
pub async fn main(
    builder: fn(&Path) -> anyhow::Result<Builder>,
    story: impl Future<Output = anyhow::Result<()>>,
) -> ExitCode {
    if std::env::args_os().len() > 1 {
        return workflow_console::run_with(builder).await;
    }
    match story.await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
