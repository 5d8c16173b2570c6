"""Keeping the caches under their size limit, by dropping what was used longest ago."""

import contextlib
import math
import os
import shutil
import warnings
from pathlib import Path

from tagjax.errors import InputError
from tagjax.io import files
from tagjax.io.storage import databases

_VARIABLE, _DEFAULT_GB = "TAGJAX_CACHE_GB", 10
_COMPILED_SHARE = 0.1  # The rest is for the databases, and for models while there is room.
_REFILL = 0.8  # A full cache is cut to this fraction, so that not every run has to rewrite it.


def limit() -> float:
    """The most bytes that the features, the thumbnails and the compiled programs may take."""
    text = os.environ.get(_VARIABLE) or str(_DEFAULT_GB)
    with contextlib.suppress(ValueError):
        if float(text) >= 0:
            return float(text) * 1e9
    raise InputError(f"{_VARIABLE} must be a number of gigabytes, not {text!r}.")


def trim_databases() -> None:
    """Drops the least recently used entries of the databases, if they are over their share."""
    paths, allowed = _databases(), limit() * (1 - _COMPILED_SHARE)
    if (total := _size(paths)) <= allowed:
        return
    try:
        uses = sorted(use for path in paths for use in databases.bytes_by_use(path))
        cutoff = _cutoff(uses, total - allowed * _REFILL)
        for path in paths:
            databases.drop_unused(path, cutoff)
    except InputError as error:  # The run's results do not depend on it.
        warnings.warn(f"The cache is over its limit. {error}", stacklevel=1)


def trim_models(kept: Path) -> None:
    """Deletes the least recently used of the models beside `kept`, while the cache is too full."""
    with contextlib.suppress(OSError):  # Another run may be at it too.
        folders = [x for x in kept.parent.iterdir() if x.is_dir()]
        sizes = {x: sum(path.stat().st_size for path in x.iterdir()) for x in folders}
        excess = sum(sizes.values()) + _size(_databases()) - limit() * (1 - _COMPILED_SHARE)
        for folder in sorted(set(folders) - {kept}, key=lambda x: x.stat().st_mtime):
            if excess > 0:
                shutil.rmtree(folder)
                excess -= sizes[folder]


def trim_compiled(folder: Path) -> None:
    """Deletes the least recently used of JAX's compiled programs, if they are over their share."""
    allowed = limit() * _COMPILED_SHARE
    with contextlib.suppress(OSError):  # Another run may be at it too.
        found = {path: path.stat() for path in folder.iterdir()}
        uses = {path: (max(x.st_atime, x.st_mtime), x.st_size) for path, x in found.items()}
        if (total := sum(size for _, size in uses.values())) > allowed:
            cutoff = _cutoff(sorted(uses.values()), total - allowed * _REFILL)
            for path in (path for path, (used, _) in uses.items() if used <= cutoff):
                path.unlink()


def _databases() -> list[Path]:
    return [*files.cache_folder().glob("features/*.sqlite"), *files.cache_folder().glob("*.sqlite")]


def _size(paths: list[Path]) -> int:
    return sum(path.stat().st_size for path in paths)


def _cutoff(uses: list[tuple[float, int]], excess: float) -> float:
    """The earliest time up to which the sorted (time, bytes) pairs hold `excess` bytes."""
    for used, size in uses:
        if (excess := excess - size) <= 0:
            return used
    return math.inf
