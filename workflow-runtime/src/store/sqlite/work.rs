//! Attempts that queue in the store: those of external steps, and those of steps with caps. Each step's
//! queue is first in, first out, and a lease is given only while its caps have room.

use rusqlite::{Connection, params};

use super::{Result, Tx, rows};
use crate::lang::idempotency_key;
use crate::machine::{Input, StepOutcome, StepPolicy, Token};
use crate::store::Key;
use crate::time::Time;
use crate::{Error, Failure, Work, WorkId};

/// Keeps one exchange short when very many attempts may begin.
const LEASES_PER_EXCHANGE: usize = 512;

/// Paused and held instances keep their place, but do not use up the caps.
const OFFERED: &str = "SELECT key, token, attempt FROM wf_work w JOIN wf_states USING (key)
                       WHERE name = ? AND w.state = 0 AND NOT frozen ORDER BY w.rowid LIMIT ?";

/// A step that the worker no longer queues keeps its row, with no caps, so that what is queued drains.
pub fn set_caps(db: &Connection, steps: &[(&str, StepPolicy)]) -> Result<()> {
    db.execute("UPDATE wf_caps SET is_external = 0, concurrency = NULL, rate = NULL, period = NULL", [])?;
    for (name, policy) in steps {
        let (rate, period) = policy.rate.map(|(rate, period)| (rate, Time(0).after(period).0)).unzip();
        db.execute(
            "REPLACE INTO wf_caps VALUES (?, ?, ?, ?, ?)",
            params![name, policy.is_external, policy.concurrency, rate, period],
        )?;
    }
    Ok(())
}

struct Caps {
    name: String,
    concurrency: Option<usize>,
    rate: Option<(i64, i64)>,
}

fn caps(db: &Connection, condition: &str, params: impl rusqlite::Params) -> Result<Vec<Caps>> {
    rows::all(db, &format!("SELECT name, concurrency, rate, period FROM wf_caps WHERE {condition}"), params, |row| {
        let (name, concurrency, rate, period) = row.try_into()?;
        Ok(Caps { name, concurrency, rate: Option::zip(rate, period) })
    })
}

impl Caps {
    /// How many more attempts may run at once, and when the first lease runs out.
    fn free(&self, db: &Connection, now: Time) -> Result<(usize, Option<Time>)> {
        let Some(concurrency) = self.concurrency else { return Ok((usize::MAX, None)) };
        let sql = "SELECT count(*), min(until) FROM wf_work WHERE name = ? AND state = 1 AND until > ?";
        let (leased, first_expiry) = rows::the(db, sql, params![self.name, now.0])?;
        Ok((concurrency.saturating_sub(leased), first_expiry))
    }

    /// The number of the next lease, and the earliest time that the rate allows for it.
    fn next_lease(&self, db: &Connection) -> Result<(i64, Time)> {
        let Some((rate, period)) = self.rate else { return Ok((0, Time(0))) };
        let (number,): (i64,) =
            rows::the(db, "SELECT coalesce(max(number), 0) + 1 FROM wf_leases WHERE name = ?", [&self.name])?;
        let sql = "SELECT at FROM wf_leases WHERE name = ? AND number = ?";
        let earlier = rows::one(db, sql, params![self.name, number - rate], |row| row.get::<_, i64>(0))?;
        Ok((number, Time(earlier.map_or(0, |at| at.saturating_add(period)))))
    }
}

/// When the worker may next be able to begin a queued attempt.
pub fn next_local_lease(db: &Connection, now: Time) -> Result<Option<Time>> {
    let mut times = Vec::new();
    for caps in caps(db, "NOT is_external", [])? {
        if rows::one(db, OFFERED, params![caps.name, 1], |_| Ok(()))?.is_some() {
            let (free, first_expiry) = caps.free(db, now)?;
            times.push(caps.next_lease(db)?.1.max(first_expiry.filter(|_| free == 0).unwrap_or(Time(0))));
        }
    }
    Ok(times.into_iter().min())
}

/// Any attempt that has been leased. Its other fields are those of the step's latest attempt.
pub fn attempt(db: &Connection, id: WorkId) -> Result<Work> {
    let sql = "SELECT name, id, uid, coalesce(until, 0), cancelled, args FROM wf_work w JOIN wf_runs USING (key)
               WHERE key = ?1 AND w.token = ?2 AND (attempt > ?3 OR (attempt = ?3 AND until IS NOT NULL))";
    let work = rows::one(db, sql, params![id.key, id.token, id.attempt], |row| {
        let (name, instance, uid, until, is_cancelled, args) = row.try_into()?;
        let (idempotency_key, lease_until) =
            (idempotency_key(u128::from_be_bytes(uid), id.token), Time::timestamp(until));
        Ok(Work { id, name, instance, args, idempotency_key, attempt: id.attempt, lease_until, is_cancelled })
    })?;
    Ok(work.ok_or_else(|| Error::UnknownWork { id: id.to_string() })?)
}

