"""Each backbone against PyTorch, ONNX Runtime and OpenVINO: agreement, and images a second.

    python -m experiments.benchmarks.backbones [--backbones=dinov2_small] [--peers=OpenVINO]

The images are Corel5k's, already decoded. Every peer has all the cores, and runs at the fastest of
several batch sizes and numbers of streams. The reference is PyTorch's features in float32.
A processor without bfloat16 has results files of its own.
"""

import functools
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from absl import app, flags

import tagjax
from experiments import common
from experiments.benchmarks import backbone_runtimes
from experiments.benchmarks.backbone_runtimes import Network, Schedule
from tagjax import backbones
from tagjax.api import runtime
from tagjax.backbones import precision
from tagjax.io.photos import images
from tagjax.numerics import batching, sharding
from tests.peers import backbone_peers

_NAMES = flags.DEFINE_list(
    "backbones", ["dinov2_small", "siglip_base", "resnet18", "resnet50", "vgg16"], "To measure."
)
_ALL_PEERS = ["PyTorch", "ONNX Runtime", "OpenVINO"]
_PEERS = flags.DEFINE_multi_enum("peers", _ALL_PEERS, _ALL_PEERS, "Which to time.")
_IMAGES = flags.DEFINE_integer("images", 64, "How many to time: 8, or a multiple of 16.")
_ROUNDS = flags.DEFINE_integer("rounds", 5, "How often each is timed.")

Run = Callable[[], np.ndarray]


def _pixels(name: str) -> np.ndarray:
    """Images in landscape, as the backbone takes them."""
    corel, resize = tagjax.read("corel5k"), backbones.find(name).preprocessing.resize
    decoded = (images.decode(corel.load(n), n, 256) for n in corel.images[::20])
    return np.stack([resize(x) for x in decoded if x.width > x.height][: _IMAGES.value])


def _ours(name: str, folder: Path, dtype: str) -> Run:
    backbone, pixels = backbones.find(name), _pixels(name)
    network = backbone.load(folder, dtype)
    batches = [pixels[part] for part in batching.slices(len(pixels), backbone.batch_size)]
    return lambda: np.concatenate([*sharding.device_map(lambda x: np.asarray(network(x)), batches)])


def _run(network: Network, schedule: Schedule, pixels: np.ndarray) -> np.ndarray:
    batches = (pixels[part] for part in batching.slices(len(pixels), schedule.batch))
    with ThreadPoolExecutor(schedule.streams) as pool:
        return np.concatenate([*pool.map(network, batches)])


def _fastest(
    build: Callable[[Schedule], Network], pixels: np.ndarray, streams: int
) -> tuple[Schedule, Run]:
    """A peer at its best schedule. Only one is in memory at a time."""

    def seconds(schedule: Schedule) -> float:
        trial = functools.partial(_run, build(schedule), schedule, pixels[:32])
        return min(common.timed(trial)[0] for _ in range(2))

    schedules = {Schedule(1, streams), Schedule(4, streams), Schedule(4, 1), Schedule(16, 1)}
    best = min(sorted(x for x in schedules if x.batch < len(pixels)), key=seconds)
    return best, functools.partial(_run, build(best), best, pixels)


def compare(name: str, scratch: Path) -> dict[str, Any]:
    pixels, onnx = _pixels(name), scratch / "model.onnx"
    dtypes = ("float32", "bfloat16") if precision.has_bfloat16() else ("float32",)
    with backbone_peers.load(name) as (peer, folder):
        runs = {f"tagjax, {dtype}": _ours(name, folder, dtype) for dtype in dtypes}
        if f"{name}_quick" in backbones.NETWORKS:
            runs |= {f"quick, {x}": _ours(f"{name}_quick", folder, x) for x in dtypes}
    with runtime.compile_times() as compiles:
        runs["tagjax, float32"]()

    backbone_runtimes.export(peer, pixels, onnx)
    peers: dict[str, Callable[[Schedule], Network]] = {
        "ONNX Runtime": functools.partial(backbone_runtimes.onnx_runtime, onnx)
    }
    for dtype in dtypes:
        peers[f"OpenVINO, {dtype}"] = functools.partial(backbone_runtimes.openvino, onnx, dtype)
    peers["PyTorch"] = lambda _: peer.features
    chosen = {
        who: _fastest(build, pixels, 1 if who == "PyTorch" else batching.cores())
        for who, build in peers.items()
        if who.partition(",")[0] in _PEERS.value
    }
    runs |= {who: run for who, (_, run) in chosen.items()}

    features = {who: torch.tensor(run()) for who, run in runs.items()}
    reference, seconds = torch.tensor(peer.features(pixels)), common.race(runs, _ROUNDS.value)
    return {
        "images": len(pixels),
        "images_per_second": {who: len(pixels) / taken for who, taken in seconds.items()},
        "least_cosine": {
            who: float(torch.cosine_similarity(x, reference).min()) for who, x in features.items()
        },
        "schedules": {who: schedule._asdict() for who, (schedule, _) in chosen.items()},
        "compile_seconds": sum(compiles),
    }


def main(_: list[str]) -> None:
    for name in _NAMES.value:
        with tempfile.TemporaryDirectory() as scratch:
            result = compare(name, Path(scratch))
        stem = f"benchmark_{name}" + ("" if precision.has_bfloat16() else "_float32")
        common.save(stem, result, "torch", "transformers", "onnxruntime", "openvino")
        print(name, common.rounded(result), flush=True)


if __name__ == "__main__":
    app.run(main)
