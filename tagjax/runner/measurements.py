"""Measuring an experiment's rows on each seed, and what results.json reports of them."""

import collections
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from tagjax import types
from tagjax.evaluation import correction, significance
from tagjax.evaluation.measures import Measure
from tagjax.evaluation.protocols import Trial
from tagjax.evaluation.referee import Referee, frequency_bands
from tagjax.runner import rows
from tagjax.runner.config import protocols
from tagjax.runner.finished import FinishedBatches

_Series = dict[str, dict[str, list[Any]]]  # A row's label -> a name -> a value per seed.


class Measurements:
    """The rows' metrics and times, gathered over the seeds."""

    def __init__(self, config: ConfigDict, trials: Sequence[Trial], features: types.Blocks):
        self._features = features
        self._config, self._columns = config, protocols.columns(config)
        self._bootstrap = significance.Bootstrap(np.concatenate([*map(_images, trials)]))
        self._bands = frequency_bands(trials[0])
        self._series = collections.defaultdict[str, _Series](dict)
        self._groups: dict[str, dict[str, int]] = collections.defaultdict(dict)
        self._reliability: dict[str, np.ndarray] = {}
        self.seconds = self._series["seconds"]
        self.suggestions: dict[str, list[np.ndarray]] = {}  # Of the first seed.
        self.warnings = collections.defaultdict[str, list[str]](list)

    def measure(
        self,
        label: str,
        row: ConfigDict,
        fitted: rows.Fitted,
        referee: Referee,
        seed: int,
        finished: FinishedBatches | None,
    ) -> tuple[np.ndarray, dict[str, Measure]]:
        """Scores and measures a row on one seed. Returns its scores [q, c] and its metrics."""
        started, calibrated, found = time.perf_counter(), fitted.model.calibrated, {}
        suggestions, scores, warned = rows.score(row, fitted, referee, finished)
        self.suggestions.setdefault(label, suggestions.tags)
        self.warnings[label] += warned
        if self._config.protocol == "answers":
            own = self._measure_answers(label, fitted, referee, None)
            self._measure_answers(f"{label} (random questions)", fitted, referee, seed)
            return own
        self._note(
            "seconds", label, {"fit": fitted.seconds, "predict": time.perf_counter() - started}
        )
        if (trial := referee.trial).held_out:
            metrics = rows.measure_labels(self._features, trial, *rows.corrected(fitted, scores))
            self._add(label, metrics, _images(trial), "")
            return scores, metrics
        for band, tags in self._bands.items():
            value = referee.of_tags(suggestions, scores, tags, self._config.table_n)
            self._note("by_frequency", label, {} if np.isnan(value) else {band: value})
        if calibrated:
            bins = referee.reliability(suggestions, scores)
            self._reliability[label] = self._reliability.get(label, 0) + bins
        for suffix, group in referee.groups().items():
            found[suffix] = referee.measure(suggestions, scores, calibrated, group)
            self._add(label + suffix, found[suffix], referee.trial.query[group], suffix)
        return scores, found[""]

    def measure_references(self, trial: Trial) -> None:
        """For a trial with planted errors, measures the labels as given, and the true ones."""
        given, true = trial.known.toarray() > 0, correction.true_tags(trial)
        for label, tags, group in (("as given", given, ""), ("true labels", true, "true")):
            found = rows.measure_labels(self._features, trial, tags)
            self._add(label, found, _images(trial), group)

    def summary(self) -> dict[str, Any]:
        """The entries of results.json: means over seeds, their uncertainty, and the rest."""
        per_seed, groups = self._series["per_seed"], self._groups.values()
        samples = {
            label: {
                name: significance.Sample(np.array(per_seed[label][name]), np.array(x), images)
                for name, x in self._series["resampled"][label].items()
            }
            for group in groups
            for label, images in group.items()
        }

        def compare(name: str, group: Mapping[str, int]) -> list[dict[str, Any]]:
            return significance.compare({x: samples[x][name] for x in group if name in samples[x]})

        compared = [name for name in self._columns if name != "added"]  # Which has no best value.
        return {
            "metrics": _each(per_seed, np.mean),
            "spread": _each(per_seed, lambda x: np.std(x, ddof=min(len(x) - 1, 1))),
            "per_seed": per_seed,
            "intervals": _each(samples, significance.interval),
            "groups": [list(group) for group in groups],
            "comparisons": {
                k: [x for group in groups for x in compare(k, group)] for k in compared
            },
            "by_frequency": _each(self._series["by_frequency"], np.mean),
            "reliability": {
                label: dict(zip(("suggested", "confidence", "right"), bins.tolist(), strict=True))
                for label, bins in self._reliability.items()
            },
        }

    def _measure_answers(
        self, label: str, fitted: rows.Fitted, referee: Referee, seed: int | None
    ) -> tuple[np.ndarray, dict[str, Measure]]:
        started, learner = time.perf_counter(), rows.Learner(fitted.model, seed)
        for count, scores, found in learner.rounds(referee, self._config.num_answers):  # noqa: B007
            self._note("per_seed", label, {f"{k}@{count}": x.value for k, x in found.items()})
        self._note(
            "seconds", label, {"fit": fitted.seconds, "predict": time.perf_counter() - started}
        )
        self._add(label, found, referee.trial.query, "")
        return scores, found

    def _add(
        self, label: str, found: Mapping[str, Measure], images: np.ndarray, group: str
    ) -> None:
        """Notes the metrics of the collection's rows `images`. Labels are compared in a `group`."""
        self._note("per_seed", label, {name: measure.value for name, measure in found.items()})
        weights, shown = self._bootstrap.weights(images), (x for x in self._columns if x in found)
        self._note("resampled", label, {name: found[name].weighted(weights) for name in shown})
        self._groups[group][label] = len(images)

    def _note(self, series: str, label: str, values: Mapping[str, Any]) -> None:
        named = self._series[series].setdefault(label, {})
        for name, value in values.items():
            named.setdefault(name, []).append(value)


def _images(trial: Trial) -> np.ndarray:
    return np.r_[trial.query, trial.held_out.rows] if trial.held_out else trial.query


def _each(table: Mapping[str, Mapping[str, Any]], how: Any) -> dict[str, dict[str, Any]]:
    return {label: {name: how(x) for name, x in named.items()} for label, named in table.items()}
