//! The shapes that instances point to.

use rusqlite::{Connection, params};

use super::{Result, rows};
use crate::Status;
use crate::store::{ShapeRow, Successor};
use crate::time::Time;
use crate::value::Name;

pub fn all(db: &Connection) -> Result<Vec<ShapeRow>> {
    rows::all(db, "SELECT id, process, body FROM wf_shapes", [], |row| {
        Ok(ShapeRow { id: row.get(0)?, process: row.get(1)?, body: row.get(2)? })
    })
}

pub fn add(db: &Connection, shapes: &[(Name, Vec<u8>)]) -> Result<Vec<ShapeRow>> {
    for (process, body) in shapes {
        db.execute(
            "INSERT INTO wf_shapes (process, body) SELECT ?1, ?2
             WHERE NOT EXISTS (SELECT 1 FROM wf_shapes WHERE process = ?1 AND body = ?2)",
            params![&**process, body],
        )?;
    }
    all(db)
}

/// One scan of the instances for a new build, and none for a restart.
pub fn set_successors(db: &Connection, successors: &[Successor], now: Time) -> Result<()> {
    let mut woken = Vec::new();
    for Successor { of, is, wakes } in successors {
        let is_news =
            db.execute("UPDATE wf_shapes SET successor = ?2 WHERE id = ?1 AND successor IS NOT ?2", [of, is])? > 0;
        woken.extend((is_news && *wakes).then(|| of.to_string()));
    }
    if !woken.is_empty() {
        let sql = format!(
            "UPDATE wf_states SET wake_at = ?1
             WHERE shape IN ({}) AND status <= ?2 AND frozen = 0 AND (wake_at IS NULL OR wake_at > ?1)",
            woken.join(",")
        );
        db.execute(&sql, params![now.0, Status::LAST_OPEN as i64])?;
    }
    Ok(())
}
