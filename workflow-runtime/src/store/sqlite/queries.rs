//! Reads for people: listings, one instance in full, its history, and tasks.

use rusqlite::{Connection, Row, params};

use super::{Result, claims, rows};
use crate::engine::{InstanceFilter, TaskFilter, TaskId, TaskInfo};
use crate::machine::{EntryKind, Record};
use crate::store::{Address, Contents, InstanceRow, Key};
use crate::time::Time;
use crate::value::read_record;
use crate::{Error, Status};

/// An open instance whose shape the worker refuses shows as held, though its row is untouched.
fn select_instances(condition: &str) -> String {
    let (held, last_open) = (Status::Held as i64, Status::LAST_OPEN as i64);
    format!(
        "SELECT key, r.id, r.process, iif(refusal IS NULL, status, {held}) AS shown, coalesce(refusal, reason),
                created_at, updated_at, iif(status > {last_open}, x'', state)
         FROM wf_states JOIN wf_runs r USING (key)
         LEFT JOIN wf_shapes s ON s.id = shape AND status <= {last_open}
         WHERE {condition}"
    )
}

fn instance_row(row: &Row) -> rusqlite::Result<InstanceRow> {
    let (key, id, process, status, reason, created_at, updated_at, state) = row.try_into()?;
    Ok(InstanceRow { key, id, process, status, reason, created_at, updated_at, state })
}

pub fn instances(db: &Connection, filter: &InstanceFilter) -> Result<Vec<InstanceRow>> {
    let sql = select_instances(
        "key < ?1 AND (?2 IS NULL OR r.process = ?2) AND (?3 IS NULL OR shown = ?3) ORDER BY key DESC LIMIT ?4",
    );
    let before = filter.before.unwrap_or(Key::MAX);
    rows::all(db, &sql, params![before, filter.process, filter.status.map(|it| it as i64), filter.limit], instance_row)
}

pub fn instance(db: &Connection, at: &Address) -> Result<InstanceRow> {
    let key = rows::addressed(db, at)?.key;
    Ok(db.prepare_cached(&select_instances("key = ?"))?.query_row([key], instance_row)?)
}

pub fn contents(db: &Connection, at: &Address) -> Result<Contents> {
    let row = instance(db, at)?;
    let stored = rows::stored(db, row.key, row.state.clone(), true)?;
    Ok(Contents { stored, result: claims::ending(db, row.key)?.and_then(|ending| ending.result), row })
}

pub fn history(db: &Connection, at: &Address) -> Result<Vec<Record>> {
    let key = rows::addressed(db, at)?.key;
    let (process, created_at, created_by, input, version, read_seq): (_, _, _, _, i64, _) = db
        .prepare_cached(
            "SELECT process, created_at, created_by, input, version, read_seq
             FROM wf_runs JOIN wf_states USING (key) WHERE key = ?",
        )?
        .query_row([key], |row| row.try_into())?;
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

const SELECT_TASKS: &str = "SELECT key, token, id, name, role, opened_at, args FROM wf_tasks JOIN wf_runs USING (key)";

fn task_row(row: &Row) -> rusqlite::Result<TaskInfo> {
    let (key, token, instance, name, role, opened_at, args): (_, _, _, _, _, Time, _) = row.try_into()?;
    Ok(TaskInfo { id: TaskId { key, token }, instance, name, role, opened_at: opened_at.timestamp(), args })
}

pub fn tasks(db: &Connection, filter: &TaskFilter) -> Result<Vec<TaskInfo>> {
    let of_instance = if filter.instance.is_some() { "id = ?1" } else { "?1 IS NULL" };
    let sql = format!(
        "{SELECT_TASKS} WHERE state = 0 AND {of_instance} AND (?2 IS NULL OR role = ?2) AND (?3 IS NULL OR name = ?3)
         ORDER BY opened_at, wf_tasks.rowid LIMIT ?4"
    );
    rows::all(db, &sql, params![filter.instance, filter.role, filter.name, filter.limit], task_row)
}

pub fn task(db: &Connection, id: TaskId) -> Result<TaskInfo> {
    let task =
        rows::one(db, &format!("{SELECT_TASKS} WHERE key = ? AND token = ?"), params![id.key, id.token], task_row)?;
    Ok(task.ok_or_else(|| Error::UnknownTask { id: id.to_string() })?)
}
