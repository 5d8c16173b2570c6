"""Doing once the work that a sweep's runs have in common.

Inside `reusing()`, a `reused` function remembers its results by the content of its arguments, and
a solver keeps in a `Memo` what its next call can start from. Outside it, nothing is hashed or kept.
"""

import collections
import contextlib
import contextvars
import functools
import hashlib
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, NamedTuple, ParamSpec, TypeVar

import jax
import numpy as np
from scipy import sparse

from tagjax.numerics import batching, sharding

P = ParamSpec("P")
T = TypeVar("T")

_MAX_BYTES = 1 << 30


class _Store:
    """Values by kind and key, within a number of bytes.

    To make room, the kind that takes the most gives up its least recently used value. A stream of
    bulky values, such as Gram matrices, therefore cannot push out the neighbours or a projection.
    """

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.sizes = collections.Counter[Hashable]()
        self._values = collections.defaultdict[Hashable, dict[Hashable, Any]](dict)
        self._lock = threading.Lock()

    def get(self, kind: Hashable, key: Hashable) -> Any:
        with self._lock:
            if (value := self._values[kind].pop(key, None)) is not None:
                self._values[kind][key] = value
        return jax.tree.map(_protect, value)

    def put(self, kind: Hashable, key: Hashable, value: Any) -> None:
        if (size := _size(value)) > self.max_bytes:
            return
        with self._lock:
            self._drop(kind, key)
            self._values[kind][key] = jax.tree.map(_protect, value)
            self.sizes[kind] += size
            while self.sizes.total() > self.max_bytes:
                ((largest, _),) = self.sizes.most_common(1)
                self._drop(largest, next(iter(self._values[largest])))

    def _drop(self, kind: Hashable, key: Hashable) -> None:
        self.sizes[kind] -= _size(self._values[kind].pop(key, None))


_STORE = contextvars.ContextVar[_Store | None]("store", default=None)


@contextlib.contextmanager
def reusing(max_bytes: int = _MAX_BYTES) -> Iterator[None]:
    """Within the block, calls on equal data share their work, in at most `max_bytes` of memory.

    Results equal those outside it, to within the solvers' tolerance. A nested block joins the
    outer one. Other threads are not affected.
    """
    token = _STORE.set(_STORE.get() or _Store(max_bytes))
    try:
        yield
    finally:
        _STORE.reset(token)


class Memo(NamedTuple):
    """What is kept about one problem, for any thread to use. Outside `reusing` it keeps nothing.

    A value is a pytree of arrays, which become read-only. It has a `kind`, and a `key` within the
    problem. Any value may be forgotten.
    """

    store: _Store | None
    problem: Hashable

    def recall(self, kind: Hashable, key: Hashable) -> Any:
        """The value last kept, or None."""
        return self.store and self.store.get(kind, (self.problem, key))

    def keep(self, kind: Hashable, key: Hashable, value: Any) -> None:
        """Keeps `value` in place of any other."""
        if self.store:
            self.store.put(kind, (self.problem, key), value)

    def once(self, kind: Hashable, key: Hashable, make: Callable[[], T]) -> T:
        """The value that is kept, or else the result of `make`, which is then kept."""
        if (value := self.recall(kind, key)) is None:
            self.keep(kind, key, value := make())
        return value


def memo(*data: Any) -> Memo:
    """The memo of the problem that `data` define: arrays, numbers, and tuples or dicts of them."""
    store = _STORE.get()
    # The size of a batch decides how what is kept is laid out.
    return Memo(store, store and _identify((data, batching.chunk_size())))


def reused(function: Callable[P, T]) -> Callable[P, T]:
    """Inside `reusing`, a pure function runs once for equal arguments. Its result is read-only."""

    @functools.wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        return memo(arguments, options).once(function, (), lambda: function(*arguments, **options))

    return call


def digest(data: Any) -> bytes:
    """The SHA-256 of what `memo` would take, which is the same in any process."""
    return hashlib.sha256(repr(_identify(data)).encode()).digest()


def _identify(value: Any) -> Hashable:
    """A small key, which is equal only for values of equal content."""
    if isinstance(value, Mapping):
        return _identify(tuple(value.items()))
    if isinstance(value, tuple | list):
        return tuple(_identify(item) for item in value)
    if sparse.issparse(value):
        return value.format, value.shape, _identify(_arrays(value))
    if not isinstance(value, np.ndarray | jax.Array):
        return value
    if not _is_constant(value):
        return _digest(value)
    # A pool is named in every batch's search, and is too large to be read again for each.
    return sharding.kept(value, "digest", lambda: _digest(value))


def _digest(array: Any) -> Hashable:
    content = np.ascontiguousarray(array)
    return array.shape, content.dtype, hashlib.sha256(content.ravel().view("u1").data).digest()


def _is_constant(array: Any) -> bool:
    """Whether neither the array nor one that it is a view of can be written to."""
    if not isinstance(array, np.ndarray):
        return True
    return not array.flags.writeable and _is_constant(array.base)


def _protect(leaf: Any) -> Any:
    """A leaf that its holder cannot change for others. SciPy writes to a matrix that it reads."""
    if isinstance(leaf, np.ndarray):
        leaf.flags.writeable = False
    return leaf.copy() if sparse.issparse(leaf) else leaf


def _arrays(leaf: Any) -> tuple[Any, ...]:
    return (leaf.data, leaf.indices, leaf.indptr) if sparse.issparse(leaf) else (leaf,)


def _size(value: Any) -> int:
    return sum(getattr(x, "nbytes", 0) for leaf in jax.tree.leaves(value) for x in _arrays(leaf))
