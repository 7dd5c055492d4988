-- Format 2. From here on, a column noted as JSON holds a record of `src/store/records`.

-- History ---------------------------------------------------------------------------------------

-- What only some logs tell about a job. It is a table of its own because adding a column to a
-- strict table makes SQLite check every row.
CREATE TABLE job_extras (
    job_id   INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    -- NULL where the step is simply the job's name.
    step     TEXT,
    -- JSON: every attempt, oldest first, with its cause of failure and its measured use.
    attempts TEXT NOT NULL,
    -- JSON: its launch settings.
    launch   TEXT NOT NULL,
    -- The zone that its log was read in, if the user named one.
    timezone TEXT
) STRICT;

-- Agents' measurements were kept only as a detail. With one container size, they are of that size.
INSERT INTO job_extras (job_id, attempts, launch)
SELECT id,
       json_array(json_object('status', status, 'used', json_array(json_object(
           'size', containers -> '$[0].size',
           'peak_memory_mb', CAST(details ->> 'peak_memory_mb' AS INTEGER))))),
       '{}'
FROM jobs
WHERE source = 'scheduler' AND json_array_length(containers) = 1
    AND CAST(details ->> 'peak_memory_mb' AS INTEGER) > 0;

-- The jobs whose pipeline is worked out from their names. Only jobs of one family are compared.
CREATE TABLE grouped_jobs (
    job_id INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    family TEXT NOT NULL,
    -- Why it is in its pipeline. NULL until its family is first grouped.
    reason TEXT
) STRICT;
CREATE INDEX grouped_jobs_by_family ON grouped_jobs (family);

-- The build that worked the families out. Any other works them out again before it groups.
ALTER TABLE state ADD COLUMN families_code_version TEXT;

-- Its jobs were grouped one at a time, by format 1. They stay in it until a user regroups them.
ALTER TABLE pipelines ADD COLUMN grouped_by_format_1 INTEGER NOT NULL DEFAULT 0;
UPDATE pipelines SET grouped_by_format_1 = 1;

-- The names of pipelines that regrouping has emptied, and where most of their jobs went.
CREATE TABLE former_names (
    name     TEXT PRIMARY KEY,
    pipeline TEXT NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX former_names_by_pipeline ON former_names (pipeline);

-- The plan --------------------------------------------------------------------------------------

-- A reservation now keeps all the options of its estimate. Format 1 kept only those in the request,
-- so the config's are recovered from the cached estimate that was booked, or else from the newest
-- that was made for a particular day, as a reservation's are. The inner patch drops the nulls.
UPDATE reservations SET definition = json_set(
    json_remove(definition, '$.follows'),
    '$.sizing', json_object(
        'options', json_patch(
            coalesce((SELECT json_remove(settings, '$.weekday', '$.from_submission')
                      FROM (SELECT settings, estimates.id, body -> '$.skyline'
                                = definition -> '$.need.usual.whole.skyline' AS booked
                            FROM estimates JOIN pipelines ON pipelines.id = pipeline_id
                            WHERE name = pipeline AND settings ->> 'weekday' IS NOT NULL)
                      ORDER BY booked DESC, id DESC LIMIT 1), '{}'),
            json_patch('{}', definition -> '$.follows.estimate')),
        'jobs', definition -> '$.follows.jobs',
        'follows', json('true')))
WHERE json_type(definition, '$.follows') = 'object';

-- One that does not follow its estimate kept no options, but the cache may still have that estimate.
UPDATE reservations SET definition = json_set(definition, '$.sizing', json_object(
    'options', json_remove(booked.settings, '$.weekday', '$.from_submission'),
    'follows', json('false')))
FROM (SELECT name, settings, body -> '$.skyline' AS skyline
      FROM estimates JOIN pipelines ON pipelines.id = pipeline_id) AS booked
WHERE definition -> '$.sizing' IS NULL AND booked.name = pipeline
    AND booked.skyline = definition -> '$.need.usual.whole.skyline';

-- A key now belongs to the user who gave it.
UPDATE reservations SET definition = json_set(definition, '$.key.user', definition -> '$.user')
WHERE request_key IS NOT NULL;

-- Live work -------------------------------------------------------------------------------------

-- Applications that started in a booking and did not succeed, until another tries them again.
CREATE TABLE open_failures (
    application_id INTEGER PRIMARY KEY REFERENCES applications ON DELETE CASCADE,
    reservation_id INTEGER NOT NULL,
    occurrence     INTEGER NOT NULL
) STRICT;
CREATE INDEX open_failures_by_booking ON open_failures (reservation_id, occurrence);

INSERT INTO open_failures (application_id, reservation_id, occurrence)
SELECT applications.id, reservation_id, occurrence
FROM bookings JOIN applications USING (reservation_id, occurrence)
WHERE closed = 0 AND status != 'finished' AND applications.start_ms IS NOT NULL
    AND applications.outcome IN ('failed', 'killed') AND bookings.outcome != 'succeeded';

-- Caches ----------------------------------------------------------------------------------------

-- The build that made the row. Any other build makes it again, and never reads its body.
ALTER TABLE estimates ADD COLUMN code_version TEXT;
ALTER TABLE calibrations ADD COLUMN code_version TEXT;

-- Operations ------------------------------------------------------------------------------------

-- JSON: the only nodes that it may send heartbeats for. With none, it may send them for any.
ALTER TABLE tokens ADD COLUMN nodes TEXT NOT NULL DEFAULT '[]';
