"""The caches' SQLite files: tables from bytes to bytes, which several runs may share.

Beside each table `x` stands `x_used`, with the time at which each key was last used. They use the
rollback journal and never WAL, since a home folder may be on a network share.
"""

import contextlib
import sqlite3
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from tagjax.errors import InputError
from tagjax.io import files
from tagjax.numerics import batching

_FLUSH_SECONDS, _KEYS = 1.0, 500
_RECENT_SECONDS = 3600  # A key that was used as lately as this is read without a write.


class Table:
    """A key-value table. Writes are buffered for a second, so that it seldom holds a lock."""

    def __init__(self, path: Path, database: sqlite3.Connection, name: str):
        self._path, self._database, self._name = path, database, name
        self._pending: dict[bytes, bytes | None] = {}  # None deletes a key.
        self._used: set[bytes] = set()
        self._written = time.monotonic()
        with _as_input_error(path):
            _create(database, name)

    def get(self, key: bytes) -> bytes | None:
        """The value of `key`, or None."""
        return self.get_all([key]).get(key)

    def get_all(self, keys: Iterable[bytes]) -> dict[bytes, bytes]:
        """Those of `keys` that have a value, with it. A query takes a lock, so it serves many."""
        found, keys, recent = {}, list(keys), time.time() - _RECENT_SECONDS
        query = f"SELECT key, value, time FROM {_with_times(self._name)} WHERE key IN"
        with _as_input_error(self._path):
            for some in (keys[part] for part in batching.slices(len(keys), _KEYS)):
                rows = self._database.execute(f"{query} ({','.join('?' * len(some))})", some)
                for key, value, used in rows:
                    found[key] = value
                    if (used or 0) < recent:
                        self._used.add(key)
        found |= {key: self._pending[key] for key in keys if key in self._pending}
        return {key: value for key, value in found.items() if value is not None}

    def put(self, key: bytes, value: bytes | None) -> None:
        """Sets the value of `key`, or deletes it."""
        self._pending[key] = value
        self._used.add(key)
        if time.monotonic() - self._written > _FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        """Commits the buffered writes."""
        if self._used:
            values = [pair for pair in self._pending.items() if pair[1] is not None]
            deleted = [(key,) for key, value in self._pending.items() if value is None]
            times = dict.fromkeys(self._used, time.time()).items()
            with _as_input_error(self._path), self._database as database:
                for table, rows in ((self._name, values), (f"{self._name}_used", times)):
                    database.executemany(f"INSERT OR REPLACE INTO {table} VALUES (?, ?)", rows)
                    database.executemany(f"DELETE FROM {table} WHERE key = ?", deleted)
        self._pending, self._used, self._written = {}, set(), time.monotonic()


@contextlib.contextmanager
def open_tables(path: Path, *names: str) -> Iterator[list[Table]]:
    """Opens or creates the named tables. Writes are flushed even if the block is interrupted."""
    files.make_folder(path.parent)
    with contextlib.suppress(OSError):  # Thumbnails and features are as private as their images.
        if not path.exists():
            path.touch(0o600)
        path.chmod(0o600)
    with _connected(path) as database:
        tables = [Table(path, database, name) for name in names]
        try:
            yield tables
        finally:
            for table in tables:
                table.flush()


def bytes_by_use(path: Path) -> list[tuple[float, int]]:
    """Each time of last use, with the bytes of the file that its entries take. Unknown is 0."""
    with _connected(path) as database, _as_input_error(path):
        columns = "ifnull(time, 0), sum(length(key) + length(value))"
        queries = (f"SELECT {columns} FROM {_with_times(x)} GROUP BY 1" for x in _names(database))
        uses = [row for query in queries for row in database.execute(query)]
    scale = path.stat().st_size / max(sum(size for _, size in uses), 1)
    return [(used, int(size * scale)) for used, size in uses]


def drop_unused(path: Path, cutoff: float) -> None:
    """Deletes the entries that were last used no later than `cutoff`, and shrinks the file."""
    with _connected(path) as database, _as_input_error(path):
        with database:
            for name in _names(database):
                kept = f"SELECT key FROM {name}_used WHERE time > ?"
                database.execute(f"DELETE FROM {name} WHERE key NOT IN ({kept})", (cutoff,))
                database.execute(f"DELETE FROM {name}_used WHERE time <= ?", (cutoff,))
        if database.execute("PRAGMA freelist_count").fetchone()[0] or database.total_changes:
            database.execute("VACUUM")


def _create(database: sqlite3.Connection, name: str) -> None:
    create = f"CREATE TABLE IF NOT EXISTS {name}"
    database.execute(f"{create} (key BLOB PRIMARY KEY, value BLOB NOT NULL)")
    database.execute(f"{create}_used (key BLOB PRIMARY KEY, time REAL NOT NULL) WITHOUT ROWID")


def _names(database: sqlite3.Connection) -> list[str]:
    """The tables of a database, each of which has its times afterwards."""
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB '*_used'"
    names = [name for (name,) in database.execute(query)]
    for name in names:
        _create(database, name)
    return names


def _with_times(name: str) -> str:
    return f"{name} LEFT JOIN {name}_used USING (key)"


def _connected(path: Path) -> contextlib.AbstractContextManager[sqlite3.Connection]:
    with _as_input_error(path):
        return contextlib.closing(sqlite3.connect(path, timeout=60))


@contextlib.contextmanager
def _as_input_error(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise InputError(
            f"Cannot use the cache {path} ({error}); delete it if it is damaged, or set "
            "TAGJAX_CACHE_DIR to keep it elsewhere."
        ) from error
