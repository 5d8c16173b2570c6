"""Whatever devices JAX finds, against their measured ceilings and beside batched PyTorch.

    python -m experiments.benchmarks.device

The data is generated, so it needs no network. PyTorch runs on one GPU, or else on the CPU. Times
are warm, and include moving the arrays to the device and back.
"""

import functools
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import tagjax
from experiments import common
from experiments.benchmarks import device_peers
from tagjax import types
from tagjax.api import runtime
from tagjax.numerics import neighbors, ridge, sharding
from tagjax.numerics.projection import normalize_rows
from tests import generated

K, DIM, TAGS = 200, 384, 260


def warm(functions: dict[str, Callable[[], Any]]) -> dict[str, float]:
    common.race(functions, 1)
    return common.race(functions, 3)


def ceilings(scale: int) -> dict[str, float]:
    """On all devices: operations a second in a float32 product, and bytes a second in a sum."""
    side, devices = 4096 * min(scale, 2), sharding.local().size
    split = functools.partial(
        jax.device_put, device=jax.NamedSharding(sharding.local(), sharding.SPLIT)
    )
    rows, square = (
        split(jnp.ones((devices * side, side))),
        sharding.replicate(jnp.ones((side, side))),
    )
    product = jax.jit(functools.partial(jnp.matmul, precision="highest"))
    values = [split(jnp.ones(devices << 27))]
    add = jax.jit(lambda x: x + 1, donate_argnums=0)  # In place, so that no allocation is timed.

    def sweep() -> jax.Array:
        values.append(add(values.pop()))
        return values[0]

    seconds = warm({"product": lambda: product(rows, square), "sweep": sweep})
    return {
        "operations": 2 * devices * side**3 / seconds["product"],
        "bytes": 2 * values[0].nbytes / seconds["sweep"],
    }


def search(normalized: np.ndarray, count: int) -> dict[str, float]:
    queries, pool, nobody = normalized[:count], normalized[count:], np.full(count, -1)
    runs: dict[str, Any] = {
        "tagjax": lambda: neighbors.exact(queries, pool, K, nobody),
        "pytorch": lambda: device_peers.nearest(queries, pool, K),
    }
    assert np.mean(list(map(np.isin, runs["tagjax"](), runs["pytorch"]()))) > 0.999
    return warm(runs) | {"operations": 2 * count * pool.size, "bytes": normalized.nbytes}


def score(normalized: np.ndarray, count: int) -> dict[str, float]:
    weights = np.random.default_rng(0).standard_normal((2, 4096, TAGS), np.float32)
    queries, anchors, unused = (
        normalized[:count],
        normalized[-4096:],
        np.zeros((count, TAGS), np.float32),
    )
    regression = ridge.Ridge(anchors, weights, None, None)
    runs: dict[str, Any] = {
        "tagjax": lambda: ridge.predict(regression, queries, np.full(count, -1), unused),
        "pytorch": lambda: device_peers.ridge_scores(queries, anchors, weights),
    }
    np.testing.assert_allclose(runs["tagjax"](), runs["pytorch"](), atol=1e-3)
    moved = queries.nbytes + anchors.nbytes + weights.nbytes + 2 * unused.nbytes
    return warm(runs) | {"operations": 2 * count * (anchors.size + weights.size), "bytes": moved}


def rebuild(normalized: np.ndarray, tags: types.Tags, count: int) -> dict[str, float]:
    """Equation 4. PyTorch takes the fewest steps, doubling, that leave a mean gap of 1e-4."""
    known = tagjax.evaluation.hide_tags(tags[:4500], 0.75)[0]  # Two an image, as in Corel5k.
    targets, pool, pool_tags = 4 * normalized[-count:], 4 * normalized[:4500], known
    known, near = known[np.arange(count) % 4500], neighbors.nearest(targets, pool, K)
    ours = functools.partial(tagjax.lsr.solve_images, targets, known, pool, pool_tags, near)
    own_tags, atom_tags = device_peers.local_tags(known, pool_tags, near)
    given = targets, pool[near], own_tags, atom_tags

    def objective(alpha: np.ndarray, beta: np.ndarray) -> np.ndarray:
        each = functools.partial(tagjax.lsr.image_objective, lam=2.0, mu=0.2, omega=2.0, nu=1.0)
        with jax.default_matmul_precision("highest"):
            arrays = alpha, beta, targets, own_tags, given[1], atom_tags.swapaxes(1, 2)
            return np.asarray(jax.jit(jax.vmap(each))(*arrays))

    solved = ours()
    best = objective(solved.alpha, solved.beta)
    for steps in (25, 50, 100, 200, 400):
        gap = float(np.mean(objective(*device_peers.solve_images(*given, steps)) / best - 1))
        if gap < 1e-4:
            break
    seconds = warm({"tagjax": ours, "pytorch": lambda: device_peers.solve_images(*given, steps)})
    work = {"operations": 2 * K * K * (count * DIM + int(solved.steps.sum()))}
    work["bytes"] = 4 * K * (count * DIM + K * int(solved.steps.sum()))
    return seconds | work | {"pytorch steps": steps, "pytorch gap": gap}


def main() -> None:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch needs room too.
    scale = sharding.choose(1, 16)
    with tempfile.TemporaryDirectory() as folder:
        features, tags = generated.collection(Path(folder, "features.npy"), 100_000, TAGS, DIM)
        normalized = normalize_rows(features)
    limits = ceilings(scale)
    steps = {
        "Exact neighbours": search(normalized, 1024 * scale),
        "Kernel ridge scores": score(normalized, 4096 * scale),
        "Equation 4": rebuild(normalized, tags, 128 * scale),
    }
    print(f"{runtime.device()}; PyTorch on {device_peers.DEVICE}")
    print(f"{limits['operations'] / 1e9:,.0f} GFLOP/s, {limits['bytes'] / 1e9:,.0f} GB/s")
    for name, step in steps.items():
        arithmetic, memory = (step[kind] / step["tagjax"] / limits[kind] for kind in limits)
        print(
            f"{name}: {step['tagjax']:.3f} s, {step['pytorch'] / step['tagjax']:.2f} times "
            f"PyTorch's speed, {arithmetic:.0%} of peak arithmetic and {memory:.0%} of memory's"
        )
    common.save(f"benchmark_device_{jax.default_backend()}", steps | {"ceilings": limits}, "torch")


if __name__ == "__main__":
    main()
