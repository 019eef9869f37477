//! Three nights, a change of time and a redeploy.

use anyhow::Context;
use workflow_runtime::jiff::tz::TimeZone;
use workflow_runtime::{Actor, Timing, hours};

use super::{Job, Office, Resolved, ZONE, add_job, builder, case_file};
use crate::story::Stage;

pub async fn story() -> anyhow::Result<()> {
    let mut stage = Stage::new(builder).await?;
    let office = Office::beside(&stage.database);
    stage.start("resolved", case_file()).await?.send(Resolved).await?;
    stage.start("forgotten", case_file()).await?;
    stage.idle().await?;

    let midnight =
        stage.schedule("nightly").info().await?.and_then(|it| it.next).context("the schedule is not running")?;
    stage.advance(midnight.duration_since(stage.now()).unsigned_abs() + hours(1)).await?;
    println!(
        "At midnight the jobs ran. The resolved case is now {:?}.",
        office.status("resolved")?.unwrap_or_default()
    );

    let later = Timing::daily("03:00", ZONE)?;
    if let Err(refusal) = stage.acting_as("clerk").schedule("nightly").retime(later.clone()).await {
        println!("At 01:00 a clerk tries to move them to 03:00: {refusal}.");
    }
    stage.acting_as(Actor::new("administrator").role(Actor::ADMINISTRATOR)).schedule("nightly").retime(later).await?;
    println!("An administrator does so, and adds a mail to the auditors.");
    stage.start("more mail", add_job(Job::SendMail { to: "auditors".into() })).await?;

    stage.restart().await?;
    stage.advance(hours(54)).await?;
    let zone = TimeZone::get(ZONE)?;
    let runs = office.mail_to("managers")?.into_iter().zip(1..);
    let runs: Vec<_> = runs
        .map(|(run, day)| format!("{} on day {day}", run.to_zoned_datetime(zone.clone()).strftime("%H:%M")))
        .collect();
    println!("The job ran at: {}", runs.join(", "));
    println!(
        "The auditors got {} mails, and {}.",
        office.mail_to("auditors")?.len(),
        stage.any_instance("forgotten").info().await?
    );
    Ok(stage.shutdown().await?)
}
