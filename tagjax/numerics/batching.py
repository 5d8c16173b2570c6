"""Splitting work into batches of bounded memory and fixed shape, run in parallel, without JAX."""

import collections
import contextlib
import contextvars
import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

T = TypeVar("T")
U = TypeVar("U")

_STREAK = 16  # Of quick calls, before the next is taken to be quick too.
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


def parallel_map(
    function: Callable[[T], U], items: Iterable[T], workers: int | None = None, quick: float = 1e-3
) -> Iterator[U]:
    """`map` on threads, in order. By default there is one a core, up to 16.

    At most `workers` calls run at once, and about twice as many items are held. While calls take
    under `quick` seconds they run on this thread, as threads would only wait for the interpreter.
    """
    workers, streak = workers or min(cores(), 16), 0
    waiting: collections.deque[Future[U]] = collections.deque()

    def timed(item: T, limit: float) -> U:
        nonlocal streak
        start, result = time.perf_counter(), function(item)
        is_quick = time.perf_counter() - start < limit
        streak = min(streak + 1, 2 * _STREAK) if is_quick else streak // 2
        return result

    with ThreadPoolExecutor(workers) as pool:
        for item in items:
            if is_slow := streak < _STREAK:
                waiting.append(pool.submit(timed, item, 3 * quick))  # With its waits for others.
            while len(waiting) > 2 * workers * is_slow:
                yield waiting.popleft().result()
            if not is_slow:
                yield timed(item, quick)
        while waiting:
            yield waiting.popleft().result()
