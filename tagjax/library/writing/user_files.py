"""Replacing a user's files, each in one step, so that its link and its permissions stay."""

import contextlib
import errno
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from tagjax.errors import InputError
from tagjax.io import collect, files


class StoppedError(InputError):
    """Nothing more can be written, so going on to the next file is no use."""


class Target(NamedTuple):
    """A file that is to be written, which need not exist."""

    path: Path
    real: str  # With every link followed.

    @property
    def folder(self) -> str:
        """The folder that the file is really in."""
        return os.path.dirname(self.real)

    def draft_path(self, token: str) -> str:
        """Where its `Draft` is written."""
        return os.path.join(self.folder, files.draft_name(token))


def locate(path: Path, real_folder: Callable[[str], str] = os.path.realpath) -> Target:
    """The target at `path`. `real_folder` follows the links of a folder, and may remember them."""
    if os.path.islink(path):
        return Target(path, os.path.realpath(path))
    folder, name = os.path.split(path)
    return Target(path, os.path.join(real_folder(folder), name))


def current(path: Path, limit: int = collect.MAX_BYTES) -> bytes | None:
    """The file's bytes, or None if it does not exist."""
    return collect.read_file(path, limit) if os.path.lexists(path) else None


def check_writable(target: Target) -> None:
    """Refuses a read-only file, which an atomic replacement would overwrite regardless."""
    path, real = target
    if os.path.splitext(real)[1].lower() != path.suffix.lower():
        raise InputError(f"{path} is a link to {real}, which is another kind of file.")
    if os.path.isfile(real) and not (os.stat(real).st_mode & 0o222 and os.access(real, os.W_OK)):
        raise InputError(f"{path} is read-only.")
    if not os.access(target.folder, os.W_OK):
        raise InputError(f"{path} is in a folder that is read-only.")


class Draft:
    """The next content of a file that holds `before`, in a hidden file beside it.

    It is written, synced and committed in that order, and discarded whatever happens. The steps
    are apart so that many drafts can wait for the disk together.
    """

    def __init__(self, target: Target, before: bytes | None, after: bytes, token: str) -> None:
        self._target, self._before, self._after = target, before, after
        self._path = target.draft_path(token)
        self._file: BinaryIO | None = None  # Until it is written, and once it is committed.

    def write(self) -> None:
        """Creates the hidden file."""
        with self._reporting():
            self._file = open(self._path, "xb")  # noqa: SIM115
            if self._before is not None:
                _copy_permissions(self._target.real, self._path)
            self._file.write(self._after)
            self._file.flush()

    def sync(self) -> None:
        """Waits until it is on the disk."""
        assert self._file
        with self._reporting(), self._file:
            os.fsync(self._file.fileno())

    def commit(self) -> None:
        """Puts it in the target's place, unless that has changed."""
        path, real = self._target
        if (current(Path(real)) if os.path.lexists(real) else None) != self._before:
            raise InputError(f"{path} was changed by another program just now; try again.")
        with self._reporting():
            os.replace(self._path, real)
        self._file = None

    def discard(self) -> None:
        """Removes the hidden file, if it is still there."""
        if self._file:
            with contextlib.suppress(OSError):
                self._file.close()
            with contextlib.suppress(OSError):
                os.unlink(self._path)

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            kind = StoppedError if error.errno in (errno.ENOSPC, errno.EDQUOT) else InputError
            raise kind(f"Cannot write {self._target.real}: {error.strerror or error}.") from error


def replace(path: Path, before: bytes | None, after: bytes | None, token: str) -> None:
    """Replaces a file that still holds `before`, or removes it."""
    check_writable(target := locate(path))
    if after is None:
        return files.remove(path)
    draft = Draft(target, before, after, token)
    try:
        draft.write()
        draft.sync()
        draft.commit()
    finally:
        draft.discard()


def remove_draft(path: Path, token: str) -> None:
    """Clears away the draft that a kill left."""
    if os.path.lexists(draft := locate(path).draft_path(token)):
        files.remove(Path(draft))


def _copy_permissions(original: str, draft: str) -> None:
    status = os.stat(original)
    if hasattr(os, "chown"):
        for owner in (-1, status.st_uid):  # Anyone may keep the group, and root the owner too.
            with contextlib.suppress(OSError):
                os.chown(draft, owner, status.st_gid)
    with contextlib.suppress(OSError):  # A memory card or a share may have no permissions.
        shutil.copystat(original, draft)
        os.utime(draft)  # Managers look again only at files that are newer.
