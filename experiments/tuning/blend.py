"""The record behind blend's constants: each is varied on its own, away from any test split.

    python -m experiments.tuning.blend [--backbone=NAME] [--only=threshold,...] [--set=NAME=VALUE]

The tasks are MIRFLICKR's validation split; a small collection, of 300 of those images with half of
their true concepts given; and Corel5k's training images, completed with 40% of their tags hidden,
and annotated, each left out. `--features_dir` is as in `measure_blend`.
"""

import dataclasses
import functools
from typing import Any

import numpy as np
from absl import app, flags

import tagjax
from experiments import common, feature_files
from experiments.not_visual import not_visual_share
from tagjax import backbones, types
from tagjax.api import fitting, prediction, runtime
from tagjax.evaluation import metrics, open_pairs, protocols
from tagjax.methods.blend import base_scorers, calibration, held_out, method
from tagjax.methods.blend.constants import TUNED, TUNED_WITH_NAMES, Constants
from tagjax.methods.blend.options import Options
from tagjax.numerics import sharding
from tagjax.numerics.ranking import best_tags
from tagjax.runner import truth

VALUES: dict[str, tuple[float, ...]] = {
    "threshold": (0.3, 0.5),
    "rarity": (0.0, 0.15),
    "peak_quantile": (0.9, 0.98),
    "sparse_below": (0.07, 0.28),
    "smoothing": (0.0, 0.9),
    "name_weight": (0.5, 2.0, 4.0),
    "min_auc": (0.72, 0.79),
    "dense_min_auc": (0.64, 0.755),
    "prior_per_rank": (3.0, 8.0, 16.0),
    "resolution": (0.025, 0.1),
    "dense_weight": (0.0, 0.5),
    "pooling_count": (20.0, 80.0),
    "steepness": (0.0, 1.4),
    "stacker_penalty": (25.0,),
    "linear_penalty": (20.0,),
    "fine_penalty": (0.1,),
    "coarse_penalty": (10.0,),
}

_BACKBONE = flags.DEFINE_string("backbone", "dinov2_small", "Whose features to use.")
_ONLY = flags.DEFINE_list("only", [], "The constants to vary; all by default.")
_SET = flags.DEFINE_multi_string("set", [], "NAME=VALUE, to start from in place of the default.")
_TASKS = flags.DEFINE_list("tasks", ["real", "small", "completion", "annotation"], "Which to run.")


class Task:
    """blend on one trial, refitting only the stages that a change of constants reaches."""

    def __init__(self, name: str, backbone: str):
        source = "mirflickr" if name in ("real", "small") else "corel5k"
        self.collection = images = tagjax.read(source)
        if name == "real":
            trial = protocols.real(images, "validation", truth.read("", source, images))
        elif name == "small":
            true = protocols.real(images, "validation", truth.read("", source, images))
            rows, fits = np.arange(300), types.as_tags(true.truth[:300])
            tags = types.as_tags(fits.multiply(np.random.default_rng(0).random(fits.shape) < 0.5))
            trial = protocols.Trial(rows, tags, rows, tags, fits, rows, true.columns)
        elif name == "completion":
            trial = protocols.own_images(images, "test", 0, 0.4, 0.0)  # Training images alone.
        else:
            rows = protocols.annotation(images, "test", 0).train
            tags = images.tags[rows]
            trial = protocols.Trial(rows, tags, rows, 0 * tags, tags, np.arange(len(rows)))
        features = feature_files.read(images, source, backbone)[trial.train]
        words = feature_files.words(images, backbone)
        model, self._training = fitting.prepare(
            "blend", features, trial.train_tags, images.vocabulary, 0, {}, words
        )
        self.name, self.trial = name, trial._replace(known=types.as_tags(trial.known))
        query = prediction.fitted_query(model, trial.self_index)
        self._query = query._replace(known=self.trial.known)
        self._stack = functools.lru_cache(1)(self._fit_stackers)

    def _fit_stackers(self, **penalties: float) -> tuple[Any, ...]:
        constants, keys = TUNED._replace(**penalties), held_out.image_keys(self._training)
        scorers = base_scorers.fit(self._training, Options(), keys, constants)
        parts = base_scorers.batches(*self._query.known.shape)
        scores = [base_scorers.score(scorers, self._query.take(part)) for part in parts]
        return (
            scorers,
            scores,
            *method.fit_stackers(self._training, scorers, keys, constants.stacker_penalty),
        )

    def measure(self, constants: Constants, options: Options) -> dict[str, float]:
        penalties = {k: v for k, v in constants._asdict().items() if k.endswith("_penalty")}
        scorers, scores, stackers, held = self._stack(**penalties)
        shared = stackers, calibration.fit(self._training.tags, held, constants)
        confidence = np.vstack(
            [sharding.map_rows(method.confidence_of, (part,), *shared) for part in scores]
        )
        known, hidden = self.trial.known, self.trial.truth
        is_open = known.toarray() == 0
        suggested = is_open & (
            confidence >= method.thresholds(method.State(scorers), options, self._query)
        )
        if self.name == "completion":
            return {
                "AR@2": metrics.completion_metrics(best_tags(confidence, known, 2), hidden)["AR@2"]
            }
        if self.name == "annotation":
            kinds = {"top-5 F": best_tags(confidence, known, 5).tags}
            kinds["any-length F"] = list(map(np.flatnonzero, suggested))
            return {k: metrics.annotation_metrics(tags, hidden)["F"] for k, tags in kinds.items()}
        assert self.trial.columns is not None
        fits = hidden.toarray() > 0
        where = is_open & np.isin(np.arange(fits.shape[1]), self.trial.columns)
        if self.name == "small":
            f = open_pairs.micro_metrics(suggested[where], fits[where])["micro_F"]
            return {"small F": f, "small Brier": np.mean((confidence - fits)[where] ** 2).item()}
        return (
            open_pairs.ranking_metrics(confidence, fits, where)
            | open_pairs.micro_metrics(suggested[where], fits[where])
            | open_pairs.calibration_metrics(confidence[where], fits[where])
            | {"not visual": not_visual_share(suggested.sum(axis=0), self.collection.vocabulary)}
        )


def main(_: list[str]) -> None:
    runtime.keep_compiled_programs()
    has_names = backbones.find(_BACKBONE.value).text is not None
    tuned = TUNED_WITH_NAMES if has_names else TUNED
    start = tuned._asdict() | {name: getattr(Options(), name) for name in ("threshold", "rarity")}
    start |= {name: float(value) for name, value in (text.split("=") for text in _SET.value)}
    changes: list[dict[str, float]] = [{}]
    changes += [{name: value} for name in _ONLY.value or VALUES for value in VALUES[name]]
    trials: dict[str, dict[str, float]] = {}
    for task in (Task(name, _BACKBONE.value) for name in _TASKS.value):
        for change in changes:
            values, label = start | change, ", ".join(f"{k}={v}" for k, v in change.items())
            options = dataclasses.replace(
                Options(), threshold=values.pop("threshold"), rarity=values.pop("rarity")
            )
            measures = task.measure(Constants(**values), options)
            trials.setdefault(label or "start", {}).update(measures)
            print(label or "start", *(f"{k} {v:.4f}" for k, v in measures.items()), flush=True)
    common.save(f"tuning/blend/{_BACKBONE.value}", {"start": start, "trials": trials})


if __name__ == "__main__":
    app.run(main)
