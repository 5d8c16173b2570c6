"""The time of a sweep over 8 values of an option, with and without `reusing`, over that of one run.

    python -m experiments.benchmarks.reuse [--features_dir=DIR]

A run fits on Corel5k's training images and scores its test images, with 40% of tags hidden. One
run's time is the mean over the 8 values, each on its own. Compilation is left out of all times.
"""

import functools
from typing import Any

import numpy as np
from absl import app

import tagjax
from experiments import common, feature_files
from tagjax.evaluation import protocols
from tagjax.numerics.reuse import reusing

_FACTORS = 2 ** (np.arange(-4, 4) / 2)
_SWEEPS = {
    "lsr lam": 2 * _FACTORS,
    "lsr mu": 0.2 * _FACTORS,
    "lsr omega": 4 * _FACTORS,
    "lsr nu": 2 * _FACTORS,
    "lsr xi": 5 * _FACTORS,
    "lsr delta": np.linspace(0.2, 0.9, 8),
}


def main(_: list[str]) -> None:
    corel = tagjax.read("corel5k")
    trial = protocols.completion(corel, "test", 0, 0.4, False)
    features = feature_files.read(corel, "corel5k", "dinov2_small")

    def sweep(name: str) -> np.ndarray:
        method, option = name.split()
        scores = []
        for value in _SWEEPS[name]:
            model = tagjax.fit(method, features[trial.train], trial.train_tags, **{option: value})
            scores.append(tagjax.score(model, features[trial.query], trial.known))
        return np.array(scores)

    reusing()(sweep)("lsr delta")
    tagjax.fit("lsr_tag", None, trial.train_tags)
    results: dict[str, Any] = {}
    for name, values in _SWEEPS.items():
        cold, expected = common.timed(functools.partial(sweep, name))
        warm, scores = common.timed(functools.partial(reusing()(sweep), name))
        results[name] = {
            "one_run_seconds": cold / len(values),
            "sweep_seconds": warm,
            "ratio": warm / cold * len(values),
            "largest_difference": float(np.abs(scores - expected).max() / np.abs(expected).max()),
        }
        print(name, results[name], flush=True)
    common.save("benchmark_reuse", results)


if __name__ == "__main__":
    app.run(main)
