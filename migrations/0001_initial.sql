-- Times are epoch milliseconds. Columns noted as JSON hold the serde forms of Rust types, which
-- therefore may gain optional fields and nothing else.

-- One row.
CREATE TABLE state (
    -- Rises by one for each run that changes.
    history_revision INTEGER NOT NULL,
    -- Rises with each commit of the engine, which reloads if another process got there first.
    engine_revision  INTEGER NOT NULL,
    -- JSON: the nodes and queues that the reservations were made against.
    cluster          TEXT,
    -- Stands for the ResourceManager's start in the ids of YARN's routes.
    created_ms       INTEGER NOT NULL,
    -- How many reservation ids those routes have issued.
    yarn_ids         INTEGER NOT NULL,
    -- In the names of what it books in other clusters.
    tag              TEXT NOT NULL
) STRICT;
INSERT INTO state VALUES (0, 0, NULL, unixepoch() * 1000, 0, lower(hex(randomblob(4))));

-- History ---------------------------------------------------------------------------------------

CREATE TABLE pipelines (
    id       INTEGER PRIMARY KEY,
    name     TEXT NOT NULL UNIQUE,
    -- The history revision at which its runs last changed.
    revision INTEGER NOT NULL,
    -- JSON: an estimate that is served in place of a new one.
    pinned   TEXT,
    pinned_revision INTEGER
) STRICT;

-- The columns after `excluded` summarise the run's jobs, so that runs can be chosen by index.
CREATE TABLE runs (
    id          INTEGER PRIMARY KEY,
    pipeline_id INTEGER NOT NULL REFERENCES pipelines ON DELETE CASCADE,
    name        TEXT NOT NULL,
    excluded    INTEGER NOT NULL DEFAULT 0,
    submit_ms   INTEGER NOT NULL,
    -- It held containers and succeeded, so it shows its whole demand.
    whole       INTEGER NOT NULL,
    UNIQUE (pipeline_id, name)
) STRICT;
CREATE INDEX runs_by_time ON runs (pipeline_id, submit_ms, name);

CREATE TABLE jobs (
    id          INTEGER PRIMARY KEY,
    run_id      INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    -- For a job from a cluster's log: the cluster and its id there. Otherwise NULL, and the job is
    -- known by its run and its `job`.
    identity    TEXT UNIQUE,
    -- Its pipeline and run were given, so regrouping leaves it alone.
    placed      INTEGER NOT NULL,
    job         TEXT NOT NULL,
    cluster     TEXT,
    name        TEXT,
    user        TEXT,
    queue       TEXT,
    source      TEXT NOT NULL,
    status      TEXT NOT NULL,
    submit_ms   INTEGER NOT NULL,
    start_ms    INTEGER NOT NULL,
    finish_ms   INTEGER NOT NULL,
    input_bytes REAL,
    gang        INTEGER NOT NULL,
    throttled   INTEGER NOT NULL,
    -- JSON: the few named facts kept from its log.
    details     TEXT NOT NULL,
    -- JSON: for each container size, its count over time since start_ms.
    containers  TEXT NOT NULL,
    -- JSON: the same for what a throttled job would have held had it never waited.
    wanted      TEXT NOT NULL
) STRICT;
CREATE INDEX jobs_by_run ON jobs (run_id, job);

-- What is known of a job whose log comes in pieces, so that a later import can add to it.
CREATE TABLE fragments (
    identity TEXT NOT NULL REFERENCES jobs (identity) ON DELETE CASCADE,
    source   TEXT NOT NULL,
    body     TEXT NOT NULL,
    PRIMARY KEY (identity, source)
) STRICT;

-- Users' patterns for grouping jobs. The first that matches wins.
CREATE TABLE rules (
    position INTEGER PRIMARY KEY,
    pattern  TEXT NOT NULL
) STRICT;

-- Estimates -------------------------------------------------------------------------------------

