//! Work for people.

use rusqlite::{Connection, Row, params};

use super::{Result, Tx, rows};
use crate::machine::{EntryKind, Input, TaskTerms, Token};
use crate::store::rules::{self, TaskRow, TaskState};
use crate::store::{Key, TaskAction};
use crate::time::Time;
use crate::value::Value;
use crate::{Actor, Error, TaskFilter, TaskId, TaskInfo};

/// Tasks as they stand at the time in the parameter `now`: the latest escalation that is due applies.
fn select(now: &str) -> String {
    format!(
        "SELECT t.key, t.token, id, name, coalesce(e.role, t.role) AS role_now,
                iif(e.role IS NULL, assignee, NULL) AS assignee_now,
                excluded, priority, due, opened_at, args, state, named, assigned
         FROM wf_tasks t JOIN wf_runs r ON r.key = t.key
         LEFT JOIN wf_escalations e ON e.key = t.key AND e.token = t.token
             AND e.at = (SELECT max(at) FROM wf_escalations WHERE key = t.key AND token = t.token AND at <= {now})"
    )
}

/// No name has a line break in it, so SQL can search this for one.
fn lines<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    names.into_iter().fold(String::new(), |lines, name| lines + "\n" + name + "\n")
}

fn task_row(row: &Row) -> rusqlite::Result<TaskRow> {
    let (
        key,
        token,
        instance,
        name,
        role,
        assignee,
        excluded,
        priority,
        due,
        opened_at,
        args,
        state,
        needs_actor,
        was_assigned,
    ) = row.try_into()?;
    let excluded: String = excluded;
    let excluded = excluded.lines().filter(|line| !line.is_empty()).map(str::to_owned).collect();
    let (id, due, opened_at) = (TaskId { key, token }, Option::map(due, Time::timestamp), Time::timestamp(opened_at));
    let info = TaskInfo { id, name, instance, role, assignee, excluded, priority, due, opened_at, args };
    Ok(TaskRow { info, state, needs_actor, was_assigned })
}

pub fn task(db: &Connection, id: TaskId, now: Time) -> Result<TaskRow> {
    let sql = format!("{} WHERE t.key = ?2 AND t.token = ?3", select("?1"));
    let task = rows::one(db, &sql, params![now.0, id.key, id.token], task_row)?;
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
    let (select, mut tasks) = (select("?11"), Vec::new());
    // The rest of one priority, then the lower ones: each is a range of the index.
    for range in ["priority = ?9 AND t.rowid > ?10", "priority < ?9 AND ?10 = ?10"] {
        let sql = format!(
            "{select} WHERE state = 0 AND {of_instance} AND {range}
                 AND (?2 IS NULL OR role_now = ?2) AND (?3 IS NULL OR name = ?3) AND (?4 IS NULL OR assignee_now = ?4)
                 AND (?5 IS NULL OR due <= ?5)
                 AND (?6 IS NULL OR assignee_now = ?6 OR (assignee_now IS NULL
                     AND NOT instr(excluded, char(10) || ?6 || char(10))
                     AND (role_now IS NULL OR ?7 IS NULL OR instr(?7, char(10) || role_now || char(10)))))
             ORDER BY priority DESC, t.rowid LIMIT ?8"
        );
        let (due, room) = (is_overdue.then_some(now.0), *limit as usize - tasks.len());
        let found = rows::all(
            db,
            &sql,
            params![instance, role, name, assignee, due, person, roles, room, priority, rowid, now.0],
            task_row,
        )?;
        tasks.extend(found.into_iter().map(|task| task.info));
    }
    Ok(tasks)
}

impl Tx<'_> {
    pub fn open_task(&self, key: Key, token: Token, name: &str, args: &Value, terms: &TaskTerms) -> Result<()> {
        let TaskTerms { role, assignee, excluded, needs_actor, priority, due, escalations } = terms;
        let (role, assignee, excluded) = (role.as_deref(), assignee.as_deref(), lines(excluded.iter().map(|it| &**it)));
        let (has_assignee, due, args) = (assignee.is_some(), due.map(|it| it.0), args.bytes());
        let row = params![
            key,
            token,
            name,
            role,
            assignee,
            excluded,
            needs_actor,
            has_assignee,
            priority,
            due,
            self.now.0,
            args
        ];
        self.execute("INSERT INTO wf_tasks VALUES (?, ?, 0, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)?;
        for (at, role) in escalations {
            self.execute("REPLACE INTO wf_escalations VALUES (?, ?, ?, ?)", params![key, token, at.0, &**role])?;
        }
        Ok(())
    }

    /// Moves the escalations up to `until` into the task's row, so that each takes its assignee away only once.
    pub fn escalate_task(&self, key: Key, token: Token, until: Time) -> Result<()> {
        let sql = "SELECT role FROM wf_escalations WHERE key = ? AND token = ? AND at <= ? ORDER BY at DESC LIMIT 1";
        let due = params![key, token, until.0];
        let Some(role) = rows::one(self.db, sql, due, |row| row.get::<_, String>(0))? else { return Ok(()) };
        self.execute("DELETE FROM wf_escalations WHERE key = ? AND token = ? AND at <= ?", due)?;
        let sql = "UPDATE wf_tasks SET role = ?, assignee = NULL WHERE key = ? AND token = ? AND state = 0";
        self.execute(sql, params![role, key, token]).map(drop)
    }

    /// Also if it was completed in the meantime: that answer will not be used.
    pub fn withdraw_task(&self, key: Key, token: Token) -> Result<()> {
        let sql = "UPDATE wf_tasks SET state = ? WHERE key = ? AND token = ?";
        self.execute(sql, params![TaskState::Withdrawn as i64, key, token]).map(drop)
    }

    pub fn act_on_task(&self, id: TaskId, action: &TaskAction, actor: Option<&Actor>) -> Result<()> {
        let (task, TaskId { key, token }) = (task(self.db, id, self.now)?, id);
        let assignee = rules::task_action(&task, action, actor)?;
        self.escalate_task(key, token, self.now)?;
        let name = task.info.name.as_str().into();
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
