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

_TAGS = 512  # At a time.


def sums(
    design: Callable[..., Any], features: np.ndarray, targets: types.Tags, *shared: Any
) -> tuple[Rows, Rows]:
    """X'X [d, d] and Y'X [n, d], for `targets` Y [m, n] and X = design(features, *shared).

    `design` is a formula, as in `sharding.pipe_formula`. A CPU adds the batches' X'X in float64. An
    accelerator adds them in float32, and keeps them.
    """
    staged, totals = sharding.stage(features), None
    add: Any = sharding.choose(_add_on_host, _add_on_device)
    for part in batching.slices(len(features), sharding.batch(2048, 8192)):
        x = sharding.pipe_formula(design, (sharding.take(staged, rows := np.r_[part]),), *shared)
        totals = add(totals, x, targets, rows)
    assert totals
    return totals


def _add_on_host(totals: Any, x: np.ndarray, targets: types.Tags, rows: np.ndarray) -> Any:
    gram, correlations = totals or (0, np.zeros((targets.shape[1], x.shape[1]), np.float32))
    by_tag = targets[rows].T.tocsr()
    for part in batching.slices(len(correlations), _TAGS):
        correlations[part] += by_tag[part] @ x
    return gram + (x.T @ x).astype(float), correlations


def _add_on_device(totals: Any, x: Array, targets: types.Tags, rows: np.ndarray) -> Any:
    return _add(totals, *sharding.replicate((x, tag_rows.select(targets, rows))))


@jax.jit
@jax.default_matmul_precision("highest")
def _add(totals: tuple[Array, Array] | None, x: Array, y: Array) -> tuple[Array, Array]:
    products = x.T @ x, y.T @ x
    return products if totals is None else jax.tree.map(jnp.add, totals, products)
