"""The catalogue's tables. To change them, add a script: a file runs those that it has not yet.

Names of files are BLOBs, since they need not be Unicode.
"""

APPLICATION_ID = int.from_bytes(b"tagj")

_VERSION_1 = """
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE images (
    id INTEGER PRIMARY KEY,
    name BLOB NOT NULL,
    digest TEXT NOT NULL,
    stamp TEXT NOT NULL,
    is_present INTEGER NOT NULL,
    fingerprint BLOB NOT NULL,
    files_stamp TEXT NOT NULL,
    contents TEXT NOT NULL  -- JSON: its tags, camera fields, problems, captions, memory and folder.
);

-- What the owner has said. It only grows, and the answers are its replay.
CREATE TABLE steps (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    time REAL NOT NULL,
    step BLOB NOT NULL,  -- JSON.
    checksum INTEGER NOT NULL
);
CREATE INDEX steps_by_time ON steps (time);

-- The journal. A change is here, with the bytes that it replaces, before its file is touched.
CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    time REAL NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('running', 'partial', 'finished')),
    command TEXT NOT NULL
);
CREATE TABLE changes (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    run TEXT NOT NULL REFERENCES runs,
    kind TEXT NOT NULL,
    name BLOB NOT NULL,
    image INTEGER REFERENCES images,
    image_name BLOB NOT NULL,
    after TEXT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('planned', 'done', 'undoing', 'undone', 'set aside')),
    before BLOB
);
CREATE INDEX changes_by_run ON changes (run, state);
CREATE TABLE added (
    change TEXT NOT NULL REFERENCES changes (id) ON DELETE CASCADE,
    image INTEGER NOT NULL REFERENCES images,
    tag TEXT NOT NULL,
    origin TEXT NOT NULL CHECK (origin IN ('person', 'bulk', 'unattended', 'copied', 'removed'))
);
CREATE INDEX added_by_change ON added (change);

-- Since when each name in an exported table has meant which image.
CREATE TABLE listed (
    name BLOB NOT NULL,
    time REAL NOT NULL,
    image INTEGER NOT NULL REFERENCES images,
    PRIMARY KEY (name, time)
) WITHOUT ROWID;

-- The rest is the last model's, and can be computed again.
CREATE TABLE suggestions (image INTEGER NOT NULL, tag TEXT NOT NULL, confidence REAL NOT NULL);
CREATE INDEX suggestions_by_image ON suggestions (image);
CREATE TABLE doubts (image INTEGER NOT NULL, tag TEXT NOT NULL, confidence REAL NOT NULL);
CREATE TABLE seen (
    image INTEGER PRIMARY KEY,
    name BLOB NOT NULL,
    digest TEXT NOT NULL,
    tags INTEGER NOT NULL,
    inputs INTEGER NOT NULL
);
"""

SCRIPTS = (_VERSION_1,)
