"""Dense sums of the rows of a sparse matrix of zeros and ones, made where they will be used."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tagjax import types
from tagjax.numerics import sharding
from tagjax.numerics.sharding import Rows
from tagjax.numerics.sparse import RowLists, gather, mix_rows, to_row_lists


def resident_lists(tags: types.Tags) -> RowLists:
    """`tags` on the devices, where they go once. They must not change afterwards."""
    return sharding.kept(tags, "lists", lambda: sharding.replicate(to_row_lists(tags)))


def mix(tags: types.Tags, rows: Rows, weights: Rows) -> Rows:
    """[q, n]: for each query, its `rows` [q, k] of `tags` [m, n], summed with `weights` [q, k]."""
    return sharding.choose(_mix_on_host, _mix_on_device)(tags, rows, weights)


def select(tags: types.Tags, rows: np.ndarray) -> Rows:
    """tags[rows] as a dense [q, n], with zeros for a row of -1."""
    return mix(tags, rows.clip(0)[:, None], (rows >= 0)[:, None])


def _mix_on_host(tags: types.Tags, rows: Rows, weights: Rows) -> Rows:
    return mix_rows(tags, np.asarray(rows), np.asarray(weights))


def _mix_on_device(tags: types.Tags, rows: Rows, weights: Rows) -> Rows:
    return sharding.pipe_rows(_mix, (rows, weights), resident_lists(tags), width=tags.shape[1])


@sharding.sharded(2)
def _mix(rows: Array, weights: Array, tags: RowLists, width: int) -> Array:
    starts, columns = map(jnp.asarray, tags)
    first, ends, query = gather(starts, rows), gather(starts, rows + 1), jnp.indices(rows.shape)[0]

    def add_next_tag(rank: Array, sums: Array) -> Array:
        present = first + rank < ends
        tag = gather(columns, jnp.where(present, first + rank, 0))
        return sums.at[query, tag].add(jnp.where(present, weights, 0).astype(sums.dtype))

    zeros = jnp.zeros((len(rows), width), jnp.float32)
    return jax.lax.fori_loop(0, (ends - first).max(), add_next_tag, zeros)
