//! The bank's own tables, and the steps that change them.
//!
//! A step can run twice, so every row that one adds has the step's idempotency key as its primary key.

use std::path::Path;

use anyhow::Result;
use rusqlite::params;
use workflow_runtime::prelude::*;

use super::Dispute;
use crate::tables::Tables;

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS disputes (id TEXT PRIMARY KEY, account TEXT, cents INTEGER, status TEXT);
    CREATE TABLE IF NOT EXISTS audit (key TEXT PRIMARY KEY, dispute TEXT, entry TEXT);
    CREATE TABLE IF NOT EXISTS ledger (key TEXT PRIMARY KEY, account TEXT, cents INTEGER);
    CREATE TABLE IF NOT EXISTS letters (key TEXT PRIMARY KEY, dispute TEXT, recipient TEXT, text TEXT);
";

pub struct Bank(Tables);

impl Bank {
    pub fn beside(database: &Path) -> Self {
        Self(Tables::beside(database, "bank", SCHEMA))
    }

    pub fn status(&self, dispute: &str) -> Result<String> {
        Ok(self.0.query("SELECT status FROM disputes WHERE id = ?", [dispute], |row| row.get::<_, String>(0))?.concat())
    }

    pub fn audit_trail(&self, dispute: &str) -> Result<Vec<String>> {
        self.0.query("SELECT entry FROM audit WHERE dispute = ? ORDER BY rowid", [dispute], |row| row.get(0))
    }

    pub fn postings(&self, account: &str) -> Result<Vec<i64>> {
        self.0.query("SELECT cents FROM ledger WHERE account = ? ORDER BY rowid", [account], |row| row.get(0))
    }

    pub fn letters(&self, dispute: &str) -> Result<Vec<String>> {
        let sql = "SELECT recipient || ': ' || text FROM letters WHERE dispute = ? ORDER BY rowid";
        self.0.query(sql, [dispute], |row| row.get(0))
    }

    fn post(&self, cx: &StepContext, account: &str, cents: i64) -> Result<()> {
        self.0.execute("INSERT OR IGNORE INTO ledger VALUES (?, ?, ?)", params![cx.idempotency_key(), account, cents])
    }

    fn write_to(&self, cx: &StepContext, recipient: &str, text: &str) -> Result<()> {
        let row = params![cx.idempotency_key(), cx.instance_id(), recipient, text];
        self.0.execute("INSERT OR IGNORE INTO letters VALUES (?, ?, ?, ?)", row)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Receipt {
    pub account: String,
    pub cents: u32,
}

#[step]
pub async fn open_case(#[inject] bank: &Bank, #[inject] cx: &StepContext, case: &Dispute) -> Result<()> {
    let row = params![cx.instance_id(), case.account, case.cents];
    bank.0.execute("INSERT OR IGNORE INTO disputes VALUES (?, ?, ?, 'open')", row)
}

#[step]
pub async fn set_status(#[inject] bank: &Bank, #[inject] cx: &StepContext, status: &str) -> Result<()> {
    bank.0.execute("UPDATE disputes SET status = ? WHERE id = ?", [status, cx.instance_id()])
}

#[step]
pub async fn audit(#[inject] bank: &Bank, #[inject] cx: &StepContext, entry: &str) -> Result<()> {
    bank.0.execute("INSERT OR IGNORE INTO audit VALUES (?, ?, ?)", [&cx.idempotency_key(), cx.instance_id(), entry])
}

#[step]
pub async fn credit(#[inject] bank: &Bank, #[inject] cx: &StepContext, account: &str, cents: u32) -> Result<Receipt> {
    bank.post(cx, account, cents.into())?;
    Ok(Receipt { account: account.to_owned(), cents })
}

#[step]
pub async fn reverse_credit(#[inject] bank: &Bank, #[inject] cx: &StepContext, receipt: &Receipt) -> Result<()> {
    bank.post(cx, &receipt.account, -i64::from(receipt.cents))
}

#[step]
pub async fn tell_customer(#[inject] bank: &Bank, #[inject] cx: &StepContext, text: &str) -> Result<()> {
    bank.write_to(cx, "customer", text)
}

#[step]
pub async fn notify_merchant(
    #[inject] bank: &Bank,
    #[inject] cx: &StepContext,
    merchant: &str,
    cents: u32,
) -> Result<()> {
    bank.write_to(cx, merchant, &format!("A charge of {cents} cents is disputed. Please reply within 30 days."))
}
