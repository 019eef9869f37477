//! How many attempts of a step its caps allow, and when.
//!
//! An attempt counts against a rate from when it begins. One that is granted to the worker may begin at any
//! moment, so it holds its place until it does.

use rusqlite::{Connection, params};

use super::{Result, Tx, rows};
use crate::machine::StepPolicy;
use crate::time::Time;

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

pub struct Caps {
    pub name: String,
    pub is_external: bool,
    concurrency: Option<usize>,
    rate: Option<(usize, i64)>,
}

/// What the live leases of a step leave of its caps.
pub struct Room {
    pub free: usize,
    /// How many attempts are granted and have not begun.
    pub granted: usize,
    first_expiry: Option<Time>,
}

impl Caps {
    pub fn select(db: &Connection, condition: &str, params: impl rusqlite::Params) -> Result<Vec<Self>> {
        let sql = format!("SELECT name, is_external, concurrency, rate, period FROM wf_caps WHERE {condition}");
        rows::all(db, &sql, params, |row| {
            let (name, is_external, concurrency, rate, period) = row.try_into()?;
            Ok(Self { name, is_external, concurrency, rate: Option::zip(rate, period) })
        })
    }

    pub fn room(&self, db: &Connection, now: Time) -> Result<Room> {
        let leases = |state: u8| -> Result<(usize, Option<Time>)> {
            let sql =
                format!("SELECT count(*), min(until) FROM wf_work WHERE name = ? AND state = {state} AND until > ?");
            rows::the(db, &sql, params![self.name, now.0])
        };
        let (granted, mut first_expiry) = leases(4)?;
        let mut free = self.rate.map_or(usize::MAX, |(rate, _)| rate.saturating_sub(granted));
        if let Some(concurrency) = self.concurrency {
            let (begun, expiry) = leases(1)?;
            free = free.min(concurrency.saturating_sub(begun + granted));
            first_expiry = first_expiry.into_iter().chain(expiry).min();
        }
        Ok(Room { free, granted, first_expiry })
    }

    /// When the attempt began that the next one must follow by a period, and when that period ends.
    fn pace(&self, db: &Connection, granted: usize) -> Result<Option<(Time, Time)>> {
        let Some((rate, period)) = self.rate else { return Ok(None) };
        let sql = "SELECT at FROM wf_leases
                   WHERE name = ?1 AND number = (SELECT max(number) FROM wf_leases WHERE name = ?1) + 1 + ?2 - ?3";
        let began = rows::one(db, sql, params![self.name, granted, rate], |row| row.get::<_, Time>(0))?;
        Ok(began.map(|at| (at, Time(at.0.saturating_add(period)))))
    }

    /// When it is next worth trying to give a lease.
    pub fn next_chance(&self, db: &Connection, now: Time) -> Result<Time> {
        let room = self.room(db, now)?;
        let time = if room.free == 0 {
            room.first_expiry
        } else {
            self.pace(db, room.granted)?.filter(|&(began, _)| began <= now).map(|(_, end)| end)
        };
        Ok(time.unwrap_or(Time(0)))
    }
}

impl Tx<'_> {
    pub fn rate_allows(&self, caps: &Caps, granted: usize) -> Result<bool> {
        let Some((began, end)) = caps.pace(self.db, granted)? else { return Ok(true) };
        // The clock was set back. All that is certain is that these attempts are not in the future.
        if began > self.now {
            self.execute("UPDATE wf_leases SET at = ?2 WHERE name = ?1 AND at > ?2", params![caps.name, self.now.0])?;
        }
        Ok(end <= self.now)
    }

    /// Counts an attempt that begins now.
    pub fn count_against_rate(&self, caps: &Caps) -> Result<()> {
        let Some((rate, _)) = caps.rate else { return Ok(()) };
        let sql = "SELECT coalesce(max(number), 0) + 1 FROM wf_leases WHERE name = ?";
        let (number,): (i64,) = rows::the(self.db, sql, [&caps.name])?;
        self.execute("INSERT INTO wf_leases VALUES (?, ?, ?)", params![caps.name, number, self.now.0])?;
        self.execute("DELETE FROM wf_leases WHERE name = ? AND number <= ? - ?", params![caps.name, number, rate])
            .map(drop)
    }
}
