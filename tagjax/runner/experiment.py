"""A config -> its results: choose options on validation data, then fit and measure every row."""

import collections
import itertools
import json
import time
import urllib.parse
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from tqdm import tqdm

from tagjax import types
from tagjax.api import runtime
from tagjax.errors import InputError
from tagjax.evaluation.protocols import Trial
from tagjax.numerics import reuse
from tagjax.reports import tables
from tagjax.runner import gallery, hosts, measuring, ria_trainer, rows, sweeps, warning_log, workdir
from tagjax.runner.config import building, checks, files, protocols
from tagjax.runner.data import Data
from tagjax.runner.finished import FinishedBatches, FinishedTrials
from tagjax.runner.measurements import Measurements

FORMAT_VERSION = 1
_HOST_KEYS = ("coordinator", "num_hosts", "host", "config_file")


def run(config: ConfigDict, folder: Path) -> dict[str, Any]:
    """Runs the experiment or its cells, writes the work folder, and returns its results.json."""
    cells = building.cells_of(config) if config.cells or config.only else {}
    for each in cells.values() or [config]:
        checks.check(each)
    with hosts.joined(config):
        if not cells:
            return _run(config, folder, with_report=True)
        found = {}
        for name, cell in tqdm(cells.items(), unit="cell", leave=False, disable=None):
            try:
                found[name] = _run(cell, folder / "cells" / urllib.parse.quote(name, safe=" "))
            except InputError as error:
                raise InputError(f"In the cell {name!r}: {error}") from error
        resolved = files.as_json(config.to_dict())
        results = {"format_version": FORMAT_VERSION, "cells": found, "config": resolved}
        if hosts.is_first():
            workdir.write(folder, results)
        return results


def _run(config: ConfigDict, folder: Path, with_report: bool = False) -> dict[str, Any]:
    """Runs every row on every seed."""
    warned = collections.defaultdict[str, list[str]](list)  # By a row's label, or "" for all.
    with warning_log.recorded(warned[""]):
        # Read. A collection that is too small fails at once.
        data = Data(config)
        trials = {seed: data.trial(seed, config.split) for seed in data.seeds}
        first = trials[config.seed]
        measuring.check_size(config, first)
        searched = [label for label, row in config.rows.items() if "search" in row]
        validation = [data.trial(config.seed, "validation")] if searched else []
        if hosts.is_first():
            workdir.start(folder)

        # Embed.
        started = time.perf_counter()
        features, _ = data.features, data.words
        timings: dict[str, Any] = {"features": time.perf_counter() - started}

    # Choose, fit and score.
    finished = folder / "finished" / _identity(config, features, [first, *validation])
    resumed, bench = finished.exists(), _Bench(config, data, trials, folder, finished, warned)
    with runtime.compile_times() as compiles:
        with reuse.reusing():  # Not for the final fits, whose times are compared.
            searches = {label: bench.choose(label) for label in searched}
        suggestions = bench.measure({label: x["options"] for label, x in searches.items()})

    # Write.
    resumed |= any(x["resumed"] for runs in bench.measured.training.values() for x in runs)
    timings |= {"resumed": resumed, "compile": sum(compiles), "rows": bench.measured.seconds}
    results = {
        "format_version": FORMAT_VERSION,
        **bench.measured.summary(),
        "warnings": {label: warning_log.distinct(x) for label, x in warned.items() if x},
        "searches": searches,
        "descriptions": {label: rows.describe(row) for label, row in config.rows.items()},
        "seeds": list(data.seeds),
        "sizes": _sizes(config, trials),
        "timings": timings,
        "peak_memory": runtime.peak_memory(),
        "versions": runtime.versions(),
        "device": runtime.device(),
        "config": config.to_dict(),
    }
    results, examples = protocols.with_table(files.as_json(results)), None
    if hosts.is_first():
        if with_report:
            best = next(label for label in tables.ranked(results) if label in config.rows)
            top = config.table_n if protocols.of(config).measures == "top_n" else None
            shown = {x: [tags[:top] for tags in suggestions[x]] for x in config.showcase or [best]}
            examples = gallery.examples(data.collection, first, shown, config.seed)
        workdir.write(folder, results, examples)
        workdir.finish(finished)
    return results


