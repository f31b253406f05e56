-- Paths are BLOBs, as the file system spells them: a name need not be UTF-8.

-- A set of vector files and the bundle that filled them.
CREATE TABLE pins (
    role TEXT PRIMARY KEY,  -- 'current'; 'next' during a re-encoding; 'old' until its files are deleted
    token TEXT NOT NULL,    -- names the files
    name TEXT NOT NULL,
    folder BLOB NOT NULL,
    photo_id TEXT NOT NULL,
    code_id TEXT NOT NULL,
    bits INTEGER NOT NULL,
    centre BLOB NOT NULL
);

CREATE TABLE folders (
    id INTEGER PRIMARY KEY,
    path BLOB NOT NULL UNIQUE
);

CREATE TABLE files (
    id INTEGER PRIMARY KEY,
    folder_id INTEGER NOT NULL REFERENCES folders,
    name BLOB NOT NULL,
    added_ns INTEGER NOT NULL,
    size INTEGER NOT NULL,
    modified_ns INTEGER NOT NULL,
    changed_ns INTEGER NOT NULL,
    digest BLOB NOT NULL,
    kind TEXT NOT NULL,
    sketch BLOB NOT NULL,
    width INTEGER,
    height INTEGER,
    duration_s REAL,
    captured_at TEXT,
    utc_offset TEXT,
    latitude REAL,
    longitude REAL
);
CREATE INDEX files_by_path ON files (folder_id, name);
CREATE INDEX files_by_digest ON files (digest);

-- An observation's id is its row in the vector files and in the index. Ids are never used twice.
-- A file with no observation waits to be encoded.
CREATE TABLE observations (
    id INTEGER PRIMARY KEY,
    file_id INTEGER NOT NULL REFERENCES files,
    start_s REAL,
    end_s REAL
);
CREATE INDEX observations_by_file ON observations (file_id);

-- Deleted observations, in order, so that an index can catch up from any point.
CREATE TABLE removals (
    position INTEGER PRIMARY KEY,
    observation_id INTEGER NOT NULL UNIQUE
);
CREATE TRIGGER log_removal AFTER DELETE ON observations BEGIN
    INSERT INTO removals (observation_id) VALUES (old.id);
END;

-- Observations whose row in the 'next' vector files is on disk.
CREATE TABLE staged (
    observation_id INTEGER PRIMARY KEY
);
