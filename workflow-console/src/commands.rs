//! Carrying out a command.

use std::io::Write;
use std::path::Path;

use serde::Serialize;
use workflow_runtime::{Builder, Details, Engine, Entry, InstanceFilter, InstanceHandle, Status, TaskFilter};

use crate::args::{Args, Command};
use crate::problem::Problem;
use crate::{json, text};

type Result<T = ()> = std::result::Result<T, Problem>;

pub async fn carry_out(args: Args, builder: impl FnOnce(&Path) -> Result<Builder>) -> Result {
    let database = args.database();
    // A mistyped path must not look like an empty database.
    let may_create = matches!(args.command, Command::Run | Command::Start { .. });
    if !may_create && !database.to_string_lossy().contains("://") && !database.try_exists()? {
        return Err(Problem::NoDatabase(database));
    }
    let builder = builder(&database)?;
    if let Command::Run = args.command {
        return work(builder, &database).await;
    }
    let engine = builder.connect(&database).await?;
    let engine = args.actor.filter(|actor| !actor.is_empty()).map_or(engine.clone(), |actor| engine.acting_as(actor));
    let done = Client { engine: &engine, as_json: args.json }.carry_out(args.command).await;
    engine.shutdown().await?;
    done
}

async fn work(builder: Builder, database: &Path) -> Result {
    // The program may have set up its own logging.
    drop(tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).try_init());
    let interrupted = interruption()?;
    let engine = builder.open(database).await?;
    let names: Vec<_> = engine.processes().into_iter().map(|process| process.name).collect();
    eprintln!("Running {} on {}. Stop with Ctrl-C.", names.join(", "), database.display());
    interrupted.await;
    eprintln!("Letting running steps finish. Ctrl-C again cuts them off.");
    tokio::select! {
        stopped = engine.shutdown() => Ok(stopped?),
        () = interruption()? => Ok(()),
    }
}

#[cfg(unix)]
fn interruption() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn interruption() -> Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}

struct Client<'a> {
    engine: &'a Engine,
    as_json: bool,
}

#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    details: Details,
    history: Vec<Entry>,
}

impl Client<'_> {
    async fn carry_out(&self, command: Command) -> Result {
        let engine = self.engine;
        match command {
            Command::Run => Ok(()),
            Command::Start { process, id, input, wait } => {
                let instance = engine.start_by_name(&id, &process, &json::read(&input)?).await?;
                if wait { self.print_result(&instance).await } else { self.confirm("started", &id) }
            }
            Command::Send { id, event, input, dedup_id } => {
                let sending = engine.any_instance(&id).send_by_name(&event, json::read(&input)?);
                with(sending, dedup_id, workflow_runtime::Sending::dedup_id).await?;
                self.confirm("sent to", &id)
            }
            Command::List { process, status, after, limit } => {
                let mut filter = with(InstanceFilter::default().limit(limit), process, InstanceFilter::process);
                if let Some(id) = after {
                    filter = filter.after(&engine.any_instance(id).info().await?);
                }
                let instances = engine.instances(with(filter, status, InstanceFilter::status)).await?;
                note_if_cut_off(instances.len(), limit);
                self.print(&instances, || text::instances(&instances))
            }
            Command::Show { id } => {
                let instance = engine.any_instance(id);
                let shown = Shown { details: instance.details().await?, history: instance.history().await? };
                self.print(&shown, || {
                    format!("{}\n{}", text::details(&shown.details), text::history_table(&shown.history))
                })
            }
            Command::Tasks { role, instance, limit } => {
                if let Some(id) = &instance {
                    engine.any_instance(id).info().await?;
                }
                let filter = with(TaskFilter::default().limit(limit), role, TaskFilter::role);
                let tasks = engine.tasks(with(filter, instance, TaskFilter::instance)).await?;
                note_if_cut_off(tasks.len(), limit);
                self.print(&tasks, || text::tasks(&tasks))
            }
            Command::Complete { task, input } => {
                engine.complete_by_id(task.parse()?, &json::read(&input)?).await?;
                self.confirm("completed", &task)
            }
            Command::Cancel { id } => {
                engine.any_instance(&id).cancel().await?;
                self.confirm("asked to cancel", &id)
            }
            Command::Terminate { id } => {
                engine.any_instance(&id).terminate().await?;
                self.confirm("terminated", &id)
            }
            Command::Resume { id } => {
                engine.any_instance(&id).resume().await?;
                self.confirm("asked to resume", &id)
            }
        }
    }

    async fn print_result(&self, instance: &InstanceHandle) -> Result {
        let result = instance.result().await?;
        self.print(&result, || format!("{result}\n"))?;
        match instance.info().await?.status {
            Status::Failed => Err(Problem::InstanceFailed(instance.id().to_owned())),
            _ => Ok(()),
        }
    }

    fn confirm(&self, done: &str, id: &str) -> Result {
        self.print(&serde_json::json!({ "id": id }), || format!("{done} {}\n", text::printable(id)))
    }

    fn print(&self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result {
        let output = if self.as_json {
            serde_json::to_string_pretty(value).map_err(std::io::Error::from)? + "\n"
        } else {
            text()
        };
        Ok(std::io::stdout().write_all(output.as_bytes())?)
    }
}

/// Sets an option if it was given.
fn with<T, O>(target: T, option: Option<O>, set: impl FnOnce(T, O) -> T) -> T {
    match option {
        Some(option) => set(target, option),
        None => target,
    }
}

fn note_if_cut_off(listed: usize, limit: u32) {
    if listed == limit as usize {
        eprintln!("Showing the first {limit}; there may be more. Raise `--limit` to see them.");
    }
}
