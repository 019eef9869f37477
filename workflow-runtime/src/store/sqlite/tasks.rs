//! Work for people.

use rusqlite::{Connection, Row, params};

use super::{Result, Tx, rows};
use crate::machine::{EntryKind, Input, TaskTerms, Token};
use crate::store::rules::{self, TaskState};
use crate::store::{Key, TaskAction};
use crate::time::Time;
use crate::value::Value;
use crate::{Actor, Error, TaskFilter, TaskId, TaskInfo};

const SELECT: &str = "SELECT key, t.token, id, name, role, assignee, excluded, priority, due, opened_at, args, state
                      FROM wf_tasks t JOIN wf_runs USING (key)";

/// No name has a line break in it, so SQL can search this for one.
fn lines<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    names.into_iter().fold(String::new(), |lines, name| lines + "\n" + name + "\n")
}

fn task_row(row: &Row) -> rusqlite::Result<(TaskInfo, TaskState)> {
    let (key, token, instance, name, role, assignee, excluded, priority, due, opened_at, args, state) =
        row.try_into()?;
    let excluded: String = excluded;
    let excluded = excluded.lines().filter(|line| !line.is_empty()).map(str::to_owned).collect();
    let (id, due, opened_at) = (TaskId { key, token }, Option::map(due, Time::timestamp), Time::timestamp(opened_at));
    Ok((TaskInfo { id, name, instance, role, assignee, excluded, priority, due, opened_at, args }, state))
}

pub fn task(db: &Connection, id: TaskId) -> Result<(TaskInfo, TaskState)> {
    let task = rows::one(db, &format!("{SELECT} WHERE key = ? AND t.token = ?"), params![id.key, id.token], task_row)?;
    Ok(task.ok_or_else(|| Error::UnknownTask { id: id.to_string() })?)
}

pub fn open_tasks(db: &Connection, filter: &TaskFilter, now: Time) -> Result<Vec<TaskInfo>> {
    let TaskFilter { instance, role, name, assignee, available_to, is_overdue, after, limit } = filter;
    let of_instance = if instance.is_some() { "id = ?1" } else { "?1 IS NULL" };
    let after = after.map(|id| {
        rows::the::<(i32, i64)>(
            db,
            "SELECT priority, rowid FROM wf_tasks WHERE key = ? AND token = ?",
            params![id.key, id.token],
        )
    });
    let (priority, rowid) = after.transpose()?.unwrap_or((i32::MAX, 0));
    let (person, roles) =
        (available_to.as_ref().map(Actor::name), available_to.as_ref().and_then(Actor::roles).map(lines));
    let mut tasks = Vec::new();
    // The rest of one priority, then the lower ones: each is a range of the index.
    for range in ["priority = ?9 AND t.rowid > ?10", "priority < ?9 AND ?10 = ?10"] {
        let sql = format!(
            "{SELECT} WHERE state = 0 AND {of_instance} AND {range}
                 AND (?2 IS NULL OR role = ?2) AND (?3 IS NULL OR name = ?3) AND (?4 IS NULL OR assignee = ?4)
                 AND (?5 IS NULL OR due <= ?5)
                 AND (?6 IS NULL OR assignee = ?6 OR (assignee IS NULL AND NOT instr(excluded, char(10) || ?6 || char(10))
                     AND (role IS NULL OR ?7 IS NULL OR instr(?7, char(10) || role || char(10)))))
             ORDER BY priority DESC, t.rowid LIMIT ?8"
        );
        let (due, room) = (is_overdue.then_some(now.0), *limit as usize - tasks.len());
        let found = rows::all(
            db,
            &sql,
            params![instance, role, name, assignee, due, person, roles, room, priority, rowid],
            task_row,
        )?;
        tasks.extend(found.into_iter().map(|(task, _)| task));
    }
    Ok(tasks)
}

impl Tx<'_> {
    pub fn open_task(&self, key: Key, token: Token, name: &str, args: &Value, terms: &TaskTerms) -> Result<()> {
        let TaskTerms { role, assignee, excluded, priority, due } = terms;
        let (role, assignee, excluded) = (role.as_deref(), assignee.as_deref(), lines(excluded.iter().map(|it| &**it)));
        let row =
            params![key, token, name, role, assignee, excluded, priority, due.map(|it| it.0), self.now.0, args.bytes()];
        self.execute("INSERT INTO wf_tasks VALUES (?, ?, 0, ?, ?, ?, ?, ?, ?, ?, ?)", row).map(drop)
    }

    pub fn escalate_task(&self, key: Key, token: Token, role: &str) -> Result<()> {
        let sql = "UPDATE wf_tasks SET role = ?, assignee = NULL WHERE key = ? AND token = ? AND state = 0";
        self.execute(sql, params![role, key, token]).map(drop)
    }

    /// Also if it was completed in the meantime: that answer will not be used.
    pub fn withdraw_task(&self, key: Key, token: Token) -> Result<()> {
        let sql = "UPDATE wf_tasks SET state = ? WHERE key = ? AND token = ?";
        self.execute(sql, params![TaskState::Withdrawn as i64, key, token]).map(drop)
    }

    pub fn act_on_task(&self, id: TaskId, action: &TaskAction, actor: Option<&Actor>) -> Result<()> {
        let ((task, state), TaskId { key, token }) = (task(self.db, id)?, id);
        let assignee = rules::task_action(&task, state, action, actor)?;
        let name = task.name.as_str().into();
        let (state, input) = if let TaskAction::Complete { value, .. } = action {
            (TaskState::Completed, Input::TaskDone { token, name, value: value.clone() })
        } else {
            let content = Some(assignee.map_or_else(Value::unit, Value::text));
            (
                TaskState::Open,
                Input::Note { kind: EntryKind::TaskAssigned, name: Some(name), token: Some(token), content },
            )
        };
        let sql = "UPDATE wf_tasks SET state = ?, assignee = ? WHERE key = ? AND token = ?";
        self.execute(sql, params![state as i64, assignee, key, token])?;
        self.append_input(key, actor.map(Actor::name), &input).map(drop)
    }
}
