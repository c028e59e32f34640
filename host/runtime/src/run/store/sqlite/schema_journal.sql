CREATE TABLE journal (
    series TEXT NOT NULL,
    position INTEGER NOT NULL,
    added_ms INTEGER NOT NULL,
    expires_ms INTEGER NOT NULL,
    bytes BLOB NOT NULL,
    UNIQUE (series, position)
) STRICT;
CREATE INDEX journal_by_expiry ON journal (expires_ms);
