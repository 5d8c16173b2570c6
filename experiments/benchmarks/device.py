"""Whatever devices JAX finds, against their measured ceilings and beside batched PyTorch.

    python -m experiments.benchmarks.device [--only=neighbors,equation_4,...]

The data is generated and SigLIP 2's weights are random, so it needs no network. PyTorch runs on one
GPU, or else on the CPU. Times include moving the arrays to the device and back, and are warm but
for the whole collection's.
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
from absl import app, flags

import tagjax
from experiments import common
from experiments.benchmarks import device_peers, ria
from tagjax import backbones, types
from tagjax.api import runtime
from tagjax.methods.contract import Training
from tagjax.numerics import neighbors, ridge, sharding
from tagjax.numerics.projection import normalize_rows
from tests import generated
from tests.peers import tag_peers

K, DIM, TAGS, GAP = 200, 384, 260, 1e-4


@functools.cache
def collection(images: int = 100_000) -> tuple[np.ndarray, types.Tags]:
    """Unit features [images, DIM], and tags."""
    with tempfile.TemporaryDirectory() as folder:
        features, tags = generated.collection(Path(folder, "features.npy"), images, TAGS, DIM)
        return normalize_rows(np.asarray(features)), tags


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


def search(scale: int) -> dict[str, float]:
    normalized, count = collection()[0], 1024 * scale
    queries, pool, nobody = normalized[:count], normalized[count:], np.full(count, -1)
    runs: dict[str, Any] = {
        "tagjax": lambda: neighbors.exact(queries, pool, K, nobody),
        "pytorch": lambda: device_peers.nearest(queries, pool, K),
    }
    assert np.mean(list(map(np.isin, runs["tagjax"](), runs["pytorch"]()))) > 0.999
    return warm(runs) | {"operations": 2 * count * pool.size, "bytes": normalized.nbytes}


def score(scale: int) -> dict[str, float]:
    normalized, count = collection()[0], 4096 * scale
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


def solve_images(scale: int) -> dict[str, float]:
    """PyTorch takes the fewest steps, doubling, that leave a mean gap of 1e-4."""
    (normalized, tags), count = collection(), 128 * scale * min(scale, 2)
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
        if gap < GAP:
            break
    seconds = warm({"tagjax": ours, "pytorch": lambda: device_peers.solve_images(*given, steps)})
    work = {"operations": 2 * K * K * (count * DIM + int(solved.steps.sum()))}
    work["bytes"] = 4 * K * (count * DIM + K * int(solved.steps.sum()))
    return seconds | work | {"pytorch steps": steps, "pytorch gap": gap}


def solve_tags(scale: int) -> dict[str, float]:
    """PyTorch takes the fewest steps, doubling, that leave every tag within 1e-4."""
    shape = (4500, TAGS) if scale == 1 else (27_838, 2_513)
    tags = tagjax.evaluation.hide_tags(generated.long_tailed_tags(*shape))[0]
    some = np.flatnonzero(types.frequencies(tags))[:: shape[1] // 100]
    best = tag_peers.objectives(tags, tagjax.lsr.solve_tags(tags).gamma[:, some].toarray(), some, 5)
    for steps in (12, 25, 50, 100, 200, 400):
        found = device_peers.solve_tags(tags, 5, steps)[:, some]
        if (gap := float(np.max(tag_peers.objectives(tags, found, some, 5) / best - 1))) < GAP:
            break
    runs = {
        "tagjax": lambda: tagjax.lsr.solve_tags(tags),
        "pytorch": lambda: device_peers.solve_tags(tags, 5, steps),
    }
    return warm(runs) | {"pytorch steps": steps, "pytorch gap": gap}


def train_ria(scale: int) -> dict[str, float]:
    """An epoch at the paper's size, with as many images and tags as Corel5k has."""
    normalized, tags = (x[: min(4500, 640 * scale)] for x in collection())
    tags = tagjax.evaluation.hide_tags(tags, 0.55)[0]
    data = Training(types.as_blocks(normalized), tags, tuple(map(str, range(TAGS))), 0)
    ours, theirs, _ = ria.epochs(data, "float32", device_peers.DEVICE)
    seconds = warm({"tagjax": ours} | theirs)
    return {"tagjax": seconds["tagjax"], "pytorch": min(seconds[name] for name in theirs)}


def embed(scale: int) -> dict[str, float]:
    """SigLIP 2, in the dtype that `embed` would choose."""
    backbone = backbones.find("siglip2_base")
    dtype, size = backbone.dtypes("auto")[-1], backbone.batch_size
    pixels = np.random.default_rng(0).integers(0, 256, (scale * size, 224, 224, 3), np.uint8)
    batches = np.split(pixels, scale)
    with tempfile.TemporaryDirectory() as folder:
        peer = device_peers.random_siglip(Path(folder), dtype)
        network = backbone.load(Path(folder), dtype)
    runs: dict[str, Any] = {
        "tagjax": lambda: list(sharding.device_map(lambda x: np.asarray(network(x)), batches)),
        "pytorch": lambda: list(map(peer, batches)),
    }
    ours, theirs = (normalize_rows(np.concatenate(run())) for run in runs.values())
    assert (ours * theirs).sum(axis=1).min() > 0.995
    return warm(runs) | {"images": len(pixels)}


def complete(scale: int) -> dict[str, float]:
    """blend, fitted on a collection and completing it. PyTorch only finds the 100 neighbours."""
    normalized, tags = collection(10_000 if scale == 1 else 1_000_000)
    known, hidden = tagjax.evaluation.hide_tags(tags)
    with runtime.compile_times() as compiles:
        fitting, model = common.timed(lambda: tagjax.fit("blend", normalized, known))
        completing, found = common.timed(lambda: tagjax.complete(model, top=4))
    result = {"tagjax": fitting + completing, "fit": fitting, "compiling": sum(compiles)}
    result["pytorch"] = common.timed(lambda: device_peers.nearest(normalized, normalized, 100))[0]
    metrics = tagjax.evaluation.completion_metrics(found, hidden, 4)
    return result | {"images": len(normalized)} | metrics


_PARTS: dict[str, Callable[[int], dict[str, float]]] = {
    "collection": complete,
    "neighbors": search,
    "kernel_ridge": score,
    "equation_4": solve_images,
    "equation_6": solve_tags,
    "ria": train_ria,
    "siglip2": embed,
}
_ONLY = flags.DEFINE_list("only", list(_PARTS), "The parts to run. Only a whole run is saved.")


def main(_: list[str]) -> None:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch needs room too.
    scale, results = sharding.choose(1, 16), {}
    limits = ceilings(scale)
    print(f"{runtime.device()}; PyTorch on {device_peers.DEVICE}")
    print(f"{limits['operations'] / 1e9:,.0f} GFLOP/s, {limits['bytes'] / 1e9:,.0f} GB/s")
    for name in _ONLY.value:
        part = _PARTS[name](scale)
        part |= {f"{x} / peak": part[x] / part["tagjax"] / limits[x] for x in limits if x in part}
        results[name] = part = part | {"speedup": part["pytorch"] / part["tagjax"]}
        print(f"{name}:", ", ".join(f"{key} {x:.3g}" for key, x in part.items()), flush=True)
    if results.keys() == _PARTS.keys():
        name = f"benchmark_device_{jax.default_backend()}"
        common.save(name, results | {"ceilings": limits}, "torch")


if __name__ == "__main__":
    app.run(main)
