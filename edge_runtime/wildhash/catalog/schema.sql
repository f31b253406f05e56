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
    centre BLOB NOT NULL,
    codes_only INTEGER NOT NULL
);

CREATE TABLE folders (
    id INTEGER PRIMARY KEY,
    path BLOB NOT NULL UNIQUE
);

-- A device's stay at a site. One with a folder is a row of a sites table, and is given to the files under that folder.
CREATE TABLE deployments (
    id INTEGER PRIMARY KEY,
    site TEXT NOT NULL,
    code TEXT NOT NULL,
    latitude REAL,
    longitude REAL,
    zone TEXT,
    start TEXT,  -- local time, like `end`
    end TEXT,
    folder BLOB,
    camera TEXT,
    card INTEGER,
    retired INTEGER NOT NULL DEFAULT 0  -- a row that a later table replaced, kept for the files that still have it
);

-- Files that came from one device at one place. Only photos of one origin can form a burst.
CREATE TABLE origins (
    id INTEGER PRIMARY KEY,
    folder_id INTEGER NOT NULL REFERENCES folders,
    card INTEGER NOT NULL,
    kind TEXT NOT NULL,
    camera TEXT NOT NULL,
    site TEXT NOT NULL,
    series BLOB NOT NULL,  -- whatever else tells two devices in one folder apart
    UNIQUE (folder_id, card, kind, camera, site, series)
);

-- One row for each commit that wrote files. The nonce tells two copies of a library apart once they diverge.
CREATE TABLE revisions (
    number INTEGER PRIMARY KEY,
    nonce INTEGER NOT NULL
);

CREATE TABLE files (
    id INTEGER PRIMARY KEY,
    folder_id INTEGER NOT NULL REFERENCES folders,
    name BLOB NOT NULL,
    card INTEGER NOT NULL,
    size INTEGER NOT NULL,
    modified_ns INTEGER NOT NULL,
    changed_ns INTEGER NOT NULL,
    -- What the file itself says
    digest BLOB NOT NULL,
    kind TEXT NOT NULL,
    sketch BLOB NOT NULL,
    width INTEGER,
    height INTEGER,
    duration_s REAL,
    sample_rate INTEGER,
    captured_at TEXT,
    utc_offset TEXT,
    latitude REAL,
    longitude REAL,
    time_source TEXT,
    camera TEXT,
    -- What a package, a sites table or the user says of it
    stated_at TEXT,
    stated_offset TEXT,
    stated_latitude REAL,
    stated_longitude REAL,
    label TEXT,
    media_id TEXT,
    stated_deployment INTEGER REFERENCES deployments,
    deployment INTEGER REFERENCES deployments,
    shift_months INTEGER NOT NULL,
    shift_s INTEGER NOT NULL,
    clock_offset TEXT,
    -- What follows from both
    settled_at TEXT,
    settled_source TEXT,
    settled_latitude REAL,
    settled_longitude REAL,
    local_time TEXT,
    moment INTEGER,  -- `local_time` in seconds from the start of 1970
    site TEXT,
    deployment_code TEXT,
    origin_id INTEGER NOT NULL REFERENCES origins,
    revision INTEGER NOT NULL REFERENCES revisions
);
-- It holds all that `add` needs to pass over an unchanged file.
CREATE INDEX files_by_path ON files (folder_id, name, size, modified_ns, changed_ns, card);
CREATE INDEX files_by_digest ON files (digest);
CREATE INDEX clips ON files (id) WHERE kind != 'photo';
CREATE INDEX files_by_revision ON files (revision);
CREATE INDEX files_by_deployment ON files (deployment, card) WHERE deployment IS NOT NULL;

CREATE TABLE thumbnails (
    digest BLOB PRIMARY KEY,
    jpeg BLOB NOT NULL
);
CREATE TRIGGER thumbnail_of_deleted AFTER DELETE ON files BEGIN
    DELETE FROM thumbnails WHERE digest = old.digest AND NOT EXISTS (SELECT 1 FROM files WHERE digest = old.digest);
END;
CREATE TRIGGER thumbnail_of_edited AFTER UPDATE ON files WHEN old.digest != new.digest BEGIN
    DELETE FROM thumbnails WHERE digest = old.digest AND NOT EXISTS (SELECT 1 FROM files WHERE digest = old.digest);
END;

-- An observation's id is its row in the vector files and in the index. Ids are never used twice.
-- A photo with no observation waits to be encoded.
CREATE TABLE observations (
    id INTEGER PRIMARY KEY,
    file_id INTEGER NOT NULL REFERENCES files,
    -- For a frame of video or a window of sound
    start_s REAL,
    end_s REAL,
    heard INTEGER NOT NULL DEFAULT 0,
    follows INTEGER NOT NULL DEFAULT 0,  -- whether it carries on from the id before, without a gap
    place INTEGER NOT NULL DEFAULT 0     -- how many ids back its scene, a minute of its track, begins
);
CREATE INDEX observations_by_file ON observations (file_id);
CREATE INDEX windows ON observations (id) WHERE heard;

-- How far the pictures or the sound of a video or recording have been encoded. A track with no row starts over.
CREATE TABLE tracks (
    file_id INTEGER NOT NULL REFERENCES files,
    heard INTEGER NOT NULL,
    reached_s REAL NOT NULL,
    finished INTEGER NOT NULL,
    PRIMARY KEY (file_id, heard)
) WITHOUT ROWID;
CREATE TRIGGER track_of_removed AFTER DELETE ON observations WHEN old.start_s IS NOT NULL BEGIN
    DELETE FROM tracks WHERE file_id = old.file_id AND heard = old.heard;
END;
CREATE TRIGGER tracks_of_deleted AFTER DELETE ON files WHEN old.kind != 'photo' BEGIN
    DELETE FROM tracks WHERE file_id = old.id;
END;
CREATE TRIGGER tracks_of_edited AFTER UPDATE ON files WHEN old.kind != 'photo' AND old.digest != new.digest BEGIN
    DELETE FROM observations WHERE file_id = old.id;
    DELETE FROM tracks WHERE file_id = old.id;
END;

-- The tower that made the embeddings of sound. It has one row at most.
CREATE TABLE sound_pin (
    token TEXT NOT NULL,  -- names the file
    name TEXT NOT NULL,
    folder BLOB NOT NULL,
    sound_id TEXT NOT NULL,
    dimensions INTEGER NOT NULL
);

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
