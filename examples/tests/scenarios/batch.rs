use workflow_examples::batch::{Job, Office, Resolved, ZONE, add_job, builder, case_file};
use workflow_runtime::testing::TestEngine;
use workflow_runtime::{Status, Timing, days, hours};

use crate::Rig;

#[tokio::test]
async fn the_jobs_close_cases_terminate_stale_ones_and_mail_and_the_list_can_grow() {
    let rig = Rig::new(builder).await;
    let office = Office::beside(&rig.database);
    rig.start("done", case_file()).await.unwrap().send(Resolved).await.unwrap();
    let stale = rig.start("stale", case_file()).await.unwrap();
    rig.restarted().await.advance(days(2)).await.unwrap();
    assert_eq!(
        (office.status("done").unwrap().unwrap(), stale.info().await.unwrap().status),
        ("closed".into(), Status::Running)
    );

    let fresh = rig.start("fresh", case_file()).await.unwrap();
    for to in ["auditors", "board"] {
        rig.start(to, add_job(Job::SendMail { to: to.into() })).await.unwrap();
    }
    rig.restarted().await.advance(days(1)).await.unwrap();
    assert_eq!(
        (stale.info().await.unwrap().status, fresh.info().await.unwrap().status),
        (Status::Terminated, Status::Running)
    );
    assert_eq!(["managers", "auditors", "board"].map(|to| office.mail_to(to).unwrap().len()), [3, 1, 1]);
}

#[tokio::test]
async fn moving_it_later_after_its_run_does_not_run_that_day_twice_and_outlasts_a_redeploy() {
    let rig = Rig::new(builder).await;
    // From 13:00 to 01:00 in Berlin.
    rig.advance(hours(12)).await.unwrap();
    rig.restarted().await.schedule("nightly").retime(Timing::daily("03:00", ZONE).unwrap()).await.unwrap();
    rig.shutdown().await.unwrap();
    let redeployed = TestEngine::open(builder(&rig.database).unwrap(), &rig.database, rig.now()).await.unwrap();
    redeployed.advance(days(2)).await.unwrap();
    let runs: Vec<_> =
        Office::beside(&rig.database).mail_to("managers").unwrap().iter().map(ToString::to_string).collect();
    assert_eq!(runs, ["2030-01-01T23:00:00Z", "2030-01-03T02:00:00Z"]);
    assert_eq!(redeployed.schedules().await.unwrap().len(), 1);
}
