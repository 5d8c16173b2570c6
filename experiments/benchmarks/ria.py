"""RIA's training and decoding against PyTorch's nn.LSTM, at the paper's size.

    python -m experiments.benchmarks.ria [--features_dir=DIR] [--dtype=bfloat16] [--rounds=3]

Corel5k with DINOv2-small, H = D = 1024, batch 64, rare-first. PyTorch gets fused Adam, and the
faster of packed and padded sequences. Both decode the same trained weights greedily.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import torch
from absl import app, flags

import tagjax
from experiments import common, feature_files
from tagjax import types
from tagjax.api import runtime
from tagjax.evaluation import protocols
from tagjax.methods.contract import Query, Training
from tagjax.methods.ria import inference, sequences, training
from tagjax.methods.ria.options import Options
from tagjax.methods.ria.weights import weights_of
from tests.peers import ria_peer

_AS_PUBLISHED = Options(hidden=1024, embedding=1024, input_dropout=0.0, averaging=0.0)
_DTYPE = flags.DEFINE_string("dtype", "float32", "tagjax's. Only float32's result is saved.")
_ROUNDS = flags.DEFINE_integer("rounds", 1, "The epochs that each is timed for.")


def compare(ours: Callable[[], Any], theirs: dict[str, Callable[[], Any]], rounds: int) -> Any:
    """Times `ours` against the fastest of `theirs`."""
    with runtime.compile_times() as compiles:
        ours()
    seconds = common.race({"tagjax": ours} | theirs, rounds)
    speedup = min(seconds[name] for name in theirs) / seconds["tagjax"]
    return {"seconds": seconds, "speedup": speedup, "compile_seconds": sum(compiles)}


def epochs(
    data: Training, dtype: str, device: torch.device
) -> tuple[Callable[[], Any], dict[str, Callable[[], Any]], training.Run]:
    """A function that trains for one more epoch and returns the network, PyTorch's, and the run."""
    options = dataclasses.replace(_AS_PUBLISHED, dtype=dtype)
    run, rng = training.Run(data, options), np.random.default_rng(0)
    state = run.start().state

    def our_epoch() -> Any:
        nonlocal state
        state, _ = run.epoch(state, run.everything, int(rng.integers(100)))
        return jax.block_until_ready(state).module

    peer = ria_peer.Annotator(weights_of(state.module)).to(device)
    adam = torch.optim.Adam(peer.parameters(), options.learning_rate, fused=True)
    inputs = torch.tensor(np.asarray(run.inputs), device=device)
    targets = torch.tensor(sequences.sequences(data.tags, run.ranks, rng), device=device).long()

    def their_epoch(packed: bool) -> float:
        for rows in torch.randperm(len(inputs), device=device).split(options.batch_size):
            adam.zero_grad()
            (loss := peer.loss(inputs[rows], targets[rows], packed)).backward()
            adam.step()
        return loss.item()

    ways = {f"PyTorch, {x}": x == "packed" for x in ("packed", "padded")}
    return our_epoch, {x: functools.partial(their_epoch, y) for x, y in ways.items()}, run


def main(_: list[str]) -> None:
    corel = tagjax.read("corel5k")
    features = types.as_blocks(feature_files.read(corel, "corel5k", "dinov2_small"))
    trial = protocols.annotation(corel, "test", 0)
    data = Training(types.take(features, trial.train), trial.train_tags, corel.vocabulary, 0)
    ours, theirs, run = epochs(data, _DTYPE.value, torch.device("cpu"))
    result = {"epoch": compare(ours, theirs, _ROUNDS.value)}

    module = ours()
    trained = run.annotator(module)
    query = Query(types.take(features, trial.query), trial.known, np.full(len(trial.query), -1))
    peer = ria_peer.Annotator(weights_of(module)).eval()
    queries = torch.tensor(inference.inputs(trained, query.features))

    def our_tags() -> types.Suggestions:
        return inference.choose(trained, _AS_PUBLISHED, query, None, 20)

    def their_tags(batch: int) -> torch.Tensor:
        return torch.cat([peer.greedy(part, 20) for part in queries.split(batch)])

    decodes = {f"PyTorch, batch {b}": functools.partial(their_tags, b) for b in (64, 128, 512)}
    result["decoding"] = compare(our_tags, dict(decodes), rounds=7)
    pairs = zip(our_tags().tags, their_tags(512).numpy(), strict=True)
    result["same_tags"] = np.mean([set(a) == set(np.flatnonzero(b)) for a, b in pairs])
    if _DTYPE.value == "float32":
        common.save("benchmark_ria", result, "torch")
    print(*(f"{name}: {value}" for name, value in result.items()), sep="\n")


if __name__ == "__main__":
    app.run(main)
