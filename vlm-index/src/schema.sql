-- One row.
CREATE TABLE state (
    model TEXT,                    -- What the vectors come from, as the writer describes it
    width INTEGER,                 -- The values in a vector, once there has been one
    removals INTEGER NOT NULL      -- How many vectors have ever been deleted
) STRICT;
INSERT INTO state VALUES (NULL, NULL, 0);

CREATE TABLE items (
    id INTEGER PRIMARY KEY,
    key BLOB NOT NULL UNIQUE,      -- The caller's id, or a path
    metadata TEXT NOT NULL,        -- JSON
    origin TEXT                    -- For a file, what tells whether it has changed or moved
) STRICT;

-- Ids only rise, so a reader that holds vectors in memory need fetch only those past its last.
CREATE TABLE vectors (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    item INTEGER NOT NULL REFERENCES items ON DELETE CASCADE,
    part INTEGER NOT NULL,
    time REAL,
    vector BLOB NOT NULL           -- Little-endian f32
) STRICT;
CREATE INDEX vectors_of_item ON vectors (item);

CREATE TRIGGER count_removals AFTER DELETE ON vectors BEGIN
    UPDATE state SET removals = removals + 1;
END;

CREATE TABLE folders (
    path BLOB PRIMARY KEY,
    origin TEXT NOT NULL           -- What tells the folder from an empty mount point in its place
) STRICT;

-- At most one row, for a large index's approximate search.
CREATE TABLE graph (
    hash TEXT NOT NULL,            -- Of the file, which is graph-HASH.usearch
    last INTEGER NOT NULL,         -- It holds the vectors up to this id
    removals INTEGER NOT NULL,     -- state.removals when it was begun
    scale REAL NOT NULL,           -- Its bytes are (vector - centre) * scale
    centre BLOB NOT NULL
) STRICT;