-- What all pipelines' past misses teach, for one set of settings. Refreshed in batches.
CREATE TABLE calibrations (
    version  INTEGER PRIMARY KEY AUTOINCREMENT,
    settings TEXT NOT NULL UNIQUE,
    -- The history revision at which it is due to be made again.
    expires  INTEGER NOT NULL,
    body     TEXT NOT NULL
) STRICT;

-- An estimate is current while its pipeline's revision and its calibration are.
CREATE TABLE estimates (
    id          INTEGER PRIMARY KEY,
    pipeline_id INTEGER NOT NULL REFERENCES pipelines ON DELETE CASCADE,
    settings    TEXT NOT NULL,
    revision    INTEGER NOT NULL,
    calibration INTEGER,
    body        TEXT NOT NULL,
    UNIQUE (pipeline_id, settings)
) STRICT;

-- The plan --------------------------------------------------------------------------------------

-- What was asked for. It names its pipeline as text, since it outlives the pipeline's history.
CREATE TABLE reservations (
    id              INTEGER PRIMARY KEY AUTOINCREMENT,
    -- JSON. The next four columns repeat parts of it, so that they can be searched.
    definition      TEXT NOT NULL,
    request_key     TEXT,
    pipeline        TEXT,
    queue           TEXT NOT NULL,
    follows         INTEGER NOT NULL,
    -- The revision of its pipeline whose estimate it was last given.
    followed        INTEGER,
    accepted_ms     INTEGER NOT NULL,
    cancelled       INTEGER NOT NULL,
    last_occurrence INTEGER NOT NULL,
    -- The first arrival that is beyond the horizon, and so has no booking yet.
    next_arrival_ms INTEGER
) STRICT;
CREATE INDEX reservations_by_key ON reservations (request_key) WHERE request_key IS NOT NULL;
CREATE INDEX following_reservations ON reservations (pipeline, followed) WHERE follows;

-- Where it was placed: one row for each occurrence, and so one for a one-off reservation.
CREATE TABLE bookings (
    reservation_id INTEGER NOT NULL REFERENCES reservations ON DELETE CASCADE,
    occurrence     INTEGER NOT NULL,
    arrival_ms     INTEGER NOT NULL,
    deadline_ms    INTEGER NOT NULL,
    status         TEXT NOT NULL,
    start_ms       INTEGER NOT NULL,
    -- JSON: a skyline and its containers, counted from start_ms.
    shape          TEXT NOT NULL,
    undersized     INTEGER NOT NULL,
    claimed        INTEGER NOT NULL,
    jobs_done      INTEGER NOT NULL,
    extended       INTEGER NOT NULL,
    at_risk        INTEGER NOT NULL,
    closed         INTEGER NOT NULL,
    late           INTEGER NOT NULL,
    -- Of the last of its applications to end.
    finish_ms      INTEGER,
    outcome        TEXT,
    -- JSON: what its ended applications held, as amount times seconds by resource.
    used           TEXT NOT NULL DEFAULT '{}',
    PRIMARY KEY (reservation_id, occurrence)
) STRICT, WITHOUT ROWID;
CREATE INDEX bookings_by_deadline ON bookings (closed, deadline_ms);

CREATE TABLE maintenance_windows (
    id     INTEGER PRIMARY KEY AUTOINCREMENT,
    end_ms INTEGER NOT NULL,
    -- JSON
    body   TEXT NOT NULL
) STRICT;

-- What `skyline apply` last saw of our bookings in another cluster.
CREATE TABLE deliveries (
    name     TEXT NOT NULL,
    target   TEXT NOT NULL,
    id       TEXT,
    start_ms INTEGER NOT NULL,
    end_ms   INTEGER NOT NULL,
    digest   TEXT NOT NULL,
    PRIMARY KEY (name, target)
) STRICT, WITHOUT ROWID;

-- Live work -------------------------------------------------------------------------------------

