"""RIA's training and decoding against PyTorch's nn.LSTM, at the paper's size.

    python -m experiments.benchmarks.ria [--features_dir=DIR]

Corel5k with DINOv2-small, H = D = 1024, batch 64, rare-first. PyTorch gets fused Adam, and the
faster of packed and padded sequences. Both decode the same trained weights greedily. The speed-ups
are those of float32; bfloat16 is timed beside it.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from absl import app

import tagjax
from experiments import common, feature_files
from tagjax import types
from tagjax.api import runtime
from tagjax.evaluation import protocols
from tagjax.methods.contract import Query, Training
from tagjax.methods.ria import inference, sequences, training
from tagjax.methods.ria.options import Options
from tagjax.numerics.products import DTYPES
from tests.peers import ria_peer

_OPTIONS = Options(
    hidden=1024, embedding=1024, input_dropout=0.0, averaging=0.0, learning_rate=1e-3
)


def compare(ours: Callable[[str], Any], theirs: dict[str, Callable[[], Any]], rounds: int) -> Any:
    """Times `ours(dtype)` in both dtypes against the fastest of `theirs`."""
    with runtime.compile_times() as compiles:
        ours("float32")
    ours("bfloat16")
    both = {"tagjax": lambda: ours("float32"), "tagjax, bfloat16": lambda: ours("bfloat16")}
    seconds = common.race(both | theirs, rounds)
    speedup = min(seconds[name] for name in theirs) / seconds["tagjax"]
    return {"seconds": seconds, "speedup": speedup, "compile_seconds": sum(compiles)}


def main(_: list[str]) -> None:
    corel = tagjax.read("corel5k")
    features = types.as_blocks(feature_files.read(corel, "corel5k", "dinov2_small"))
    trial = protocols.annotation(corel, "test", 0)
    data = Training(types.take(features, trial.train), trial.train_tags, corel.vocabulary, 0)
    options = {dtype: dataclasses.replace(_OPTIONS, dtype=dtype) for dtype in DTYPES}
    runs = {dtype: training.Run(data, options[dtype]) for dtype in DTYPES}
    run, rng = runs["float32"], np.random.default_rng(0)
    state = run.start().state

    def our_epoch(dtype: str) -> None:
        nonlocal state
        state, _ = runs[dtype].epoch(state, run.everything, int(rng.integers(100)))

    peer = ria_peer.Annotator(state.weights)
    adam = torch.optim.Adam(peer.parameters(), _OPTIONS.learning_rate, fused=True)
    inputs = torch.tensor(np.asarray(run.inputs))
    targets = torch.tensor(sequences.sequences(data.tags, run.ranks, rng)).long()

    def their_epoch(packed: bool) -> None:
        for rows in torch.randperm(len(inputs)).split(_OPTIONS.batch_size):
            adam.zero_grad()
            peer.loss(inputs[rows], targets[rows], packed).backward()
            adam.step()

    epochs = {
        f"PyTorch, {way}": functools.partial(their_epoch, way == "packed")
        for way in ("packed", "padded")
    }
    result = {"epoch": compare(our_epoch, dict(epochs), rounds=3)}

    trained = run.annotator(state.weights)
    query = Query(types.take(features, trial.query), trial.known, np.full(len(trial.query), -1))
    peer = ria_peer.Annotator(state.weights).eval()
    queries = torch.tensor(inference.inputs(trained, query.features))

    def our_tags(dtype: str) -> types.Suggestions:
        return inference.choose(trained, options[dtype], query, None, 20)

    def their_tags(batch: int) -> torch.Tensor:
        return torch.cat([peer.greedy(part, 20) for part in queries.split(batch)])

    decodes = {f"PyTorch, batch {b}": functools.partial(their_tags, b) for b in (64, 128, 512)}
    result["decoding"] = compare(our_tags, dict(decodes), rounds=7)
    pairs = zip(our_tags("float32").tags, their_tags(512).numpy(), strict=True)
    result["same_tags"] = np.mean([set(a) == set(np.flatnonzero(b)) for a, b in pairs])
    common.save("benchmark_ria", result, "torch")
    print(*(f"{name}: {value}" for name, value in result.items()), sep="\n")


if __name__ == "__main__":
    app.run(main)
