"""Which device holds an array, and how work is sharded. No other module asks for the backend.

A mesh has one axis, over images; a laptop's has one device.
"""

import contextvars
import functools
import operator
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import threadpoolctl
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from tagjax.numerics import batching

T = TypeVar("T")
U = TypeVar("U")

AXIS = "images"
SPLIT, WHOLE = PartitionSpec(AXIS), PartitionSpec()
_CPU_BYTES = 1 << 26  # A CPU's copy doubles the array's memory, and saves only copying it again.
_ACCELERATOR_SHARE = 1 / 8
_KEEPING = threading.Lock()
_BLAS_LOCK = threading.Lock()  # Its number of threads is the whole process's.
_HAS_ONE_CORE = contextvars.ContextVar("has_one_core", default=False)  # Within `by_core`.
_FEW_ROWS, _NUMPY_ROWS, _CPU_PAIRS = 128, 4096, 1 << 18

# An array on its way from one kernel to the next. On an accelerator it stays there, as a JAX array.
Rows = np.ndarray | Array


@functools.cache
def local() -> Mesh:
    """This host's devices. Hosts work on different images, and meet only to share results."""
    return Mesh(np.array(jax.local_devices()), (AXIS,))


@functools.cache
def global_mesh() -> Mesh:
    """The devices of all hosts, which train one RIA together."""
    return Mesh(np.array(jax.devices()), (AXIS,))


def _on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def choose(for_cpu: T, for_accelerator: T) -> T:
    """The size or the function that suits the devices. Traced code has `lax.platform_dependent`."""
    return for_cpu if _on_cpu() else for_accelerator


def rows_per_call(for_cpu: int, for_accelerator: int) -> int:
    """The rows that one device gets in a call, within any `batching.limit`."""
    size = choose(for_cpu, for_accelerator)
    return min(size, batching.chunk_size() or size)


def batch(for_cpu: int, for_accelerator: int) -> int:
    """The rows of one call, from how many a device of each kind should get."""
    return rows_per_call(for_cpu, for_accelerator) * local().size


