//! Attempts that queue in the store: those of external steps, and those of steps with caps. Each step's
//! queue is first in, first out, and a lease is given only while its caps have room.
//!
//! An external attempt begins when it is fetched. A local one is first *granted*, and begins with the turn that
//! launches it. If no such turn can follow, the grant is taken back.

use rusqlite::{Connection, params};

use super::caps::Caps;
use super::{Result, Tx, rows};
use crate::lang::idempotency_key;
use crate::machine::{Input, StepOutcome, Token};
use crate::store::Key;
use crate::time::Time;
use crate::value::Name;
use crate::{Error, Failure, Work, WorkId};

/// Keeps one exchange short when very many attempts may begin.
const LEASES_PER_EXCHANGE: usize = 512;

const OLDEST_OFFER: &str =
    "SELECT key, token, attempt, expires FROM wf_work WHERE name = ? AND state = 0 ORDER BY rowid LIMIT 1";

/// When the worker may next be able to begin a queued attempt.
pub fn next_local_lease(db: &Connection, now: Time) -> Result<Option<Time>> {
    let mut times = Vec::new();
    for caps in Caps::select(db, "NOT is_external", [])? {
        if rows::one(db, OLDEST_OFFER, [&caps.name], |_| Ok(()))?.is_some() {
            times.push(caps.next_chance(db, now)?);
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
        Caps::select(self.db, "NOT is_external", [])?
            .iter()
            .try_for_each(|caps| self.lease(caps, usize::MAX, None).map(drop))
    }

    pub fn fetch_work(&self, step: &str, limit: usize, actor: Option<&str>) -> Result<Vec<Work>> {
        let Some(caps) = Caps::select(self.db, "is_external AND name = ?", [step])?.pop() else {
            let known = Caps::select(self.db, "is_external", [])?.into_iter().map(|caps| caps.name).collect();
            return Err(Error::UnknownExternalStep { name: step.to_owned(), known }.into());
        };
        self.lease(&caps, limit, actor)?.into_iter().map(|id| attempt(self.db, id)).collect()
    }

    fn lease(&self, caps: &Caps, limit: usize, actor: Option<&str>) -> Result<Vec<WorkId>> {
        let (mut room, mut leased) = (caps.room(self.db, self.now)?, Vec::new());
        while leased.len() < limit.min(room.free).min(LEASES_PER_EXCHANGE)
            && self.rate_allows(caps, room.granted)?
            && let Some((key, token, attempt, expires)) =
                rows::one(self.db, OLDEST_OFFER, [&caps.name], |row| row.try_into())?
        {
            // Its instance has a timer for the same moment, and is held by that.
            if Option::is_some_and(expires, |at: Time| at <= self.now) {
                self.end_attempt(key, token, attempt)?;
                continue;
            }
            if caps.is_external {
                self.count_against_rate(caps)?;
            } else {
                room.granted += 1;
            }
            leased.push(WorkId { key, token, attempt });
            self.renew(WorkId { key, token, attempt }, caps.is_external, actor)?;
        }
        Ok(leased)
    }

    fn renew(&self, id: WorkId, has_begun: bool, actor: Option<&str>) -> Result<()> {
        let WorkId { key, token, attempt } = id;
        let (name, until) = self.set_lease(key, token, has_begun)?;
        self.append_input(key, actor, &Input::Leased { token, name, attempt, until }).map(drop)
    }

    /// Returns the step's name, and the end of the lease.
    fn set_lease(&self, key: Key, token: Token, has_begun: bool) -> Result<(Name, Time)> {
        let (name, lease): (_, i64) =
            rows::the(self.db, "SELECT name, lease FROM wf_work WHERE key = ? AND token = ?", params![key, token])?;
        let until = Time(self.now.0.saturating_add(lease));
        self.execute(
            "UPDATE wf_work SET state = iif(?, 1, 4), until = ? WHERE key = ? AND token = ?",
            params![has_begun, until.0, key, token],
        )?;
        Ok((name, until))
    }

    pub fn begin_work(&self, key: Key, token: Token) -> Result<()> {
        let (name, _) = self.set_lease(key, token, true)?;
        Caps::select(self.db, "name = ?", [&*name])?.iter().try_for_each(|caps| self.count_against_rate(caps))
    }

    /// For an instance that has just been frozen. It offers these attempts again when it goes on.
    pub fn take_back_grants(&self, key: Key) -> Result<()> {
        let sql = "SELECT token, name, attempt FROM wf_work WHERE key = ? AND state = 4";
        for (token, name, attempt) in rows::all(self.db, sql, [key], |row| row.try_into())? {
            self.end_attempt(key, token, attempt)?;
            self.append_input(key, None, &Input::Leased { token, name, attempt, until: Time(0) })?;
        }
        Ok(())
    }

    /// The attempts of an earlier worker are over, also those whose instances will have no turn to say so.
    pub fn end_local_work(&self) -> Result<()> {
        let sql = "UPDATE wf_work SET state = 2, args = x'c0'
                   WHERE state = 1 AND name IN (SELECT name FROM wf_caps WHERE NOT is_external)";
        self.execute(sql, []).map(drop)
    }

    pub fn extend_work(&self, id: WorkId, actor: Option<&str>) -> Result<Work> {
        attempt(self.db, id)?;
        let sql = "SELECT 1 FROM wf_work WHERE key = ? AND token = ? AND attempt = ? AND state = 1 AND until > ?";
        if rows::one(self.db, sql, params![id.key, id.token, id.attempt, self.now.0], |_| Ok(()))?.is_none() {
            return Err(Error::LeaseLost { id }.into());
        }
        self.renew(id, true, actor)?;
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
            self.end_attempt(key, *token, *attempt)?;
        }
        self.append_input(key, actor, outcome).map(drop)
    }

    fn end_attempt(&self, key: Key, token: Token, attempt: u32) -> Result<()> {
        let sql = "UPDATE wf_work SET state = 2, args = x'c0' WHERE key = ? AND token = ? AND attempt = ?";
        self.execute(sql, params![key, token, attempt]).map(drop)
    }

    /// An attempt that has begun, and is not the one that answered, is only told: it still loads the back end.
    pub fn end_work(&self, key: Key, token: Token, answered: Option<u32>) -> Result<()> {
        let sql =
            "UPDATE wf_work SET state = 2, args = x'c0' WHERE key = ? AND token = ? AND (state <> 1 OR attempt = ?)";
        if self.execute(sql, params![key, token, answered])? { Ok(()) } else { self.tell_work(key, token, false) }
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
