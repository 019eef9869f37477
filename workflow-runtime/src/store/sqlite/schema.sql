-- Times are microseconds since the Unix epoch. Blobs are MessagePack.

CREATE TABLE wf_format (version INTEGER NOT NULL) STRICT;

-- What never changes about one run of an instance id.
CREATE TABLE wf_runs (
    key        INTEGER PRIMARY KEY AUTOINCREMENT,
    id         TEXT NOT NULL,
    process    TEXT NOT NULL,
    uid        BLOB NOT NULL,
    created_at INTEGER NOT NULL,
    created_by TEXT,
    -- The run that started it, the token of that call, and the `Link` between them.
    parent     INTEGER,
    token      INTEGER,
    link       INTEGER,
    queue      TEXT,
    input      BLOB NOT NULL
) STRICT;
CREATE INDEX wf_runs_by_id ON wf_runs (id);
CREATE INDEX wf_runs_by_parent ON wf_runs (parent, token) WHERE parent IS NOT NULL;

-- The runs with an order key that have not ended. The first of each queue is the one that may run.
CREATE TABLE wf_queues (
    queue TEXT NOT NULL,
    key   INTEGER NOT NULL,
    PRIMARY KEY (queue, key)
) STRICT, WITHOUT ROWID;

-- The row that a turn rewrites.
CREATE TABLE wf_states (
    key        INTEGER PRIMARY KEY,
    -- The id of its newest history row, or 0.
    version    INTEGER NOT NULL,
    status     INTEGER NOT NULL,
    -- Why inputs do not wake it, as bits. 1: it is held by a fault. 2: it is paused. 4: it is queued.
    frozen     INTEGER NOT NULL,
    -- When it is due. NULL: only an input wakes it. -1: the worker owns it. -2: and has mail to fetch.
    wake_at    INTEGER,
    -- The last input that was accepted, and the last that was applied.
    inbox_seq  INTEGER NOT NULL,
    read_seq   INTEGER NOT NULL,
    shape      INTEGER,
    updated_at INTEGER NOT NULL,
    ended_at   INTEGER,
    reason     TEXT,
    -- Its first threads, or, once it has ended, its result.
    state      BLOB NOT NULL
) STRICT;
CREATE INDEX wf_states_due ON wf_states (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX wf_states_faulted ON wf_states (key) WHERE frozen & 1;
CREATE INDEX wf_states_ended ON wf_states (ended_at) WHERE ended_at IS NOT NULL;

-- Large values and further threads, written only when they change.
CREATE TABLE wf_parts (
    key  INTEGER NOT NULL,
    part INTEGER NOT NULL,
    body BLOB NOT NULL,
    PRIMARY KEY (key, part)
) STRICT;

-- Inputs that are not yet applied, and events that are not yet taken.
CREATE TABLE wf_inbox (
    key   INTEGER NOT NULL,
    seq   INTEGER NOT NULL,
    at    INTEGER NOT NULL,
    actor TEXT,
    body  BLOB NOT NULL,
    -- The start of the next run, should this one end without taking the event.
    start BLOB,
    PRIMARY KEY (key, seq)
) STRICT;

-- The de-duplication ids that senders gave.
CREATE TABLE wf_sent (
    id       TEXT NOT NULL,
    dedup_id TEXT NOT NULL,
    key      INTEGER NOT NULL,
    seq      INTEGER NOT NULL,
    PRIMARY KEY (id, dedup_id)
) STRICT, WITHOUT ROWID;

-- Each row points to the instance's row before it. With no index, a whole batch appends to one page.
CREATE TABLE wf_history (
    id       INTEGER PRIMARY KEY,
    previous INTEGER NOT NULL,
    body     BLOB NOT NULL
) STRICT;

CREATE TABLE wf_tasks (
    key       INTEGER NOT NULL,
    token     INTEGER NOT NULL,
    state     INTEGER NOT NULL,
    name      TEXT NOT NULL,
    role      TEXT,
    assignee  TEXT,
    -- Names, each with a line break on both sides.
    excluded  TEXT NOT NULL,
    -- Whether only an actor may complete it, and whether the process gave it an assignee.
    named     INTEGER NOT NULL,
    assigned  INTEGER NOT NULL,
    priority  INTEGER NOT NULL,
    due       INTEGER,
    opened_at INTEGER NOT NULL,
    args      BLOB NOT NULL,
    PRIMARY KEY (key, token)
) STRICT;
CREATE INDEX wf_tasks_open ON wf_tasks (priority DESC) WHERE state = 0;

-- The roles that tasks are still to pass to. One binds from its time on, whether or not its instance runs.
CREATE TABLE wf_escalations (
    key   INTEGER NOT NULL,
    token INTEGER NOT NULL,
    at    INTEGER NOT NULL,
    role  TEXT NOT NULL,
    PRIMARY KEY (key, token, at)
) STRICT, WITHOUT ROWID;

-- The latest attempt of each step that is external or has caps. A new attempt goes to the back.
CREATE TABLE wf_work (
    key       INTEGER NOT NULL,
    token     INTEGER NOT NULL,
    -- 0: offered. 1: begun, under a lease. 2: over. 3: parked. 4: granted to the worker, which has not begun it.
    state     INTEGER NOT NULL,
    name      TEXT NOT NULL,
    attempt   INTEGER NOT NULL,
    lease     INTEGER NOT NULL,
    until     INTEGER,
    -- From then on it gets no lease.
    expires   INTEGER,
    cancelled INTEGER NOT NULL,
    args      BLOB NOT NULL,
    PRIMARY KEY (key, token)
) STRICT;
CREATE INDEX wf_work_offered ON wf_work (name) WHERE state = 0;
CREATE INDEX wf_work_leased ON wf_work (name, until) WHERE state = 1;
CREATE INDEX wf_work_granted ON wf_work (name, until) WHERE state = 4;

-- The offers of a frozen instance keep their places, but outside the index, so that no lease has to skip them.
CREATE TRIGGER wf_work_parking AFTER UPDATE OF frozen ON wf_states WHEN (old.frozen = 0) <> (new.frozen = 0)
BEGIN
    UPDATE wf_work SET state = iif(new.frozen, 3, 0) WHERE key = new.key AND state IN (0, 3);
END;

-- The caps of those steps, as the latest worker to start has them.
CREATE TABLE wf_caps (
    name        TEXT PRIMARY KEY,
    is_external INTEGER NOT NULL,
    concurrency INTEGER,
    rate        INTEGER,
    period      INTEGER
) STRICT, WITHOUT ROWID;

-- When the latest `rate` attempts of a step began, numbered in order.
CREATE TABLE wf_leases (
    name   TEXT NOT NULL,
    number INTEGER NOT NULL,
    at     INTEGER NOT NULL,
    PRIMARY KEY (name, number)
) STRICT, WITHOUT ROWID;

CREATE TABLE wf_exposed (
    key   INTEGER NOT NULL,
    name  TEXT NOT NULL,
    value BLOB NOT NULL,
    PRIMARY KEY (key, name)
) STRICT;

CREATE TABLE wf_replies (
    key   INTEGER NOT NULL,
    seq   INTEGER NOT NULL,
    value BLOB NOT NULL,
    PRIMARY KEY (key, seq)
) STRICT;

-- Shared data. A row without a value is the lease of whoever is loading one, and its version is the holder.
CREATE TABLE wf_data (
    name       TEXT NOT NULL,
    key        TEXT NOT NULL,
    version    INTEGER NOT NULL,
    expires_at INTEGER,
    value      BLOB,
    PRIMARY KEY (name, key)
) STRICT;
CREATE INDEX wf_data_expiry ON wf_data (expires_at) WHERE expires_at IS NOT NULL;

CREATE TABLE wf_shapes (
    id      INTEGER PRIMARY KEY,
    process TEXT NOT NULL,
    -- The shape that the latest worker to start has for this process, or 0.
    successor INTEGER,
    -- JSON, as in a shape file.
    body    BLOB NOT NULL
) STRICT;
