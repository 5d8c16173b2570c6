"""An experiment's metrics, their uncertainty and its timings, gathered over its rows and seeds."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from tagjax import types
from tagjax.evaluation import significance
from tagjax.evaluation.measures import Measure
from tagjax.evaluation.protocols import Trial
from tagjax.runner import measuring
from tagjax.runner.config import protocols
from tagjax.runner.rows import Outcome

_Series = dict[str, dict[str, list[Any]]]  # A row's label -> a name -> a value per seed.


class Measurements:
    """What results.json reports of the rows."""

    def __init__(self, config: ConfigDict, trials: Sequence[Trial]):
        self._config, self._columns = config, protocols.columns(config)
        self._bootstrap = significance.Bootstrap(np.concatenate([t.query for t in trials]))
        self._bands = _frequency_bands(trials[0])
        self._per_seed: _Series = collections.defaultdict(dict)
        self._resampled: _Series = collections.defaultdict(dict)
        self._by_frequency: _Series = collections.defaultdict(dict)
        self._groups: dict[str, dict[str, int]] = collections.defaultdict(dict)
        self._reliability: dict[str, np.ndarray] = {}
        self.seconds: _Series = collections.defaultdict(dict)
        self.training: dict[str, list[dict[str, Any]]] = collections.defaultdict(list)

    def add(self, label: str, found: Mapping[str, Measure], images: np.ndarray, group: str) -> None:
        """Notes one seed's metrics of the collection's rows `images`.

        Labels are compared within their `group`.
        """
        self.add_values(label, {name: measure.value for name, measure in found.items()})
        weights = self._bootstrap.weights(images)
        shown = (name for name in self._columns if name in found)
        _append(self._resampled[label], {name: found[name].weighted(weights) for name in shown})
        self._groups[group][label] = len(images)

    def add_values(self, label: str, values: Mapping[str, float]) -> None:
        """Notes metrics that get no interval."""
        _append(self._per_seed[label], values)

    def add_seconds(self, label: str, seconds: Mapping[str, float]) -> None:
        """Notes one seed's times."""
        _append(self.seconds[label], seconds)

    def add_outcome(self, label: str, outcome: Outcome, trial: Trial, calibrated: bool) -> None:
        """Notes one seed's times, its measure by tag frequency, and confidences' reliability."""
        self.add_seconds(label, outcome.seconds)
        for band, tags in self._bands.items():
            if not np.isnan(value := measuring.of_tags(self._config, outcome, trial, tags)):
                _append(self._by_frequency[label], {band: value})
        if calibrated:
            bins = measuring.reliability(outcome, trial)
            self._reliability[label] = self._reliability.get(label, 0) + bins

    def summary(self) -> dict[str, Any]:
        """The entries of results.json: means over seeds, their uncertainty, and the rest."""
        samples = {
            label: {
                name: significance.Sample(
                    np.array(self._per_seed[label][name]), np.array(x), images
                )
                for name, x in self._resampled[label].items()
            }
            for group in self._groups.values()
            for label, images in group.items()
        }
        return {
            "metrics": _reduce(self._per_seed, np.mean),
            "spread": _reduce(self._per_seed, lambda x: np.std(x, ddof=min(len(x) - 1, 1))),
            "per_seed": self._per_seed,
            "intervals": {
                label: {name: [*significance.interval(sample)] for name, sample in named.items()}
                for label, named in samples.items()
            },
            "groups": [list(group) for group in self._groups.values()],
            "comparisons": {
                name: [
                    pair
                    for group in self._groups.values()
                    for pair in significance.compare(
                        {label: samples[label][name] for label in group if name in samples[label]}
                    )
                ]
                for name in self._columns
                if name != "added"  # Neither more nor less is better.
            },
            "by_frequency": _reduce(self._by_frequency, np.mean),
            "training": self.training,
            "reliability": {
                label: dict(zip(("suggested", "confidence", "right"), bins.tolist(), strict=True))
                for label, bins in self._reliability.items()
            },
        }


def _frequency_bands(trial: Trial) -> dict[str, np.ndarray]:
    """The tags in about thirds of those measured, by how many fitted images have them."""
    uses = types.frequencies(trial.train_tags)
    if not len(measured := uses[types.frequencies(trial.truth) > 0]):
        return {}
    ends = np.unique(np.quantile(measured, [1 / 3, 2 / 3, 1], method="lower"))
    starts = [0, *(ends[:-1] + 1)]
    return {
        f"{low:,} to {high:,} images": np.flatnonzero((low <= uses) & (uses <= high))
        for low, high in zip(starts, ends, strict=True)
    }


def _append(series: dict[str, list[Any]], values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        series.setdefault(name, []).append(value)


def _reduce(series: _Series, how: Any) -> dict[str, dict[str, float]]:
    return {
        label: {name: float(how(values)) for name, values in named.items()}
        for label, named in series.items()
    }
