"""Splitting work into batches of bounded memory and fixed shape, run in parallel."""

import collections
import contextlib
import contextvars
import operator
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import numpy as np

T = TypeVar("T")
U = TypeVar("U")

_NUMPY_ROWS = 4096
_CHUNK_SIZE = contextvars.ContextVar("chunk_size", default=0)


def cores() -> int:
    """The number of CPU cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextlib.contextmanager
def limit(chunk_size: int) -> Iterator[None]:
    """Within the block, a device gets at most so many rows a call. 0 changes nothing."""
    token = _CHUNK_SIZE.set(chunk_size or _CHUNK_SIZE.get())
    try:
        yield
    finally:
        _CHUNK_SIZE.reset(token)


def chunk_size() -> int:
    """The `limit` that is in force, or 0."""
    return _CHUNK_SIZE.get()


def slices(count: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` that cover range(count)."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def pad(array: np.ndarray, rows: int) -> np.ndarray:
    """`array` with rows of zeros added, up to `rows`."""
    if len(array) == rows:
        return array
    padded = np.zeros((rows, *array.shape[1:]), array.dtype)
    padded[: len(array)] = array
    return padded


def in_numpy(formula: Callable[..., Any], rows: tuple, *shared: Any) -> Any:
    """`formula(*rows, *shared)` for trees of NumPy arrays, on 4,096 rows at a time."""
    count, results = len(jax.tree.leaves(rows)[0]), None
    if count <= _NUMPY_ROWS:
        return formula(*rows, *shared)
    for part in slices(count, _NUMPY_ROWS):
        some = formula(*jax.tree.map(operator.itemgetter(part), rows), *shared)
        if results is None:
            results = jax.tree.map(lambda x: np.empty((count, *x.shape[1:]), x.dtype), some)
        for whole, piece in zip(*map(jax.tree.leaves, (results, some)), strict=True):
            whole[part] = piece
    return results


def parallel_map(
    function: Callable[[T], U], items: Iterable[T], workers: int | None = None
) -> Iterator[U]:
    """`map` on threads, in order. By default there is one a core, up to 16.

    At most `workers` calls run at once, and about twice as many items are held.
    """
    workers = workers or min(cores(), 16)
    waiting: collections.deque[Future[U]] = collections.deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > 2 * workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
