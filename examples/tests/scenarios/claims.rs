use workflow_examples::claims::{
    Claim, Insurer, Report, Ruling, Settlement, Update, assess, builder, claim, damage_report, medical_report,
    review_invalid, review_over_limit,
};
use workflow_runtime::TaskFilter;

use crate::{ID, Rig};

async fn filed(policy: &str, cents: u32, injuries: bool) -> Rig {
    let rig = Rig::new(builder).await;
    rig.start(ID, claim(Claim { policy: policy.into(), cents, injuries, description: "dent".into() })).await.unwrap();
    rig
}

fn report() -> Report {
    Report { finding: "as described".into(), cents: 1 }
}

async fn check(rig: &Rig, payment: Option<(&str, u32)>) {
    let settlement = payment.map_or(Settlement::Refused, |(_, cents)| Settlement::Paid { cents });
    assert_eq!(rig.instance::<claim>(ID).result().await.unwrap(), Ok(settlement));
    let insurer = Insurer::beside(&rig.database);
    let status = if payment.is_some() { "settled" } else { "refused" };
    assert_eq!(insurer.standing(ID).unwrap(), Some((status.to_owned(), 0)));
    assert_eq!(insurer.payments(ID).unwrap().pop(), payment.map(|(policy, cents)| (policy.to_owned(), cents)));
    assert!(insurer.notices(ID).unwrap()[0].starts_with("registration"));
}

#[tokio::test]
async fn a_valid_claim_in_either_back_end_is_reserved_and_paid_up_to_what_was_claimed() {
    for policy in ["N-100", "S-100"] {
        let rig = filed(policy, 900, true).await;
        rig.answer::<damage_report>(report()).await;
        assert_eq!(Insurer::beside(&rig.database).standing(ID).unwrap(), Some(("under investigation".into(), 900)));
        rig.answer::<medical_report>(report()).await;
        rig.answer::<assess>(5_000).await;
        check(&rig, Some((policy, 900))).await;
    }
}

#[tokio::test]
async fn a_supervisor_decides_above_the_limit_and_sees_only_the_amounts() {
    let rig = filed("N-100", 600_000, false).await;
    let tasks = rig.restarted().await.tasks(TaskFilter::default().role("supervisor")).await.unwrap();
    assert_eq!(tasks[0].args.to_string(), r#"{"cents": 600000, "limit": 500000}"#);
    rig.answer::<review_over_limit>(Ruling::Accept).await;
    rig.answer::<damage_report>(report()).await;
    rig.answer::<assess>(600_000).await;
    check(&rig, Some(("N-100", 600_000))).await;

    let rig = filed("N-100", 600_000, false).await;
    rig.answer::<review_over_limit>(Ruling::Refuse).await;
    check(&rig, None).await;
}

#[tokio::test]
async fn updates_carry_into_the_next_round_and_the_next_subprocess() {
    let rig = filed("unknown", 2_000_000, false).await;
    rig.answer::<review_invalid>(Ruling::Update(Update { policy: Some("N-200".into()), cents: None })).await;
    rig.answer::<review_invalid>(Ruling::Update(Update { policy: Some("S-100".into()), cents: None })).await;
    rig.answer::<review_over_limit>(Ruling::Update(Update { policy: None, cents: Some(700) })).await;
    rig.answer::<damage_report>(report()).await;
    rig.answer::<assess>(2_000_000).await;
    check(&rig, Some(("S-100", 700))).await;
}

#[tokio::test]
async fn a_handler_decides_an_invalid_claim() {
    let rig = filed("N-200", 100, false).await;
    rig.answer::<review_invalid>(Ruling::Refuse).await;
    check(&rig, None).await;

    let rig = filed("N-200", 100, false).await;
    rig.answer::<review_invalid>(Ruling::Accept).await;
    rig.answer::<damage_report>(report()).await;
    rig.answer::<assess>(0).await;
    check(&rig, None).await;
}
