"""The sums behind a least-squares regression of tags, a batch of rows at a time."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tagjax import types
from tagjax.numerics import batching, sharding, tag_rows
from tagjax.numerics.sharding import Rows

_ROWS = 4096


def sums(
    design: Callable[..., Any], features: np.ndarray, targets: types.Tags, *shared: Any, size: int
) -> tuple[Rows, Rows]:
    """X'X [d, d] and Y'X [n, d], for `targets` Y [m, n] and X = design(features, *shared).

    `design` is `sharded`, and `size` is as in `sharding.map_rows`. A CPU adds the batches' X'X in
    float64. An accelerator adds them in float32, and keeps them.
    """
    return sharding.choose(_in_float64, _on_device)(design, features, targets, shared, size)


def _in_float64(
    design: Any, features: np.ndarray, targets: types.Tags, shared: Any, size: int
) -> Any:
    totals: Any = 0.0, 0.0
    for part in batching.slices(len(features), _ROWS):
        x = sharding.map_rows(design, (features[part],), *shared, size=size)
        totals = totals[0] + (x.T @ x).astype(float), totals[1] + (targets[part].T @ x)
    return totals


def _on_device(
    design: Any, features: np.ndarray, targets: types.Tags, shared: Any, size: int
) -> Any:
    staged, totals, shared = sharding.stage(features), None, sharding.resident(shared)
    for part in batching.slices(len(features), sharding.batch(size, 16 * size)):
        rows = np.arange(part.start, part.stop)
        x = sharding.pipe_rows(design, (sharding.take(staged, rows),), *shared, size=size)
        totals = _add(totals, *sharding.replicate((x, tag_rows.select(targets, rows))))
    return totals


@jax.jit
@jax.default_matmul_precision("highest")
def _add(totals: tuple[Array, Array] | None, x: Array, y: Array) -> tuple[Array, Array]:
    products = x.T @ x, y.T @ x
    return products if totals is None else jax.tree.map(jnp.add, totals, products)
