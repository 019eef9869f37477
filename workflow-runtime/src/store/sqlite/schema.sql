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
    input      BLOB NOT NULL
) STRICT;
CREATE INDEX wf_runs_by_id ON wf_runs (id);

-- The row that a turn rewrites.
CREATE TABLE wf_states (
    key        INTEGER PRIMARY KEY,
    -- The id of its newest history row, or 0.
    version    INTEGER NOT NULL,
    status     INTEGER NOT NULL,
    -- 1 while it is held by a fault, so that inputs do not wake it.
    frozen     INTEGER NOT NULL,
    -- When it is due. NULL: only an input wakes it. -1: the worker owns it. -2: and has mail to fetch.
    wake_at    INTEGER,
    -- The last input that was accepted, and the last that was applied.
    inbox_seq  INTEGER NOT NULL,
    read_seq   INTEGER NOT NULL,
    shape      INTEGER,
    updated_at INTEGER NOT NULL,
    reason     TEXT,
    -- Its first threads, or, once it has ended, its result.
    state      BLOB NOT NULL
) STRICT;
CREATE INDEX wf_states_due ON wf_states (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX wf_states_frozen ON wf_states (frozen) WHERE frozen <> 0;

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
    PRIMARY KEY (key, seq)
) STRICT;

-- The de-duplication ids that senders gave.
CREATE TABLE wf_sent (
    id       TEXT NOT NULL,
    dedup_id TEXT NOT NULL,
    key      INTEGER NOT NULL,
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
    opened_at INTEGER NOT NULL,
    args      BLOB NOT NULL,
    PRIMARY KEY (key, token)
) STRICT;
CREATE INDEX wf_tasks_open ON wf_tasks (opened_at) WHERE state = 0;

CREATE TABLE wf_shapes (
    id      INTEGER PRIMARY KEY,
    process TEXT NOT NULL,
    -- Why the latest worker to start cannot run instances of this shape.
    refusal TEXT,
    body    BLOB NOT NULL
) STRICT;