def device_map(function: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
    """`batching.parallel_map` for calls that each hold device memory, and wait for their result.

    XLA runs a loop of small operations on one core, so a CPU is kept busy by a call a core. An
    accelerator needs two: one that it runs, and one that the host prepares.
    """
    if _HAS_ONE_CORE.get():
        return map(function, items)
    return batching.parallel_map(function, items, choose(None, 2), quick=0)


def by_core(function: Callable[[T], U], items: Sequence[T]) -> list[U]:
    """`map` for whole pipelines. On a CPU each has a core, as their NumPy steps would use only one.

    BLAS has one thread meanwhile, or its idle ones would spin on the others' cores.
    """
    if not _on_cpu() or len(items) < 2:
        return list(map(function, items))
    (context := contextvars.copy_context()).run(_HAS_ONE_CORE.set, len(items) >= batching.cores())
    pool, blas = _workers()
    with _BLAS_LOCK, blas.limit(limits=max(batching.cores() // len(items), 1)):
        return list(pool.map(lambda item: context.copy().run(function, item), items))


@functools.cache
def _workers() -> tuple[ThreadPoolExecutor, Any]:
    """Threads and the BLAS libraries. The threads stay, as new ones would each keep a new heap."""
    blas = threadpoolctl.ThreadpoolController().select(user_api="blas")
    return ThreadPoolExecutor(min(batching.cores(), 16)), blas


def fits(size: int) -> bool:
    """Whether an array of so many bytes may stay on each device. A larger one goes in batches."""
    if _on_cpu():
        return size <= _CPU_BYTES
    memory = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", 8 << 30)
    return size <= _ACCELERATOR_SHARE * memory


class _Derived(weakref.finalize):
    """What was made from an array. An array takes no attributes, so its finalizer holds them."""

    def __init__(self, owner: Any):
        self.values: dict[str, Any] = {}
        super().__init__(owner, self.values.clear)

    @classmethod
    def of(cls, owner: Any) -> dict[str, Any]:
        """The owner's values; empty if it has none."""
        callbacks = (getattr(x, "__callback__", None) for x in weakref.getweakrefs(owner))
        return {k: v for x in callbacks if isinstance(x, cls) for k, v in x.values.items()}


def kept(owner: Any, name: str, make: Callable[[], T]) -> T:
    """The result of `make`, made once and freed with `owner`, to which it must not refer.

    The owner must not change afterwards, so a NumPy array is made read-only.
    """
    if name in (values := _Derived.of(owner)):
        return values[name]
    value = make()
    with _KEEPING:  # If two threads made one, both get the first.
        if name in (values := _Derived.of(owner)):
            return values[name]
        _Derived(owner).values[name] = value
    if isinstance(owner, np.ndarray):
        owner.flags.writeable = False
    return value


def replicate(arrays: Any) -> Any:
    """Puts arrays that many calls will share on each of this host's devices."""
    return jax.device_put(arrays, NamedSharding(local(), WHOLE))


def resident(arrays: Any) -> Any:
    """`replicate` for a model's arrays, which go to the devices once and become read-only.

    An array that is too large to keep there is left on the host.
    """

    def place(array: Any) -> Any:
        if not (isinstance(array, np.ndarray) and fits(array.nbytes)):
            return array
        # On a CPU the result could share the array's memory, and would then keep it alive.
        return kept(array, "copy", lambda: replicate(array.copy()))

    return jax.tree.map(place, arrays)


def stage(arrays: Any, keep: bool = False) -> Any:
    """Arrays or numbers for kernels to read. An accelerator gets those that it has room for.

    With `keep`, they become `resident` there. A CPU reads them where they are.
    """

    def place(array: Any) -> Any:
        if _on_cpu() or not fits(getattr(array, "nbytes", 0)):
            return array
        return replicate(resident(array) if keep else _Derived.of(array).get("copy", array))

    return jax.tree.map(place, arrays)


def fetch(arrays: Any) -> Any:
    """NumPy's form of a model's arrays. Those from an accelerator also stay `resident` there."""

    def get(array: Any) -> Any:
        host = jax.device_get(array)
        if isinstance(array, Array) and not _on_cpu() and fits(array.nbytes):
            # A copy, because `array` now holds `host`, and would keep it alive.
            whole = NamedSharding(local(), WHOLE)
            kept(host, "copy", lambda: jax.device_put(array, whole, may_alias=False))
        return host

    return jax.tree.map(get, arrays)


def take(arrays: Any, rows: np.ndarray) -> Any:
    """array[rows] for each of some `Rows`, gathered where it is."""
    placed = functools.cache(lambda: replicate(rows.astype(np.int32)))
    return jax.tree.map(
        lambda x: x[rows] if isinstance(x, np.ndarray) else _take(replicate(x), placed()), arrays
    )


@jax.jit
def _take(array: Array, rows: Array) -> Array:
    return array[rows]


def replicate_globally(arrays: Any) -> Any:
    """New copies, on the devices of all hosts, of arrays that every host has alike."""

    def place(array: Any) -> jax.Array:
        copies = [jax.device_put(array, device, may_alias=False) for device in jax.local_devices()]
        everywhere = NamedSharding(global_mesh(), WHOLE)
        return jax.make_array_from_single_device_arrays(np.shape(array), everywhere, copies)

    return jax.tree.map(place, arrays)


def local_copy(arrays: Any) -> Any:
    """Replicated arrays as they lie on this host's first device. Nothing is transferred."""
    return jax.tree.map(lambda array: array.addressable_data(0), arrays)


def sharded(split: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Compiles a function so that each device runs it, unaware of the others, on some of the rows.

    The first `split` arguments are divided by rows, as the results are. Every device gets the other
    arguments whole, and keyword arguments are static.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        compiled = functools.cache(functools.partial(compile_sharded, function))

        @functools.wraps(function)
        def call(*arguments: Any, **static: Any) -> Any:
            rows, shared = arguments[:split], arguments[split:]
            count = len(jax.tree.leaves(rows)[0])
            if padding := -count % local().size:
                rows = jax.tree.map(lambda x: batching.pad(np.asarray(x), count + padding), rows)
            if local().size > 1 or jax.process_count() > 1 or not _on_cpu():
                rows, shared = (
                    jax.device_put(rows, NamedSharding(local(), SPLIT)),
                    replicate(shared),
                )
            result = compiled(**static)(rows, shared)
            return jax.tree.map(lambda x: np.asarray(x)[:count], result) if padding else result

        return call

    return decorate


def compile_sharded(function: Callable[..., Any], **static: Any) -> Callable[..., Any]:
    """The jitted function of (rows, shared) behind `sharded`."""

    @functools.wraps(function)
    def run(rows: tuple, shared: tuple) -> Any:
        return function(*rows, *shared, **static)

    specs = SPLIT, WHOLE
    mapped = jax.shard_map(run, mesh=local(), in_specs=specs, out_specs=SPLIT, check_vma=False)
    return jax.jit(mapped, in_shardings=tuple(NamedSharding(local(), s) for s in specs))


def row_batches(rows: Any, size: int) -> Iterator[Any]:
    """A tree of `Rows` in batches of `size`, the last padded with zeros. There is at least one.

    On an accelerator the padding is added there, so that it is not transferred.
    """
    count = len(jax.tree.leaves(rows)[0])

    def cut(array: Rows, part: slice) -> Rows:
        if _on_cpu() or not count:
            return batching.pad(np.asarray(array)[part], size)
        if isinstance(array, np.ndarray):
            array, part = replicate(array[part]), slice(0, size)
        return array if len(array) == size else _cut(*replicate((array, part.start)), size)

    for part in batching.slices(count, size) or [slice(0, 0)]:
        yield jax.tree.map(functools.partial(cut, part=part), rows)


@functools.partial(jax.jit, static_argnums=2)
def _cut(array: Array, start: Array, size: int) -> Array:
    return array.at[start + jnp.arange(size)].get(mode="fill", fill_value=0)


def join_rows(batches: list[Any], count: int) -> Any:
    """The first `count` rows of some trees of arrays put end to end, as `Rows`."""
    size = sum(array.nbytes for array in jax.tree.leaves(batches))
    if _on_cpu() or not fits(size):
        return jax.tree.map(lambda *x: np.concatenate(x)[:count], *jax.device_get(batches))
    return _join(replicate(batches), count)


@functools.partial(jax.jit, static_argnums=1)
def _join(batches: list[Any], count: int) -> Any:
    return jax.tree.map(lambda *arrays: jnp.concatenate(arrays)[:count], *batches)


def map_rows(
    function: Callable[..., Any], rows: tuple, *shared: Any, size: int = 128, **static: Any
) -> Any:
    """Calls a `sharded` function on batches of one shape: `size` rows a CPU device.

    The `shared` arrays become `resident`. The results are NumPy's.
    """
    results = _map(jax.device_get, function, rows, shared, size, static)
    return jax.tree.map(lambda *x: np.concatenate(x)[: len(jax.tree.leaves(rows)[0])], *results)


def map_pairs(function: Callable[..., Any], rows: tuple, *shared: Any) -> Any:
    """`map_rows` for elementwise work on arrays [q, n], in calls that fit a CPU's cache."""
    width = max(array.shape[-1] for array in jax.tree.leaves(rows) if array.ndim > 1)
    size = int(np.clip(1 << (_CPU_PAIRS // max(width, 1)).bit_length() >> 1, 1, 128))
    return map_rows(function, rows, *shared, size=choose(size, 128))


def pipe_rows(
    function: Callable[..., Any], rows: tuple, *shared: Any, size: int = 128, **static: Any
) -> Any:
    """As `map_rows`, with results that are `Rows`, for another kernel."""
    results = _map(jax.block_until_ready, function, rows, shared, size, static)
    return join_rows(results, len(jax.tree.leaves(rows)[0]))


def in_numpy(formula: Callable[..., Any], rows: tuple, *shared: Any) -> Any:
    """`formula(*rows, *shared)` for trees of NumPy arrays, on 4,096 rows at a time."""
    count, results = len(jax.tree.leaves(rows)[0]), None
    if count <= _NUMPY_ROWS:
        return formula(*rows, *shared)
    for part in batching.slices(count, _NUMPY_ROWS):
        some = formula(*jax.tree.map(operator.itemgetter(part), rows), *shared)
        if results is None:
            results = jax.tree.map(lambda x: np.empty((count, *x.shape[1:]), x.dtype), some)
        for whole, piece in zip(*map(jax.tree.leaves, (results, some)), strict=True):
            whole[part] = piece
    return results


def pipe_formula(formula: Callable[..., Any], rows: tuple, *shared: Any) -> Any:
    """`pipe_rows` for a formula that takes NumPy's arrays or JAX's. A CPU compiles nothing."""
    if not _on_cpu():
        return pipe_rows(_run_formula, (rows,), shared, formula=formula)
    count = len(jax.tree.leaves(rows)[0])
    if count >= _FEW_ROWS:
        return in_numpy(formula, rows, *shared)
    # BLAS sums a few rows in another order than many, so a score would depend on its call.
    padded = jax.tree.map(lambda x: batching.pad(np.asarray(x), _FEW_ROWS), rows)
    return jax.tree.map(lambda x: x[:count], formula(*padded, *shared))


@sharded(1)
@jax.default_matmul_precision("highest")
def _run_formula(rows: tuple, shared: tuple, formula: Callable[..., Any]) -> Any:
    return formula(*rows, *shared)


def _map(
    finish: Callable[[Any], Any],
    function: Callable[..., Any],
    rows: tuple,
    shared: tuple,
    size: int,
    static: dict[str, Any],
) -> list[Any]:
    shared = replicate(resident(shared))
    batches = row_batches(rows, batch(size, 16 * size))
    return list(device_map(lambda x: finish(function(*x, *shared, **static)), batches))
