"""Equation 4 for many images: `vmap` of `problems.Image.minimize`, in batches over the devices."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tagjax import types
from tagjax.errors import InputError, check_count
from tagjax.methods.lsr import problems
from tagjax.methods.lsr.options import MAX_STEPS, TOL
from tagjax.methods.lsr.problems import Custom, Penalties
from tagjax.numerics import batching, checks, fista, prox, reuse, sharding, tag_rows
from tagjax.numerics.sharding import Rows
from tagjax.numerics.sparse import RowLists, bucket, gather, interleave, list_rows, scatter_sum

_MIN_ENTRIES, _MIN_GROUPS = 512, 256


class ImageSolution(NamedTuple):
    """The weights of each image's neighbours, and how its solve ended."""

    alpha: np.ndarray  # [q, k]
    beta: np.ndarray  # [q, k]
    converged: np.ndarray  # [q]
    steps: np.ndarray  # [q]
    residual: np.ndarray  # [q]; the estimated gap to the optimum, relative to the objective.


def solve_images(
    features: np.ndarray,
    tags: types.TagsLike,
    pool_features: np.ndarray,
    pool_tags: types.TagsLike,
    neighbors: np.ndarray,
    lam: float = 2.0,
    mu: float = 0.2,
    omega: float = 2.0,
    nu: float = 1.0,
    ridge: float = 0.0,
    *,
    extra: Callable[..., Any] | None = None,
    prox: Callable[..., Any] | None = None,
    tol: float = TOL,
    max_steps: int = MAX_STEPS,
    chunk_size: int = 0,
) -> ImageSolution:
    """Minimises `image_objective` for each image, in float32 and with no scaling of the arrays.

    With mu = nu = 0, alpha solves equation 2. With nu = 0, beta solves equation 3.

    Args:
        features: The images' features, [q, d].
        tags: Their known tags, dense or sparse [q, n].
        pool_features: The features of the images to reconstruct them from, [m, d].
        pool_tags: Their tags, dense or sparse [m, n].
        neighbors: The rows of the pool that each image may use, [q, k].
        lam, mu, omega, nu, ridge, extra, prox, tol, max_steps: As in `solve_image`.
        chunk_size: The most images that a device gets at once, to bound its memory. 0 leaves it
            to the kind of device.
    """
    features = types.as_matrix(features, "features")
    pool_features = types.as_matrix(pool_features, "pool_features")
    known, pool_known = types.as_tags(tags), types.as_tags(pool_tags, "pool_tags")
    neighbors = _as_neighbors(neighbors, len(pool_features))
    count = len(neighbors)
    types.check_same("images", features=len(features), tags=known.shape[0], neighbors=count)
    types.check_same("images", pool_features=len(pool_features), pool_tags=pool_known.shape[0])
    types.check_same("features", features=features.shape[1], pool_features=pool_features.shape[1])
    types.check_same("tags", tags=known.shape[1], pool_tags=pool_known.shape[1])
    penalties, custom = Penalties(lam, mu, omega, nu, ridge), Custom(extra, prox)
    checks.check_settings(max_steps, extra, prox, **penalties._asdict(), tol=tol)
    check_count("chunk_size", chunk_size, low=0)

    if sharding.fits(pool_features.nbytes):
        pool_features = sharding.replicate(pool_features)
    with batching.limit(chunk_size):
        arrays = features, known, pool_features, pool_known, neighbors
        return reconstruct(*arrays, penalties, tol, max_steps, 1.0, custom)


