//! Four claims and a restart.

use workflow_runtime::{Value, days};

use super::{
    Claim, Insurer, Report, Ruling, Update, assess, builder, claim, countersign, damage_report, medical_report,
    review_invalid, review_over_limit,
};
use crate::story::Stage;

const CASES: [(&str, &str, u32, bool, &str); 4] = [
    ("C-1", "N-100", 240_000, false, "rear-ended at a junction"),
    ("C-2", "S-100", 1_800_000, true, "rolled over on ice"),
    ("C-3", "N-999", 90_000, false, "hail damage"),
    ("C-4", "N-200", 60_000, false, "broken mirror"),
];

pub async fn story() -> anyhow::Result<()> {
    let mut stage = Stage::new(builder).await?;
    for (id, policy, cents, injuries, description) in CASES {
        println!("{id}: {description}; {cents} cents are claimed on {policy}");
        stage
            .start(id, claim(Claim { policy: policy.into(), cents, injuries, description: description.into() }))
            .await?;
    }

    println!();
    stage.answer::<review_over_limit>("C-2", Ruling::Update(Update { cents: Some(1_000_000), policy: None })).await?;
    stage.answer::<review_invalid>("C-3", Ruling::Update(Update { policy: Some("S-100".into()), cents: None })).await?;
    stage.answer::<review_invalid>("C-4", Ruling::Refuse).await?;

    stage.restart().await?;
    println!("The assessor's program fetches its work, and reports back.");
    let report = |finding: &str, cents| Report { finding: finding.into(), cents };
    let assessor = stage.acting_as("assessor");
    for work in assessor.fetch_work("damage_report", 10).await? {
        let found = match &*work.args_of::<damage_report>()? {
            "rolled over on ice" => report("a total loss", 900_000),
            "hail damage" => report("old rust, no hail", 0),
            _ => report("new bumper", 210_000),
        };
        println!("{}: {found:?}", work.instance);
        assessor.finish_work(work.id, &Value::of(&found)?).await?;
    }
    stage.answer::<assess>("C-1", 210_000).await?;
    stage.answer::<assess>("C-3", 0).await?;
    println!("Ten days pass without the medical report for C-2.");
    stage.advance(days(10)).await?;
    stage.answer::<medical_report>("C-2/investigation", report("whiplash", 100_000)).await?;
    stage.answer::<assess>("C-2", 1_000_000).await?;
    stage.answer::<countersign>("C-2", true).await?;

    stage.print_history("C-4").await?;
    let insurer = Insurer::beside(&stage.database);
    for (id, ..) in CASES {
        let settlement = stage.instance::<claim>(id).result().await??;
        println!("{id} ended as {settlement:?}, with the payments {:?}", insurer.payments(id)?);
    }
    println!("The notices for C-2: {:?}", insurer.notices("C-2")?);
    Ok(stage.shutdown().await?)
}