-- Nodes that an agent runs, and declared nodes that were ever drained. The rest are in state.cluster.
CREATE TABLE nodes (
    name     TEXT PRIMARY KEY,
    rack     TEXT NOT NULL,
    label    TEXT,
    -- JSON
    capacity TEXT NOT NULL,
    agent    TEXT,
    draining INTEGER NOT NULL,
    lost     INTEGER NOT NULL
) STRICT;

CREATE TABLE applications (
    id             INTEGER PRIMARY KEY AUTOINCREMENT,
    name           TEXT NOT NULL,
    queue          TEXT NOT NULL,
    user           TEXT,
    pipeline       TEXT,
    reservation_id INTEGER REFERENCES reservations,
    occurrence     INTEGER NOT NULL DEFAULT 0,
    priority       INTEGER NOT NULL,
    submit_ms      INTEGER NOT NULL,
    start_ms       INTEGER,
    finish_ms      INTEGER,
    outcome        TEXT,
    -- JSON: the container whose command failed it.
    failure        TEXT,
    throttled      INTEGER NOT NULL
) STRICT;
CREATE INDEX live_applications ON applications (id) WHERE finish_ms IS NULL;
CREATE INDEX applications_by_reservation ON applications (reservation_id)
    WHERE reservation_id IS NOT NULL;

CREATE TABLE requests (
    application_id INTEGER NOT NULL REFERENCES applications ON DELETE CASCADE,
    position       INTEGER NOT NULL,
    asked_ms       INTEGER NOT NULL,
    -- JSON
    body           TEXT NOT NULL,
    PRIMARY KEY (application_id, position)
) STRICT, WITHOUT ROWID;

-- Ended containers stay: they give a request's progress, and the application's run.
CREATE TABLE containers (
    id             INTEGER PRIMARY KEY AUTOINCREMENT,
    application_id INTEGER NOT NULL REFERENCES applications ON DELETE CASCADE,
    request        INTEGER NOT NULL,
    -- Its number within the request. A container that replaces a lost one has the same.
    number         INTEGER NOT NULL,
    node           TEXT NOT NULL,
    start_ms       INTEGER NOT NULL,
    preempt_ms     INTEGER,
    end_ms         INTEGER,
    exit           TEXT,
    -- As an agent reported them.
    exit_code      INTEGER,
    peak_memory_mb INTEGER
) STRICT;
CREATE INDEX containers_by_request ON containers (application_id, request, exit);

-- What commands printed, in the order that it arrived.
CREATE TABLE output (
    id             INTEGER PRIMARY KEY AUTOINCREMENT,
    application_id INTEGER NOT NULL REFERENCES applications ON DELETE CASCADE,
    container_id   INTEGER NOT NULL,
    stream         TEXT NOT NULL,
    -- The length of the stream up to the end of these bytes.
    length         INTEGER NOT NULL,
    bytes          BLOB NOT NULL,
    UNIQUE (container_id, stream, length)
) STRICT;
CREATE INDEX output_by_application ON output (application_id, id);

-- Operations ------------------------------------------------------------------------------------

-- What has happened to reservations.
CREATE TABLE events (
    id             INTEGER PRIMARY KEY AUTOINCREMENT,
    at_ms          INTEGER NOT NULL,
    kind           TEXT NOT NULL,
    reservation_id INTEGER NOT NULL,
    -- JSON
    occurrences    TEXT NOT NULL,
    detail         TEXT NOT NULL
) STRICT;
CREATE INDEX events_by_reservation ON events (reservation_id);

CREATE TABLE tokens (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    -- SHA-256. A token is 256 random bits, so a slow hash would add nothing.
    hash       BLOB NOT NULL UNIQUE,
    -- NULL for the server's own.
    user       TEXT,
    role       TEXT NOT NULL,
    created_ms INTEGER NOT NULL,
    revoked_ms INTEGER
) STRICT;

-- Who changed what. A row is committed with its change.
CREATE TABLE audit (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    at_ms    INTEGER NOT NULL,
    user     TEXT,
    token_id INTEGER,
    origin   TEXT NOT NULL,
    action   TEXT NOT NULL,
    subject  TEXT NOT NULL
) STRICT;
