"""The LSR paper's Figure 2: one setting at a time, on Corel5k's validation images."""

import dataclasses
import warnings
from typing import Any

import numpy as np

import tagjax
from tagjax import types
from tagjax.api import runtime
from tagjax.evaluation import completion_metrics, protocols
from tagjax.numerics import distances, neighbors, projection

_PENALTIES = (0.0, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0)
_ONES = dict.fromkeys(("lam", "mu", "omega", "nu"), 1.0)
_PAPER = {"lam": 2.0, "mu": 0.2, "omega": 2.0, "nu": 1.0}
# The option that moves -> the method, the options that stay, and the values.
SWEEPS: dict[str, tuple[str, dict[str, Any], tuple[Any, ...]]] = {
    **dict.fromkeys(_ONES, ("lsr_img", _ONES, _PENALTIES)),
    "xi": ("lsr_tag", {}, _PENALTIES),
    "delta": ("lsr", _PAPER, tuple(tenths / 10 for tenths in range(11))),
    "max_steps": ("lsr", _PAPER | {"delta": 0.7}, (1, 2, 5, 10, 20, 50, 100, 200, 400)),
}


def run(collection: types.Collection, features: types.Blocks, splits: int) -> dict[str, Any]:
    """Each sweep's measures [splits, values], and how many programs its later values compiled."""
    trials = [protocols.completion(collection, "validation", s, 0.4, False) for s in range(splits)]
    curves: dict[str, Any] = {}
    for name, (method, fixed, values) in SWEEPS.items():
        measured, recompiled = [], 0
        for trial in trials:
            given = method, types.take(features, trial.train), trial.train_tags
            queries, model = types.take(features, trial.query), tagjax.fit(*given, **fixed)
            tagjax.predict(model, queries, trial.known, top=2)
            with runtime.compile_times() as compiles, warnings.catch_warnings():
                warnings.simplefilter(
                    "ignore", tagjax.ConvergenceWarning
                )  # Few steps, or no penalty.
                for value in values:
                    if name in ("xi", "max_steps"):
                        model = tagjax.fit(*given, **fixed | {name: value})
                    else:  # What was fitted does not depend on these.
                        options = dataclasses.replace(model.options, **{name: value})
                        model = dataclasses.replace(model, options=options)
                    found = tagjax.predict(model, queries, trial.known, top=2)
                    measured.append(completion_metrics(found, trial.truth))
            recompiled += len(compiles)
        curves[name] = {"values": values, "recompiled": recompiled} | {
            measure: np.reshape([point[measure] for point in measured], (splits, -1)).tolist()
            for measure in measured[0]
        }
    return {"curves": curves, "weights": _first_images_weights(features, trials[0])}


def _first_images_weights(features: types.Blocks, trial: protocols.Trial) -> dict[str, list[float]]:
    pool, query = types.take(features, trial.train), types.take(features, trial.query[:1])
    axes, k = projection.fit_projection(pool, 400), min(200, len(trial.train))
    atoms, target = (4 * projection.project(axes, blocks) for blocks in (pool, query))
    rows = neighbors.nearest(target, atoms, k)
    if any(map(distances.measure_of, pool)):
        rows = distances.neighbors(distances.fit_space(pool), query, np.array([-1]), k).rows
    solved = tagjax.lsr.solve_images(target, trial.known[:1], atoms, trial.train_tags, rows)
    return {"alpha": solved.alpha[0].tolist(), "beta": solved.beta[0].tolist()}