impl Tx<'_> {
    pub fn lease_local_work(&self) -> Result<()> {
        caps(self.db, "NOT is_external", [])?.iter().try_for_each(|caps| self.lease(caps, usize::MAX, None).map(drop))
    }

    pub fn fetch_work(&self, step: &str, limit: usize, actor: Option<&str>) -> Result<Vec<Work>> {
        let Some(caps) = caps(self.db, "is_external AND name = ?", [step])?.pop() else {
            let known = self::caps(self.db, "is_external", [])?.into_iter().map(|caps| caps.name).collect();
            return Err(Error::UnknownExternalStep { name: step.to_owned(), known }.into());
        };
        self.lease(&caps, limit, actor)?.into_iter().map(|id| attempt(self.db, id)).collect()
    }

    fn lease(&self, caps: &Caps, limit: usize, actor: Option<&str>) -> Result<Vec<WorkId>> {
        let (limit, mut leased) = (limit.min(caps.free(self.db, self.now)?.0).min(LEASES_PER_EXCHANGE), Vec::new());
        while leased.len() < limit
            && let (number, allowed_at) = caps.next_lease(self.db)?
            && allowed_at <= self.now
            && let Some((key, token, attempt)) =
                rows::one(self.db, OFFERED, params![caps.name, 1], |row| row.try_into())?
        {
            if let Some((rate, _)) = caps.rate {
                self.execute("INSERT INTO wf_leases VALUES (?, ?, ?)", params![caps.name, number, self.now.0])?;
                self.execute(
                    "DELETE FROM wf_leases WHERE name = ? AND number <= ?",
                    params![caps.name, number - rate],
                )?;
            }
            leased.push(WorkId { key, token, attempt });
            self.renew(WorkId { key, token, attempt }, actor)?;
        }
        Ok(leased)
    }

    fn renew(&self, id: WorkId, actor: Option<&str>) -> Result<()> {
        let WorkId { key, token, attempt } = id;
        let (name, lease): (_, i64) =
            rows::the(self.db, "SELECT name, lease FROM wf_work WHERE key = ? AND token = ?", params![key, token])?;
        let until = Time(self.now.0.saturating_add(lease));
        self.execute(
            "UPDATE wf_work SET state = 1, until = ? WHERE key = ? AND token = ?",
            params![until.0, key, token],
        )?;
        self.append_input(key, actor, &Input::Leased { token, name, attempt, until }).map(drop)
    }

    pub fn extend_work(&self, id: WorkId, actor: Option<&str>) -> Result<Work> {
        attempt(self.db, id)?;
        let sql = "SELECT 1 FROM wf_work WHERE key = ? AND token = ? AND attempt = ? AND state = 1 AND until > ?";
        if rows::one(self.db, sql, params![id.key, id.token, id.attempt, self.now.0], |_| Ok(()))?.is_none() {
            return Err(Error::LeaseLost { id }.into());
        }
        self.renew(id, actor)?;
        attempt(self.db, id)
    }

    /// A report counts even after its lease has run out: the effect has happened.
    pub fn report_work(&self, id: WorkId, outcome: &StepOutcome, actor: Option<&str>) -> Result<()> {
        let name = attempt(self.db, id)?.name.into();
        self.store_outcome(
            id.key,
            &Input::StepDone { token: id.token, name, attempt: id.attempt, outcome: outcome.clone() },
            actor,
        )
    }

    /// Puts a step's outcome in the inbox. Its room under the caps is free even if no turn follows.
    pub fn store_outcome(&self, key: Key, outcome: &Input, actor: Option<&str>) -> Result<()> {
        if let Input::StepDone { token, attempt, .. } = outcome {
            self.end_work(key, *token, Some(*attempt))?;
        }
        self.append_input(key, actor, outcome).map(drop)
    }

    pub fn end_work(&self, key: Key, token: Token, attempt: Option<u32>) -> Result<()> {
        let sql = "UPDATE wf_work SET state = 2, args = x'c0' WHERE key = ?1 AND token = ?2 AND attempt = coalesce(?3, attempt)";
        self.execute(sql, params![key, token, attempt]).map(drop)
    }

    pub fn tell_work(&self, key: Key, token: Token, recall: bool) -> Result<()> {
        self.execute("UPDATE wf_work SET cancelled = 1 WHERE key = ? AND token = ?", params![key, token])?;
        let sql = "SELECT name, attempt FROM wf_work WHERE key = ? AND token = ? AND state = 0 AND ?";
        let Some((name, attempt)) = rows::one(self.db, sql, params![key, token, recall], |row| row.try_into())? else {
            return Ok(());
        };
        let outcome = StepOutcome::Failed(Failure::retryable("it was cancelled before any worker fetched it"));
        self.store_outcome(key, &Input::StepDone { token, name, attempt, outcome }, None)
    }
}
