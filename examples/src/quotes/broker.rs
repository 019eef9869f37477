//! The broker's own tables: its agents' prices, the back end's risk groups, and the mail that it has sent.

use std::path::Path;

use anyhow::{Context, Result};
use rusqlite::params;
use workflow_runtime::prelude::*;

use crate::tables::Tables;

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS prices (agent TEXT PRIMARY KEY, cents INTEGER);
    CREATE TABLE IF NOT EXISTS groups (model TEXT PRIMARY KEY, risk INTEGER);
    CREATE TABLE IF NOT EXISTS back_end_calls (model TEXT);
    CREATE TABLE IF NOT EXISTS mail (key TEXT PRIMARY KEY, customer TEXT, cents INTEGER);
    INSERT OR IGNORE INTO prices VALUES ('north', 52000), ('south', 48000), ('east', 61000);
    INSERT OR IGNORE INTO groups VALUES ('hatchback', 4), ('van', 9), ('roadster', 17);
";

pub struct Broker(Tables);

impl Broker {
    pub fn beside(database: &Path) -> Self {
        Self(Tables::beside(database, "broker", SCHEMA))
    }

    pub fn mail_to(&self, customer: &str) -> Result<Vec<u32>> {
        self.0.query("SELECT cents FROM mail WHERE customer = ? ORDER BY rowid", [customer], |row| row.get(0))
    }

    pub fn back_end_calls(&self, model: &str) -> Result<usize> {
        Ok(self.0.query("SELECT 1 FROM back_end_calls WHERE model = ?", [model], |_| Ok(()))?.len())
    }
}

#[step]
pub async fn ask_agent(#[inject] broker: &Broker, agent: &str) -> Result<u32> {
    let mut prices = broker.0.query("SELECT cents FROM prices WHERE agent = ?", [agent], |row| row.get(0))?;
    prices.pop().context("the agent does not answer")
}

pub async fn fetch_group(broker: &Broker, model: &str) -> Result<u32> {
    broker.0.execute("INSERT INTO back_end_calls VALUES (?)", [model])?;
    // The back end is slow, so other lookups arrive in the meantime.
    tokio::time::sleep(std::time::Duration::from_millis(20)).await;
    let mut groups = broker.0.query("SELECT risk FROM groups WHERE model = ?", [model], |row| row.get(0))?;
    Ok(groups.pop().ok_or_else(|| Failure::permanent(format!("there is no model {model}")))?)
}

#[step]
pub async fn mail(#[inject] broker: &Broker, #[inject] cx: &StepContext, customer: &str, cents: u32) -> Result<()> {
    broker.0.execute("INSERT OR IGNORE INTO mail VALUES (?, ?, ?)", params![cx.idempotency_key(), customer, cents])
}
