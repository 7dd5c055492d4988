-- Format 3.

-- The CPU time of its command's processes, as an agent reported it.
ALTER TABLE containers ADD COLUMN cpu_ms INTEGER;

-- The queue that a job must name together with the id.
ALTER TABLE deliveries ADD COLUMN queue TEXT;
-- Why naming the id would harm a job, if it would.
ALTER TABLE deliveries ADD COLUMN obstacle TEXT;
