"""Equation 6 for every tag: `vmap` of `problems.minimize_tag`, in blocks over the devices.

Tag j's error depends on the tag matrix D only through D'D, which counts co-occurrences, and through
D_j, the rows that carry j. D'D is sparse and the same for all tags, so a block shares one product
with it. No step touches an image without one of the block's tags.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse

from tagjax import types
from tagjax.errors import check_count
from tagjax.methods.lsr import problems
from tagjax.methods.lsr.options import MAX_STEPS, TOL
from tagjax.methods.lsr.terms import TagTerms
from tagjax.numerics import batching, checks, fista, reuse, sharding
from tagjax.numerics.sparse import (
    RowLists,
    Runs,
    bucket,
    gather,
    list_rows,
    multiply,
    to_row_lists,
    to_runs,
)
from tagjax.numerics.tag_blocks import Blocks, make_blocks

_LANES = "tags"  # The axis of a block's `vmap`.
# Entries of D_j in one pass. A CPU's page stays in its cache; an accelerator's holds a block.
_CPU_PAGE, _ACCELERATOR_PAGE = 2048, 1 << 22
_CPU_BLOCKS, _CPU_ENTRIES = 8, 1 << 18  # The most in one call, unless a single block has more.


class TagSolution(NamedTuple):
    """The weights that reconstruct each tag, and how its solve ended."""

    gamma: sparse.csr_array  # [n, n]; column j reconstructs tag j, and the diagonal is zero.
    converged: np.ndarray  # [n]
    steps: np.ndarray  # [n]
    residual: np.ndarray  # [n]; the estimated gap to the optimum, relative to the objective.


def solve_tags(
    tags: types.TagsLike,
    xi: float = 5.0,
    *,
    tol: float = TOL,
    max_steps: int = MAX_STEPS,
    chunk_size: int = 0,
) -> TagSolution:
    """Minimises `tag_objective` for each tag, in float32.

    Args:
        tags: The tag matrix D, dense or sparse [m, n].
        xi: The penalty of equation 6.
        tol: A tag stops when its estimated relative gap to the optimum is at most this.
        max_steps: Otherwise it stops after this many steps, and has not `converged`.
        chunk_size: The most tags that a device solves together, to bound its memory. 0 leaves it
            to the kind of device.
    """
    by_image = types.as_tags(tags)
    checks.check_settings(max_steps, xi=xi, tol=tol)
    check_count("chunk_size", chunk_size, low=0)
    with batching.limit(chunk_size):
        return _solve_all(by_image, float(xi), float(tol), int(max_steps))


@reuse.reused
def _solve_all(by_image: types.Tags, xi: float, tol: float, max_steps: int) -> TagSolution:
    n, devices = by_image.shape[1], sharding.local().size
    residual, steps = np.zeros(n, np.float32), np.zeros(n, np.int32)
    if not n:
        return TagSolution(types.no_tags(0, 0), residual <= tol, steps, residual)
    by_tag = by_image.T.tocsr()
    cooccurrence = by_tag @ by_image
    frequencies = types.counts(by_tag).astype(np.float32)
    loads = by_tag @ (types.counts(by_image) - 1.0)  # Each tag's number of entries.
    shares = _share_out(frequencies, loads.sum(), devices)
    loads = np.append(loads, 0)[shares].sum(axis=2).astype(int)
    page = sharding.choose(_CPU_PAGE, min(bucket(loads.max() + 1), _ACCELERATOR_PAGE))
    pages = bucket((loads // page + 1).sum(axis=1).max())
    # A page takes the rows that start on it, so it has room for one more.
    entries = 64 * ((page + types.counts(by_image).max(initial=0)) // 64 + 1)
    counts = to_runs(cooccurrence), frequencies, to_row_lists(by_tag)
    shared = sharding.replicate((*counts, xi, tol, max_steps))
    m = 1 << by_image.shape[0].bit_length()
    memo = reuse.memo(by_image)

    def prepare(call: np.ndarray) -> Blocks:
        each = [make_blocks(by_image, by_tag, share, page, (pages, entries)) for share in call]
        return jax.tree.map(lambda *arrays: np.stack(arrays), *each)

    def solve(call: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        blocks = memo.once("tag blocks", call.tobytes(), lambda: prepare(call))
        # Without a penalty, the solution that is reached may depend on the start.
        path, real = (call.tobytes(), tol, max_steps, xi == 0), call >= 0
        earlier = memo.store and (memo.recall("tag solution", path) or _unsolved(call, n=n))
        solved = _solve_shares(blocks, earlier, *shared, m=m)
        gamma, residuals, counts = jax.device_get(solved[:3])
        if (residuals <= np.float32(tol)).all():
            memo.keep("tag solution", path, solved)
        residual[call[real]], steps[call[real]] = residuals[real], counts[real]
        found = np.flatnonzero(gamma != 0)
        tag, other = np.divmod(found, n)
        return gamma.ravel()[found], other.astype(np.int32), call.ravel()[tag]

    calls = shares.reshape(-1, devices, *shares.shape[1:])
    values, *places = map(np.concatenate, zip(*sharding.device_map(solve, calls), strict=True))
    gamma = sparse.csr_array((values, tuple(places)), (n, n))
    return TagSolution(gamma, residual <= np.float32(tol), steps, residual)


def _share_out(frequencies: np.ndarray, entries: float, devices: int) -> np.ndarray:
    """The tags [shares, blocks, width] that a device gets in a call, padded with -1.

    A block runs as long as its slowest tag, and tags of like frequency take like steps. The blocks
    are dealt out in turn, so that the shares take like times.
    """
    width = sharding.rows_per_call(32, 512)
    blocks = math.ceil(len(frequencies) / width)
    calls = max(batching.cores(), blocks / _CPU_BLOCKS, entries / _CPU_ENTRIES)
    each = sharding.choose(math.ceil(blocks / calls), 1)
    shares = devices * math.ceil(blocks / each / devices)
    order = np.full(shares * each * width, -1, np.int32)
    order[: len(frequencies)] = np.argsort(-frequencies, kind="stable")
    return order.reshape(each, shares, width).swapaxes(0, 1)


@sharding.sharded(1)
def _unsolved(tags: Array, n: int) -> fista.Solution:
    """A start at zero for `tags` [1, blocks, width], so that a whole sweep runs one program."""
    start = fista.unsolved(jnp.zeros((1, n), jnp.float32))
    return jax.tree.map(lambda x: jnp.broadcast_to(x, tags.shape + x.shape), start)


@sharding.sharded(2)
@jax.default_matmul_precision("highest")
def _solve_shares(
    shares: Blocks,
    earlier: fista.Solution | None,
    cooccurrence: Runs,
    frequencies: Array,
    by_tag: RowLists,
    *settings: Array,
    m: int,
) -> fista.Solution:
    """One share a device. The solution's arrays start with the axes [1, blocks, width]."""
    blocks, earlier = jax.tree.map(lambda stack: stack[0], (shares, earlier))
    every = jnp.arange(len(frequencies))
    tag_of, image, present = list_rows(by_tag, every, len(by_tag.columns))
    # D, padded with untagged images. It is never computed, unless an edit of equation 6 reads it.
    dense = jnp.zeros((m, len(every)), jnp.float32).at[image, tag_of].max(present * 1.0)

    def solve(tag: Array, pages: Array, earlier: fista.Solution | None) -> fista.Solution:
        lane = jax.lax.axis_index(_LANES)

        def product(x: Array, of_all: float, of_own: float) -> Array:
            def times(x: Array) -> Array:
                return of_all * multiply(cooccurrence, x) + of_own * blocks.multiply(pages, x)

            # The lanes pool their vectors as columns, along which a sparse product vectorises. The
            # branch saves the product at the start, and keeps XLA from fusing the transposes.
            pooled = jax.lax.all_gather(x, _LANES, axis=1)
            return gather(jax.lax.cond(pooled.any(), times, jnp.zeros_like, pooled).T, lane)

        counts = gather(blocks.counts(pages, len(every)).T, lane)
        frequency = jnp.where(tag >= 0, frequencies[tag], 0)
        terms = TagTerms(dense[:, tag], dense, product, counts, frequency)
        arrays = terms.column, dense, (every != tag) & (tag >= 0), frequencies, counts
        return problems.minimize_tag(*arrays, terms, earlier, *settings)

    block = jax.vmap(solve, (0, None, 0), axis_name=_LANES)
    solved = jax.lax.map(lambda x: block(*x), (blocks.tags, blocks.pages, earlier))
    return jax.tree.map(lambda array: array[None], solved)
