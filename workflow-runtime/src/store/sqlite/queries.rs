//! Reads for people: listings, one instance in full, and its history.

use rusqlite::{Connection, Row, params};

use super::rows::{PAUSED, QUEUED};
use super::{Result, claims, rows};
use crate::machine::{EntryKind, Record};
use crate::store::{Address, Contents, InstanceRow, Key};
use crate::value::read_record;
use crate::{InstanceFilter, Status};

fn select_instances(condition: &str) -> String {
    let [paused, queued, last_open] = [Status::Paused, Status::Queued, Status::LAST_OPEN].map(|it| it as i64);
    format!(
        "SELECT key, r.id, r.process,
                CASE WHEN frozen & {PAUSED} THEN {paused} WHEN frozen & {QUEUED} THEN {queued} ELSE status END AS shown,
                reason AS incident, (SELECT id FROM wf_runs p WHERE p.key = r.parent),
                created_at, updated_at, iif(status > {last_open}, x'', state)
         FROM wf_states JOIN wf_runs r USING (key)
         WHERE {condition}"
    )
}

fn instance_row(row: &Row) -> rusqlite::Result<InstanceRow> {
    let (key, id, process, status, reason, parent, created_at, updated_at, state) = row.try_into()?;
    Ok(InstanceRow { key, id, process, status, reason, parent, behind: None, created_at, updated_at, state })
}

fn by_key(db: &Connection, key: Key) -> Result<InstanceRow> {
    with_queue_head(db, db.prepare_cached(&select_instances("key = ?"))?.query_row([key], instance_row)?)
}

fn with_queue_head(db: &Connection, mut row: InstanceRow) -> Result<InstanceRow> {
    if row.status == Status::Queued {
        let sql = "SELECT min(key) FROM wf_queues WHERE queue = (SELECT queue FROM wf_runs WHERE key = ?)";
        let (head,) = rows::the(db, sql, [row.key])?;
        row.behind = by_key(db, head).map(|head| Some((head.id, head.status)))?;
    }
    Ok(row)
}

pub fn instances(db: &Connection, filter: &InstanceFilter) -> Result<Vec<InstanceRow>> {
    let of_parent =
        if filter.parent.is_some() { "r.parent IN (SELECT key FROM wf_runs WHERE id = ?7)" } else { "?7 IS NULL" };
    let is_behind_stuck = format!(
        "frozen & {QUEUED} AND (SELECT h.frozen & {PAUSED} OR h.status = {} FROM wf_states h
                                WHERE h.key = (SELECT min(q.key) FROM wf_queues q WHERE q.queue = r.queue))",
        Status::Held as i64
    );
    let sql = select_instances(&format!(
        "key < ?1 AND (?2 IS NULL OR r.process = ?2) AND (?3 IS NULL OR shown = ?3)
         AND (NOT ?5 OR incident IS NOT NULL OR ({is_behind_stuck}))
         AND (?6 IS NULL OR updated_at < ?6) AND {of_parent} ORDER BY key DESC LIMIT ?4"
    ));
    let InstanceFilter { process, status, before, limit, has_incident, idle_since, parent } = filter;
    let (before, status, idle_since) =
        (before.unwrap_or(Key::MAX), status.map(|it| it as i64), idle_since.map(|it| it.0));
    let found =
        rows::all(db, &sql, params![before, process, status, limit, has_incident, idle_since, parent], instance_row)?;
    found.into_iter().map(|row| with_queue_head(db, row)).collect()
}

pub fn instance(db: &Connection, at: &Address) -> Result<InstanceRow> {
    by_key(db, rows::addressed(db, at)?.key)
}

pub fn contents(db: &Connection, at: &Address) -> Result<Contents> {
    let row = instance(db, at)?;
    Ok(Contents {
        stored: rows::stored(db, row.key, row.state.clone(), true)?,
        result: claims::ending(db, row.key)?.and_then(|ending| ending.result),
        exposed: rows::all(db, "SELECT name, value FROM wf_exposed WHERE key = ?", [row.key], |row| row.try_into())?,
        row,
    })
}

pub fn history(db: &Connection, at: &Address) -> Result<Vec<Record>> {
    let key = rows::addressed(db, at)?.key;
    let sql = "SELECT process, created_at, created_by, input, version, read_seq
               FROM wf_runs JOIN wf_states USING (key) WHERE key = ?";
    let (process, created_at, created_by, input, version, read_seq): (_, _, _, _, i64, _) = rows::the(db, sql, [key])?;
    let newest_first = rows::all(
        db,
        "WITH RECURSIVE chain (previous, body) AS (
             SELECT previous, body FROM wf_history WHERE id = ?
             UNION ALL SELECT h.previous, h.body FROM chain JOIN wf_history h ON h.id = chain.previous
         ) SELECT body FROM chain",
        [version],
        |row| Ok(read_record::<Vec<Record>>(row.get_ref(0)?.as_blob()?)),
    )?;
    let mut records =
        vec![Record::new(created_at, EntryKind::Started).about(&process, None).with(input).by(created_by)];
    for row in newest_first.into_iter().rev() {
        records.extend(row.map_err(|error| rows::damaged(&error))?);
    }
    records.extend(rows::inbox(db, key, read_seq)?.iter().map(Record::from));
    Ok(records)
}
