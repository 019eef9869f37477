//! The commands and their options.

use std::path::PathBuf;

use clap::{Parser, Subcommand};
use workflow_runtime::Status;

/// Runs this program's processes, and talks to their instances.
#[derive(Parser)]
#[command(
    after_help = "Exit codes: 0 done, 1 failed, 2 bad input, 3 not found, 4 conflicts with what has already happened."
)]
pub struct Args {
    /// The database [default: this program's name with `.db`]
    #[arg(long, global = true, env = "WORKFLOW_DB", hide_env_values = true, value_name = "PATH")]
    db: Option<PathBuf>,

    /// Print JSON instead of tables
    #[arg(long, global = true)]
    pub json: bool,

    /// Who the history says did this
    #[arg(long = "as", global = true, env = "USER", value_name = "NAME")]
    pub actor: Option<String>,

    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run instances until interrupted
    Run,
    /// Start an instance; repeating this with the same input changes nothing
    Start {
        process: String,
        id: String,
        /// The argument itself if the process has one, and otherwise an object of them by name
        #[command(flatten)]
        input: Input,
        /// Wait for a worker to finish it, and print its result
        #[arg(long)]
        wait: bool,
    },
    /// Send an event to an instance
    Send {
        id: String,
        event: String,
        #[command(flatten)]
        input: Input,
        /// Makes it safe to repeat this command
        #[arg(long, value_name = "ID")]
        dedup_id: Option<String>,
    },
    /// List instances, newest first
    List {
        /// Only those of this process
        #[arg(long)]
        process: Option<String>,
        /// Only those with this status
        #[arg(long, value_parser = status)]
        status: Option<Status>,
        /// Only those that come after this instance in the list
        #[arg(long, value_name = "ID")]
        after: Option<String>,
        #[arg(long, default_value_t = 100)]
        limit: u32,
    },
    /// Show an instance and its history
    Show { id: String },
    /// List open tasks, oldest first
    Tasks {
        /// Only those for this role
        #[arg(long)]
        role: Option<String>,
        /// Only those of this instance
        #[arg(long, value_name = "ID")]
        instance: Option<String>,
        #[arg(long, default_value_t = 100)]
        limit: u32,
    },
    /// Supply the result of a task
    Complete {
        /// As `tasks` lists it
        task: String,
        #[command(flatten)]
        input: Input,
    },
    /// Ask an instance to stop; a running step is awaited
    Cancel { id: String },
    /// End an instance at once, running none of its code
    Terminate { id: String },
    /// Let a held instance try again
    Resume { id: String },
}

#[derive(clap::Args)]
pub struct Input {
    /// The value as JSON; a single word needs no quotes
    #[arg(value_name = "JSON", allow_negative_numbers = true)]
    pub text: Option<String>,

    /// Read the JSON from a file, or from standard input if PATH is `-`
    #[arg(long, short, value_name = "PATH", conflicts_with = "text")]
    pub file: Option<PathBuf>,
}

fn status(text: &str) -> Result<Status, String> {
    let found = Status::ALL.into_iter().find(|status| status.to_string().eq_ignore_ascii_case(text));
    found.ok_or_else(|| format!("use one of {}", Status::ALL.map(|status| status.to_string()).join(", ")))
}

impl Args {
    pub fn database(&self) -> PathBuf {
        let program = || PathBuf::from(std::env::args_os().next().unwrap_or_default());
        self.db
            .clone()
            .unwrap_or_else(|| PathBuf::from(program().file_stem().unwrap_or_default()).with_added_extension("db"))
    }
}