class _Bench:
    """Runs the rows, storing what is finished so that an interrupted run can resume."""

    def __init__(
        self,
        config: ConfigDict,
        data: Data,
        trials: dict[int, Trial],
        folder: Path,
        finished: Path,
        warned: dict[str, list[str]],
    ):
        self._config, self._data, self._trials, self._folder = config, data, trials, folder
        self._warned, self._stores = warned, (finished / str(x) for x in itertools.count())
        self.measured = Measurements(config, list(trials.values()))

    def choose(self, label: str) -> dict[str, Any]:
        """The record of one row's search."""
        with warning_log.recorded(self._warned[label]):
            return sweeps.choose(
                self._config, label, self._data, FinishedTrials(next(self._stores))
            )

    def measure(self, chosen: dict[str, dict[str, Any]]) -> dict[str, list[np.ndarray]]:
        """Measures each row, with its `chosen` options. Returns the first seed's suggestions."""
        config, data, suggestions = self._config, self._data, dict[str, list[np.ndarray]]()
        backbone = Path(config.features).name or config.backbone
        total = len(self._trials) * len(config.rows)
        with tqdm(total=total, unit="row", delay=2, leave=False, disable=None) as progress:
            for seed, trial in self._trials.items():
                tagged = trial.train[types.counts(trial.train_tags) > 0]
                trainer = ria_trainer.Trainer(
                    self._folder, backbone, config.weights, data.collection, tagged, trial.query
                )
                fitter = rows.Fitter(data.task(trial, seed), trainer)
                for label, row in config.rows.items():
                    progress.set_description(f"Seed {seed}, {label}", refresh=False)
                    row = building.with_options(row, chosen.get(label, {}))
                    with warning_log.recorded(self._warned[label]):
                        suggested = self._measure_row(label, row, fitter.fit(label, row), trial)
                    suggestions.setdefault(label, suggested.tags)
                    progress.update()
                for label, history in trainer.histories.items():
                    self.measured.training[label].append(history._asdict())
        return suggestions

    def _measure_row(
        self, label: str, row: ConfigDict, fitted: rows.Fitted, trial: Trial
    ) -> types.Suggestions:
        config, calibrated, store = self._config, fitted.model.calibrated, next(self._stores)
        # A researcher's own fit may not give the same model twice.
        finished = FinishedBatches(store) if isinstance(row.method, str) else None
        outcome = measuring.predict(config, label, row, fitted, trial, finished)
        self._warned[label] += outcome.warnings
        if config.protocol == "answers":
            self._measure_answers(label, fitted, trial)
            return outcome.suggestions
        self.measured.add_outcome(label, outcome, trial, calibrated)
        for suffix, group in measuring.groups(config, trial).items():
            found = measuring.of_outcome(config, outcome, trial, calibrated, group)
            self.measured.add(label + suffix, found, trial.query[group], suffix)
            if not suffix:
                self._keep(label, fitted.task.seed, trial, outcome.scores, found)
        return outcome.suggestions

    def _measure_answers(self, label: str, fitted: rows.Fitted, trial: Trial) -> None:
        """After each round of answers, to the row's own questions and to random ones."""
        seed = fitted.task.seed
        for name, questions in ((label, None), (f"{label} (random questions)", seed)):
            started, learner = time.perf_counter(), measuring.Learner(fitted.model, questions)
            for count, found in measuring.of_answers(self._config, learner, trial):
                self.measured.add_values(name, {f"{k}@{count}": x.value for k, x in found.items()})
            seconds = {"fit": fitted.seconds, "predict": time.perf_counter() - started}
            self.measured.add_seconds(name, seconds)
            self.measured.add(name, found, trial.query, "")
            if questions is None:
                self._keep(label, seed, trial, measuring.answered_scores(learner, trial), found)

    def _keep(self, label: str, seed: int, trial: Trial, scores: Any, found: Any) -> None:
        if not (self._config.keep_scores and hosts.is_first()):
            return
        collection, pairs = self._data.collection, measuring.pairs(trial)
        arrays = {"scores": scores, "truth": pairs.truth, "known": pairs.known}
        arrays |= {"open": pairs.is_open, "images": np.array(collection.images)[trial.query]}
        arrays["tags"] = np.array(collection.vocabulary)[measuring.scored_columns(trial)]
        arrays |= {
            f"per_image/{k}": x.per_image for k, x in found.items() if x.per_image is not None
        }
        number = list(self._config.rows).index(label) + 1
        workdir.keep_scores(self._folder, seed, number, label, arrays)


def _identity(config: ConfigDict, features: types.Blocks, trials: list[Trial]) -> str:
    """A digest of the code, settings and data. A run resumes only from one with the same."""
    settings = {
        key: value
        for key, value in files.as_json(config.to_dict()).items()
        if key not in _HOST_KEYS
    }
    arrays = list(features.values())
    for trial in trials:
        arrays += [x for x in (trial.train, trial.query, trial.columns) if x is not None]
        for tags in (trial.train_tags, trial.known, trial.truth, trial.absent):
            arrays += [] if tags is None else [tags.indptr, tags.indices]
    code = runtime.code_digest(), files.own_code_digest(config)
    return runtime.digest(*arrays, text=json.dumps([settings, code]))


def _sizes(config: ConfigDict, trials: dict[int, Trial]) -> dict[str, int]:
    """The last seed's numbers of images, and of what the protocol hides or measures."""
    *_, trial = trials.values()
    sizes = {"fitted": len(trial.train), "measured": len(trial.query)}
    if trial.columns is not None:
        return sizes | {"tags": len(trial.columns), "missing": trial.truth.nnz}
    if protocols.of(config).measures == "top_n":  # Of the images that keep a tag.
        hidden = types.counts(trial.truth)[types.counts(trial.known) > 0]
        return sizes | {"known": trial.known.nnz, "hidden": int(hidden.sum())}
    return sizes
