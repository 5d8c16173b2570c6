"""What RIA's faster forms gain over the plain Flax module, which is why they are kept.

    python -m experiments.benchmarks.ria_parts [--features_dir=DIR]

Corel5k with DINOv2-small, at the paper's size and at the default one. Each figure is the processor
time of all threads, as the median of rounds in which the forms take turns.
"""

import dataclasses
import functools
import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import optax
from absl import app

import tagjax
from experiments import common, feature_files
from tagjax import ria, types
from tagjax.evaluation import protocols
from tagjax.methods.contract import Query, Training
from tagjax.methods.ria import inference, network, training, weights
from tagjax.methods.ria.options import Options

_SIZES = {"paper": {"hidden": 1024, "embedding": 1024}, "default": {}}
_STEPS, _ROUNDS = 4, 5


class UnfoldedCell(network.LSTMCell):
    """The same cell. Being of another type, it is called as any other cell would be."""


def processor_seconds(functions: dict[str, Callable[[], Any]]) -> dict[str, float]:
    """Each function's median processor time, after a first call that compiles it."""

    def spent(function: Callable[[], Any]) -> float:
        started = time.process_time()
        jax.block_until_ready(function())
        return time.process_time() - started

    laps = [{name: spent(f) for name, f in functions.items()} for _ in range(_ROUNDS + 1)]
    return {name: statistics.median(lap[name] for lap in laps[1:]) for name in functions}


def packed_steps(run: training.Run, state: Any) -> Callable[[], Any]:
    """A function that takes some steps of the run."""
    batches, state = run.batches(run.everything, 0, 64)[:_STEPS], run.place(state)

    def steps() -> Any:
        nonlocal state
        state, loss = run.learn(state, run.everything, batches)
        return loss

    return steps


def padded_steps(run: training.Run, state: Any) -> Callable[[], Any]:
    """The same with `tagjax.ria.train_step`, which may reuse its memory as the run's steps do."""
    decoder, optimizer = weights.build(state.weights, weights.Architecture()), optax.adam(1e-3)
    carried = jax.tree.map(jax.numpy.copy, (decoder, optimizer.init(decoder)))
    step = jax.jit(ria.train_step, static_argnums=1, donate_argnums=(0, 2))
    batch = np.asarray(run.inputs)[:64], ria.ordered_tags(run.training.tags)[:64]

    def steps() -> Any:
        nonlocal carried
        for _ in range(_STEPS):
            *carried, loss = step(carried[0], optimizer, carried[1], *batch, run.key)
        return loss

    return steps


def compare(data: Training, query: Query, sizes: dict[str, Any]) -> dict[str, Any]:
    """The seconds of `_STEPS` training steps in each form, and of decoding five tags an image."""
    options = Options(averaging=0.0, **sizes)
    own = training.Run(data, options)
    unfolded = dataclasses.replace(options, cell="unfolded")
    flax = training.Run(data, unfolded)
    state = own.start().state

    def decoding(run: training.Run, options: Options) -> Callable[[], Any]:
        trained = run.annotator(state.weights)
        return functools.partial(inference.choose, trained, options, query, 5, 20)

    steps = {
        "padded, Flax's cell": padded_steps(own, state),
        "packed, Flax's cell": packed_steps(flax, state),
        "packed, folded": packed_steps(own, state),
    }
    decodings = {"Flax's cell": decoding(flax, unfolded), "folded": decoding(own, options)}
    return {"training": processor_seconds(steps), "decoding": processor_seconds(decodings)}


def main(_: list[str]) -> None:
    ria.CELLS["unfolded"] = UnfoldedCell
    corel = tagjax.read("corel5k")
    features = types.as_blocks(feature_files.read(corel, "corel5k", "dinov2_small"))
    rows = protocols.annotation(corel, "test", 0).train
    data = Training(types.take(features, rows), corel.tags[rows], corel.vocabulary, 0)
    untagged = types.no_tags(256, len(corel.vocabulary))
    query = Query(types.take(features, slice(-256, None)), untagged, np.full(256, -1))
    result = {name: compare(data, query, sizes) for name, sizes in _SIZES.items()}
    common.save("benchmark_ria_parts", result)
    print(*(f"{name}: {value}" for name, value in result.items()), sep="\n")


if __name__ == "__main__":
    app.run(main)
