-- How many of an application's first requests start all at once or not at all.
ALTER TABLE applications ADD COLUMN together INTEGER NOT NULL DEFAULT 0;

-- When it is due, and what its pipeline's earlier runs led the scheduler to expect, as JSON.
ALTER TABLE applications ADD COLUMN deadline_ms INTEGER;
ALTER TABLE applications ADD COLUMN profile TEXT;
UPDATE applications SET deadline_ms = (
    SELECT bookings.deadline_ms FROM bookings
    WHERE (bookings.reservation_id, bookings.occurrence)
        = (applications.reservation_id, applications.occurrence))
WHERE reservation_id IS NOT NULL;
