//! Motor insurance after two insurers merge: three subprocesses, each handing its data to the next.

mod insurer;
mod story;

use std::path::Path;

use workflow_runtime::Builder;
use workflow_runtime::prelude::*;

pub use insurer::Insurer;
use insurer::{fetch_policy, notify_registration, open_claim, pay, set_reserve, set_status};
pub use story::story;

#[process]
pub async fn claim(filed: Claim) -> Result<Settlement, Failure> {
    let Some(valid) = validate(filed).await? else {
        set_status("refused").await?;
        return Ok(Settlement::Refused);
    };
    let reports = investigate(&valid).await?;
    judge(&valid, &reports).await
}

/// Gives the claim as it stands once it is valid.
#[process]
pub async fn validate(mut filed: Claim) -> Result<Option<Claim>, Failure> {
    open_claim(&filed).await?;
    notify_registration(&filed.policy).await?;
    loop {
        let ruling = match fetch_policy(&filed.policy).await? {
            None => review_invalid(&filed, "there is no such policy").await,
            Some(policy) if !policy.in_force => review_invalid(&filed, "the policy has lapsed").await,
            Some(policy) if filed.cents > policy.limit => review_over_limit(filed.cents, policy.limit).await,
            Some(_) => Ruling::Accept,
        };
        match ruling {
            Ruling::Accept => break,
            Ruling::Refuse => return Ok(None),
            Ruling::Update(update) => {
                filed.policy = update.policy.unwrap_or(filed.policy);
                filed.cents = update.cents.unwrap_or(filed.cents);
            }
        }
    }
    set_reserve(filed.cents).await?;
    set_status("valid").await?;
    Ok(Some(filed))
}

#[process]
pub async fn investigate(valid: &Claim) -> Result<Vec<Report>, Failure> {
    set_status("under investigation").await?;
    let mut reports = vec![damage_report(&valid.description).await];
    if valid.injuries {
        reports.push(medical_report(&valid.description).await);
    }
    Ok(reports)
}

#[process]
pub async fn judge(valid: &Claim, reports: &[Report]) -> Result<Settlement, Failure> {
    let cents = assess(valid.cents, reports).await.min(valid.cents);
    if cents > 0 {
        pay(&valid.policy, cents).await?;
    }
    set_reserve(0).await?;
    set_status(if cents > 0 { "settled" } else { "refused" }).await?;
    Ok(if cents > 0 { Settlement::Paid { cents } } else { Settlement::Refused })
}

#[task(role = "supervisor")]
pub async fn review_over_limit(cents: u32, limit: u32) -> Ruling;

#[task(role = "handler")]
pub async fn review_invalid(filed: &Claim, problem: &str) -> Ruling;

#[task(role = "assessor")]
pub async fn damage_report(description: &str) -> Report;

#[task(role = "doctor")]
pub async fn medical_report(description: &str) -> Report;

/// The cents to pay.
#[task(role = "handler")]
pub async fn assess(claimed: u32, reports: &[Report]) -> u32;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Claim {
    pub policy: String,
    pub cents: u32,
    pub injuries: bool,
    pub description: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Ruling {
    Accept,
    Refuse,
    Update(Update),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Update {
    pub policy: Option<String>,
    pub cents: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub finding: String,
    pub cents: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Settlement {
    Paid { cents: u32 },
    Refused,
}

pub fn builder(database: &Path) -> anyhow::Result<Builder> {
    Ok(Engine::builder().process::<claim>().resource(Insurer::beside(database)))
}
