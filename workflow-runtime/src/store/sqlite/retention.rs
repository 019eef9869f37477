//! Deleting what has ended or expired, a little at a time.

use rusqlite::params;

use super::{Result, Tx, rows};
use crate::store::{Key, Sweep};
use crate::time::Time;

const ROWS_PER_SWEEP: usize = 256;

impl Tx<'_> {
    /// Returns whether there may be more.
    pub fn sweep(&self, Sweep(ended_before): Sweep) -> Result<bool> {
        let sql = "DELETE FROM wf_data WHERE rowid IN (SELECT rowid FROM wf_data WHERE expires_at <= ? LIMIT ?)";
        let expired = self.db.prepare_cached(sql)?.execute(params![self.now.0, ROWS_PER_SWEEP])?;
        Ok(expired.max(ended_before.map_or(Ok(0), |before| self.purge(before))?) == ROWS_PER_SWEEP)
    }

    /// Returns how many instances it deleted. An id's runs go oldest first, so an old one never comes to light.
    pub fn purge(&self, ended_before: Time) -> Result<usize> {
        let sql = "SELECT key, version FROM wf_states WHERE ended_at < ? ORDER BY ended_at LIMIT ?";
        let ended: Vec<(Key, i64)> =
            rows::all(self.db, sql, params![ended_before.0, ROWS_PER_SWEEP], |row| row.try_into())?;
        for &(key, version) in &ended {
            self.execute(
                "WITH RECURSIVE chain (id) AS (SELECT ? UNION ALL SELECT previous FROM chain JOIN wf_history USING (id))
                 DELETE FROM wf_history WHERE id IN chain",
                [version],
            )?;
            self.execute("DELETE FROM wf_sent WHERE id = (SELECT id FROM wf_runs WHERE key = ?1) AND key = ?1", [key])?;
            for table in ["inbox", "tasks", "escalations", "work", "exposed", "replies", "states", "runs"] {
                self.execute(&format!("DELETE FROM wf_{table} WHERE key = ?"), [key])?;
            }
        }
        Ok(ended.len())
    }
}
