-- Events ----------------------------------------------------------------------------------------

-- An event may now be about a pipeline or a source alone. Its reservation_id is then 0.
ALTER TABLE events ADD COLUMN pipeline TEXT;
UPDATE events SET pipeline = (SELECT pipeline FROM reservations WHERE id = reservation_id);
CREATE INDEX events_by_pipeline ON events (pipeline) WHERE pipeline IS NOT NULL;

-- What the logs cover ---------------------------------------------------------------------------

-- Times for which imports have brought a pipeline's logs. Its spans never overlap or touch.
CREATE TABLE pipeline_spans (
    pipeline_id   INTEGER NOT NULL REFERENCES pipelines ON DELETE CASCADE,
    start_ms      INTEGER NOT NULL,
    end_ms        INTEGER NOT NULL,
    -- The logs had jobs that were still running.
    shows_running INTEGER NOT NULL,
    PRIMARY KEY (pipeline_id, end_ms)
) STRICT, WITHOUT ROWID;

-- Folders and commands that are watched. A command's arguments are never stored.
CREATE TABLE sources (
    id             INTEGER PRIMARY KEY,
    name           TEXT NOT NULL UNIQUE,
    quiet_after_ms INTEGER NOT NULL,
    added_ms       INTEGER NOT NULL,
    polled_ms      INTEGER,
    -- The last poll that showed it to be alive. A command is asked from here on.
    heard_ms       INTEGER,
    -- Why the last poll failed.
    error          TEXT,
    -- The last event about it said that it had gone quiet.
    said_quiet     INTEGER NOT NULL DEFAULT 0
) STRICT;

-- As pipeline_spans. They count for every pipeline that the source has delivered, so a poll changes
-- one row however many pipelines there are.
CREATE TABLE source_spans (
    source_id     INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    start_ms      INTEGER NOT NULL,
    end_ms        INTEGER NOT NULL,
    shows_running INTEGER NOT NULL,
    PRIMARY KEY (source_id, end_ms)
) STRICT, WITHOUT ROWID;

CREATE TABLE pipeline_sources (
    pipeline_id INTEGER NOT NULL REFERENCES pipelines ON DELETE CASCADE,
    source_id   INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    PRIMARY KEY (pipeline_id, source_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX pipeline_sources_by_source ON pipeline_sources (source_id);

-- Webhooks --------------------------------------------------------------------------------------

-- How far each webhook has got through the events. Its address and its secret are never stored.
CREATE TABLE webhooks (
    -- A salted digest of its name, or of its address if it has no name.
    key          TEXT PRIMARY KEY,
    -- Every event up to this one has been delivered, filtered out or dropped.
    event_id     INTEGER NOT NULL,
    delivered_ms INTEGER,
    dropped      INTEGER NOT NULL DEFAULT 0,
    -- How many of those its receiver has not been told of yet.
    untold       INTEGER NOT NULL DEFAULT 0,
    -- Why the last attempt failed.
    error        TEXT
) STRICT, WITHOUT ROWID;