@reuse.reused
def reconstruct(
    features: Rows,
    known: types.Tags,
    pool_features: Rows,
    pool_known: types.Tags,
    neighbors: np.ndarray,
    penalties: Penalties,
    tol: float,
    max_steps: int,
    length: float = 1.0,
    custom: Custom = problems.AS_PUBLISHED,
) -> ImageSolution:
    """`solve_images` on features times `length`, less the checks, which read the whole pool.

    The devices gather each image's neighbours from the pool. Of a pool that is left on the host,
    which may be of any size, only those neighbours' features go to them.
    """
    (count, k), n = neighbors.shape, known.shape[1]
    # The lanes of a `vmap` wait for the slowest, and a CPU core gains nothing from more than one.
    size, lanes = sharding.batch(16, 512), sharding.rows_per_call(1, 512)
    pool_tags = tag_rows.resident_lists(pool_known)
    memo = reuse.memo(features, known, pool_features, pool_known, neighbors, length, custom)
    # The solves that may start from each other. Where a term is off, a weight may never move.
    path = tol, max_steps, *(penalty == 0 for penalty in penalties)
    settings = sharding.replicate(
        (float(length), Penalties._make(map(float, penalties)), float(tol))
    )

    def solve(batch: tuple[np.ndarray, int]) -> tuple[np.ndarray, list[np.ndarray]]:
        rows, entries = batch
        padded, tags = batching.pad(rows, size), batching.pad(known[rows].toarray() > 0, size)
        sizes = {"entries": entries, "groups": min(entries, bucket(max(n, _MIN_GROUPS)))}
        *by_tags, unsolved = _list_tags(tags, neighbors[padded], pool_tags, **sizes)
        found = _solve_batch(
            sharding.take(features, padded),
            sharding.take(pool_features, neighbors[padded]),
            *by_tags,
            memo.recall("image solution", (rows[0], path)) or unsolved,
            batching.pad(np.full(len(rows), max_steps, np.int32), size),
            *settings,
            custom=custom,
            lanes=lanes,
        )
        solved = [array[: len(rows)] for array in jax.device_get(found[:3])]
        if (solved[1] <= np.float32(tol)).all():
            memo.keep("image solution", (rows[0], path), found)
        return rows, solved

    weights = np.zeros((count, 2, k), np.float32)
    residual, steps = np.zeros(count, np.float32), np.zeros(count, np.int32)
    for rows, solved in sharding.device_map(solve, _batches(known, pool_known, neighbors, size)):
        weights[rows], residual[rows], steps[rows] = solved
    alpha, beta = weights.swapaxes(0, 1).copy()
    return ImageSolution(alpha, beta, residual <= np.float32(tol), steps, residual)


def _as_neighbors(value: np.ndarray, pool_size: int) -> np.ndarray:
    neighbors = np.asarray(value)
    if neighbors.ndim != 2 or neighbors.dtype.kind not in "iu" or not neighbors.shape[1]:
        raise InputError(
            "neighbors must be a matrix of integers [images, k] with k >= 1, "
            f"but is {neighbors.dtype} of shape {neighbors.shape}."
        )
    if neighbors.size and not 0 <= neighbors.min() <= neighbors.max() < pool_size:
        raise InputError(
            f"neighbors must index the pool of {pool_size} images, "
            f"but run from {neighbors.min()} to {neighbors.max()}."
        )
    return neighbors.astype(np.int32)


def _batches(
    known: types.Tags, pool_tags: types.Tags, neighbors: np.ndarray, size: int
) -> Iterator[tuple[np.ndarray, int]]:
    """Batches of rows, each with the length of its lists, so that many tags slow no other image."""
    needs = (pool_tags.indptr[neighbors + 1] - pool_tags.indptr[neighbors]).sum(axis=1)
    lengths = np.array([bucket(need) for need in (needs + types.counts(known)).clip(_MIN_ENTRIES)])
    for entries in np.unique(lengths)[::-1]:
        rows = np.flatnonzero(lengths == entries)
        for part in batching.slices(len(rows), size):
            yield rows[part], int(entries)


@sharding.sharded(2)
def _list_tags(
    tags: Array, neighbors: Array, pool: RowLists, entries: int, groups: int
) -> tuple[Array, list[Array], fista.Solution]:
    """Each image's tags [groups], its neighbours' as lists [entries], and a start at zero.

    Of a vocabulary that is larger than `groups`, the tags that none of them has are left out.
    """

    def one(tags: Array, rows: Array) -> tuple[Array, list[Array], fista.Solution]:
        member, tag, present = (interleave(x[None])[0] for x in list_rows(pool, rows, entries))
        tags, present = tags.astype(jnp.float32), present.astype(jnp.float32)
        place = jnp.arange(len(tags))
        if len(tags) > groups:
            place = (jnp.cumsum(scatter_sum(present, tag, len(tags)) + tags > 0) - 1).clip(0)
        start = fista.unsolved(jnp.zeros((2, len(rows)), jnp.float32), jnp.zeros_like(present))
        return scatter_sum(tags, place, groups), [member, gather(place, tag), present], start

    return jax.vmap(one)(tags, neighbors)


@sharding.sharded(6)
@jax.default_matmul_precision("highest")  # TF32 and bfloat16 would exceed the tolerance.
def _solve_batch(*arguments: Any, custom: Custom, lanes: int) -> fista.Solution:
    *by_image, length, penalties, tol = arguments

    def one(image: list[Any]) -> fista.Solution:
        features, atoms, tags, lists, start, max_steps = image
        groups = prox.Groups._make([*lists, len(tags)])
        problem = problems.Image(length * features, tags, length * atoms, groups, penalties, custom)
        return problem.minimize(start, tol, max_steps)

    return jax.lax.map(one, by_image, batch_size=lanes)
