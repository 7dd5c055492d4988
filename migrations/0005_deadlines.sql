-- These tables name pipelines as text, since what users have said outlives a pipeline's history.

-- What a user has said that a pipeline, or one of its steps, comes after.
CREATE TABLE dependencies (
    pipeline TEXT NOT NULL,
    -- Empty for the pipeline as a whole.
    step     TEXT NOT NULL,
    -- JSON: the names of pipelines, or of its other steps.
    after    TEXT NOT NULL,
    PRIMARY KEY (pipeline, step)
) STRICT, WITHOUT ROWID;

-- The steps that a user has said a run is complete without.
CREATE TABLE optional_steps (
    pipeline TEXT NOT NULL,
    step     TEXT NOT NULL,
    PRIMARY KEY (pipeline, step)
) STRICT, WITHOUT ROWID;

CREATE TABLE deadlines (
    pipeline   TEXT PRIMARY KEY,
    -- JSON
    recurrence TEXT NOT NULL,
    set_ms     INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- How recent deadlines last stood, so that each change gives one event. The record itself is worked
-- out from the runs.
CREATE TABLE deadline_states (
    pipeline       TEXT NOT NULL,
    arrival_ms     INTEGER NOT NULL,
    -- 0 unless it is a booking's.
    reservation_id INTEGER NOT NULL,
    deadline_ms    INTEGER NOT NULL,
    result         TEXT,
    at_risk        INTEGER NOT NULL,
    missed         INTEGER NOT NULL,
    PRIMARY KEY (pipeline, arrival_ms, reservation_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX deadline_states_by_time ON deadline_states (deadline_ms);

-- The recent runs that have had an event of some kind.
CREATE TABLE announced_runs (
    pipeline TEXT NOT NULL,
    run      TEXT NOT NULL,
    kind     TEXT NOT NULL,
    at_ms    INTEGER NOT NULL,
    PRIMARY KEY (pipeline, run, kind)
) STRICT, WITHOUT ROWID;

-- The history revision up to which failed runs have been looked for.
ALTER TABLE state ADD COLUMN announced_revision INTEGER NOT NULL DEFAULT 0;
UPDATE state SET announced_revision = history_revision;

-- Open bookings are indexed by day, and within it by reservation. In exact order of time, each
-- occurrence of a new reservation would land on another page, which its commit then has to write.
DROP INDEX bookings_by_deadline;
CREATE INDEX open_bookings_by_day
    ON bookings (closed, arrival_ms / 86400000, reservation_id, arrival_ms) WHERE closed = 0;
CREATE INDEX closed_bookings_by_deadline ON bookings (closed, deadline_ms) WHERE closed = 1;
CREATE INDEX bookings_by_reservation ON bookings (reservation_id, deadline_ms);
CREATE INDEX reservations_by_pipeline ON reservations (pipeline) WHERE pipeline IS NOT NULL;
