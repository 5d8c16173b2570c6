"""Chooses RIA's defaults, and compares the options beyond the paper, on Corel5k's validation ninth.

    python -m experiments.tuning.ria

The measure is F_per_class at any length. It moves by a point or two from one epoch to the next, so
the search takes its mean over the last ten epochs. No test image is touched.
"""

import dataclasses
import functools
import itertools
from typing import Any

import numpy as np
from absl import app

import tagjax
from experiments import common
from tagjax import types
from tagjax.api import runtime
from tagjax.evaluation import annotation_metrics, completion_metrics, hide_tags, protocols
from tagjax.methods.contract import Query, Training
from tagjax.methods.grids import GRIDS
from tagjax.methods.ria import inference, training
from tagjax.methods.ria.options import Options
from tagjax.runner import search

_BEYOND: dict[str, dict[str, Any]] = {
    "rare_first": {},
    "reshuffled": {"order": "reshuffled"},
    "free": {"order": "free"},
    "rare_first, kernel": {"kernel": 1536},
    "free, kernel": {"order": "free", "kernel": 1536},
}


def decodings(run: training.Run, state: inference.State) -> dict[str, Any]:
    """How each way to decode one model does on its validation images."""
    truth, features = (
        run.training.tags[run.validation],
        types.take(run.training.features, run.validation),
    )
    query = Query(features, types.no_tags(*truth.shape), np.full(truth.shape[0], -1))

    def f_per_class(**options: Any) -> float:
        found = inference.choose(state, Options(**options), query, None, 20)
        return annotation_metrics(found, truth)["F_per_class"]

    thresholds = {
        (threshold, rarity): f_per_class(decoding="marginal", threshold=threshold, rarity=rarity)
        for threshold, rarity in itertools.product((0.15, 0.2, 0.3), (0.0, 0.3))
    }
    known, hidden = hide_tags(truth)
    completed = inference.choose(state, Options(), query._replace(known=known), 2, 20)
    return {
        "greedy": f_per_class(decoding="greedy"),
        "beam": f_per_class(decoding="beam"),
        "marginal": {f"threshold={t}, rarity={r}": value for (t, r), value in thresholds.items()},
        "completion AR@2": completion_metrics(completed, hidden)["AR@2"],
    }


def main(_: list[str]) -> None:
    runtime.keep_compiled_programs()
    corel = tagjax.read("corel5k")
    trial = protocols.annotation(corel, "test", 0)
    features = types.take(types.as_blocks(tagjax.embed(corel, dtype="float32")), trial.train)
    data = Training(features, trial.train_tags, corel.vocabulary, 0)

    @functools.cache
    def train(options: Options) -> tuple[training.Run, training.Progress]:
        run = training.Run(data, dataclasses.replace(options, refit=False))
        return run, run.train()

    def measure(options: dict[str, Any]) -> float:
        curves = train(Options(**options))[1].curves
        return float(np.mean([epoch["F_per_class"] for epoch in curves[-10:]]))

    best, trials = search.coordinate_search(measure, GRIDS["ria"], budget=16, margin=0.01)
    defaults, beyond = best._asdict() | {"trials": [trial._asdict() for trial in trials]}, {}
    for name, options in _BEYOND.items():
        run, progress = train(Options(**best.options | options))
        beyond[name] = decodings(run, run.annotator(progress.result))
        print(name, beyond[name], flush=True)
    common.save("tune_ria", {"defaults": defaults, "beyond": beyond})


if __name__ == "__main__":
    app.run(main)
