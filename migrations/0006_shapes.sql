-- A large shape is kept once, however many bookings have it. Theirs is then the empty text.
CREATE TABLE shapes (
    id     INTEGER PRIMARY KEY,
    -- The SHA-256 of its body.
    digest BLOB NOT NULL UNIQUE,
    -- JSON, as in bookings.shape.
    body   TEXT NOT NULL
) STRICT;

ALTER TABLE bookings ADD COLUMN shape_id INTEGER;
CREATE INDEX bookings_by_shape ON bookings (shape_id) WHERE shape_id IS NOT NULL;

-- A shape goes with the last booking that has it.
CREATE TRIGGER shape_replaced AFTER UPDATE OF shape_id ON bookings WHEN old.shape_id IS NOT NULL
BEGIN
    DELETE FROM shapes
    WHERE id = old.shape_id AND NOT EXISTS (SELECT 1 FROM bookings WHERE shape_id = old.shape_id);
END;
CREATE TRIGGER shape_deleted AFTER DELETE ON bookings WHEN old.shape_id IS NOT NULL
BEGIN
    DELETE FROM shapes
    WHERE id = old.shape_id AND NOT EXISTS (SELECT 1 FROM bookings WHERE shape_id = old.shape_id);
END;
