"""A catalogue's SQLite file: opening it, transactions, its backups, and naming any damage.

It uses the rollback journal and never WAL, so that it works on a network share.
"""

import contextlib
import os
import sqlite3
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock

from tagjax.errors import InputError
from tagjax.io import files
from tagjax.library.catalogue import schema

_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


class StorageError(InputError):
    """The catalogue cannot be used, through no fault of what was asked of it."""


def backups(path: Path) -> tuple[Path, Path]:
    """The latest backup of a catalogue, and the one before it."""
    return path.with_name(f"{path.name}.backup"), path.with_name(f"{path.name}.backup2")


class Database:
    """A connection that threads may share. Without a path, it is in memory."""

    def __init__(self, path: Path | None, check: bool = True) -> None:
        """It creates or upgrades the file and looks for damage, unless `check` is false."""
        self.path, self._lock = path, threading.RLock()
        if path and not (path.exists() and path.stat().st_size):
            if backups(path)[0].exists() or not check:
                raise self.damaged("it is missing or empty")
            files.make_folder(path.parent)
            path.touch(0o600)  # SQLite gives its journal the same permissions.
        with self._reporting():
            self._connection = sqlite3.connect(
                path or ":memory:", timeout=60, isolation_level=None, check_same_thread=False
            )
        try:
            self._prepare(check)
        except BaseException:
            self.close()
            raise

    def _prepare(self, check: bool) -> None:
        ((version, application, tables),) = self.read(
            "SELECT *, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_user_version, pragma_application_id"
        )
        if tables and application != schema.APPLICATION_ID:
            raise StorageError(f"{self.path} is not a tagjax catalogue; choose another file.")
        if version > len(schema.SCRIPTS):
            raise StorageError(
                f"{self.path} has format version {version}, and this tagjax reads up to version "
                f"{len(schema.SCRIPTS)}; upgrade tagjax."
            )
        if not check:
            return
        if (verdict := self.read("PRAGMA quick_check(1)")[0][0]) != "ok":
            raise self.damaged(verdict.splitlines()[-1])
        self.read("PRAGMA foreign_keys = ON")
        self.read("PRAGMA synchronous = EXTRA")  # Or a power cut could revive a deleted journal.
        if version < len(schema.SCRIPTS):
            with self.transaction():
                for script in schema.SCRIPTS[self.version() :]:
                    for statement in script.split(";"):  # `executescript` would commit.
                        self.read(statement)
                self.read(f"PRAGMA application_id = {schema.APPLICATION_ID}")
                self.read(f"PRAGMA user_version = {len(schema.SCRIPTS)}")

    def version(self) -> int:
        """That of its format, which is 0 until it has its tables."""
        return self.read("PRAGMA user_version")[0][0]

    def read(self, query: str, *values: Any) -> list[Any]:
        """The rows of one statement."""
        with self._lock, self._reporting():
            return self._connection.execute(query, values).fetchall()

    def write(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        """Runs a statement for each of `rows`, in one transaction."""
        with self.transaction():
            self._connection.executemany(statement, rows)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """A block whose writes reach the disk together, with no other process's in between."""
        with self._lock, self._reporting():
            if self._connection.in_transaction:
                yield
                return
            with self._connection:
                self._connection.execute("BEGIN IMMEDIATE")
                yield

    def back_up(self) -> None:
        """Makes a new backup if anything has changed since the last, and keeps that one too."""
        if self.path is None:
            return
        latest, earlier = backups(self.path)
        draft = self.path.with_name(files.draft_name(self.path.name))
        try:
            with filelock.FileLock(f"{draft}.lock", timeout=60), self._lock, self._reporting():
                time = self.path.stat().st_mtime_ns
                if latest.exists() and latest.stat().st_mtime_ns == time:
                    return
                self.verify()
                for stale in (draft, Path(f"{draft}-journal")):
                    stale.unlink(missing_ok=True)
                draft.touch(0o600)
                with contextlib.closing(sqlite3.connect(draft)) as copy:
                    self._connection.backup(copy)
                os.utime(draft, ns=(time, time))
                if latest.exists():
                    latest.replace(earlier)
                draft.replace(latest)
        except (InputError, OSError) as error:  # The catalogue itself is whole.
            warnings.warn(f"The catalogue was not backed up: {error}", stacklevel=1)
            with contextlib.suppress(OSError):
                draft.unlink()

    def verify(self) -> None:
        """Looks for damage that SQLite cannot see, lest it replace a good backup."""

    def close(self) -> None:
        """Ends the connection."""
        self._connection.close()

    def damaged(self, cause: object) -> StorageError:
        """The error for damage, with its remedy."""
        found = [x for x in (backups(self.path) if self.path else ()) if x.exists()]
        remedy = "restore it from a backup, or move it away to start afresh"
        if found:
            remedy = f"move it aside and put a copy of {' or else '.join(map(str, found))} there"
        return StorageError(f"The catalogue {self.path} is damaged ({cause}); {remedy}.")

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            # Python gives no code for text that is not UTF-8.
            if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF in _DAMAGE:
                raise self.damaged(error) from error
            raise StorageError(f"Cannot use the catalogue {self.path}: {error}.") from error
