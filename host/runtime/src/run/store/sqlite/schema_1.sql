CREATE TABLE meta (name TEXT PRIMARY KEY, value ANY NOT NULL) STRICT;
INSERT INTO meta VALUES ('hash_key', randomblob(16));

-- Rows are appended, and each process finds them through its own index in memory. An index on random IDs here would
-- write a page for every row.
CREATE TABLE records (
    number INTEGER PRIMARY KEY,
    resource TEXT NOT NULL,
    kind TEXT NOT NULL,
    id TEXT NOT NULL,
    owner TEXT,
    data TEXT,
    replica TEXT NOT NULL,
    -- Seconds; negative if use does not renew it.
    lifetime INTEGER,
    expires_ms INTEGER
) STRICT;
CREATE INDEX records_by_expiry ON records (expires_ms) WHERE expires_ms IS NOT NULL;

-- Tells other processes which entries of their indexes to drop and read again. It shares one sequence of numbers with
-- `records`, so no number is used twice.
CREATE TABLE changes (
    number INTEGER PRIMARY KEY,
    record INTEGER NOT NULL,
    key_hash INTEGER NOT NULL,
    listing_hash INTEGER
) STRICT;

CREATE TABLE quotas (caller_hash INTEGER PRIMARY KEY, ends_ms INTEGER NOT NULL, taken INTEGER NOT NULL) STRICT;
