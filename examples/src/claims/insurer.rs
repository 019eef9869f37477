//! The insurer's own tables, with the policies of both former companies, and the steps that use them.

use std::path::Path;

use anyhow::Result;
use rusqlite::params;
use workflow_runtime::prelude::*;

use super::Claim;
use crate::tables::Tables;

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS north_policies (number TEXT PRIMARY KEY, limit_cents INTEGER, in_force INTEGER);
    CREATE TABLE IF NOT EXISTS south_contracts (ref TEXT PRIMARY KEY, cover_euros INTEGER, state TEXT);
    CREATE TABLE IF NOT EXISTS claims (id TEXT PRIMARY KEY, description TEXT, reserve INTEGER, status TEXT);
    CREATE TABLE IF NOT EXISTS notices (key TEXT PRIMARY KEY, claim TEXT, text TEXT);
    CREATE TABLE IF NOT EXISTS payments (key TEXT PRIMARY KEY, claim TEXT, policy TEXT, cents INTEGER);
    INSERT OR IGNORE INTO north_policies VALUES ('N-100', 500000, 1), ('N-200', 500000, 0);
    INSERT OR IGNORE INTO south_contracts VALUES ('S-100', 10000, 'active');
";

pub struct Insurer(Tables);

impl Insurer {
    pub fn beside(database: &Path) -> Self {
        Self(Tables::beside(database, "insurer", SCHEMA))
    }

    /// The claim's status and reserve.
    pub fn standing(&self, claim: &str) -> Result<Option<(String, u32)>> {
        Ok(self.0.query("SELECT status, reserve FROM claims WHERE id = ?", [claim], |row| row.try_into())?.pop())
    }

    pub fn payments(&self, claim: &str) -> Result<Vec<(String, u32)>> {
        self.0.query("SELECT policy, cents FROM payments WHERE claim = ?", [claim], |row| row.try_into())
    }

    pub fn notices(&self, claim: &str) -> Result<Vec<String>> {
        self.0.query("SELECT text FROM notices WHERE claim = ? ORDER BY rowid", [claim], |row| row.get(0))
    }

    fn notice(&self, cx: &StepContext, claim: &str, text: &str) -> Result<()> {
        self.0.execute("INSERT OR IGNORE INTO notices VALUES (?, ?, ?)", [&cx.idempotency_key(), claim, text])
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Policy {
    pub limit: u32,
    pub in_force: bool,
}

#[step]
pub async fn open_claim(#[inject] insurer: &Insurer, #[inject] cx: &StepContext, claim: &Claim) -> Result<()> {
    insurer.0.execute("INSERT OR IGNORE INTO claims VALUES (?, ?, 0, 'open')", [cx.instance_id(), &claim.description])
}

#[step]
pub async fn notify_registration(#[inject] insurer: &Insurer, #[inject] cx: &StepContext, policy: &str) -> Result<()> {
    insurer.notice(cx, cx.instance_id(), &format!("registration: a claim on {policy}"))
}

/// The two back ends hold the same facts in different forms.
#[step]
pub async fn fetch_policy(#[inject] insurer: &Insurer, number: &str) -> Result<Option<Policy>> {
    let sql = if number.starts_with("S-") {
        "SELECT cover_euros * 100, state = 'active' FROM south_contracts WHERE ref = ?"
    } else {
        "SELECT limit_cents, in_force FROM north_policies WHERE number = ?"
    };
    Ok(insurer.0.query(sql, [number], |row| Ok(Policy { limit: row.get(0)?, in_force: row.get(1)? }))?.pop())
}

#[step]
pub async fn set_reserve(#[inject] insurer: &Insurer, #[inject] cx: &StepContext, cents: u32) -> Result<()> {
    insurer.0.execute("UPDATE claims SET reserve = ? WHERE id = ?", params![cents, cx.instance_id()])
}

#[step]
pub async fn set_status(#[inject] insurer: &Insurer, claim: &str, status: &str) -> Result<()> {
    insurer.0.execute("UPDATE claims SET status = ? WHERE id = ?", [status, claim])
}

#[step]
pub async fn raise_notice(
    #[inject] insurer: &Insurer,
    #[inject] cx: &StepContext,
    claim: &str,
    text: &str,
) -> Result<()> {
    insurer.notice(cx, claim, text)
}

#[step]
pub async fn pay(#[inject] insurer: &Insurer, #[inject] cx: &StepContext, policy: &str, cents: u32) -> Result<()> {
    let row = params![cx.idempotency_key(), cx.instance_id(), policy, cents];
    insurer.0.execute("INSERT OR IGNORE INTO payments VALUES (?, ?, ?, ?)", row)
}
