"""A config -> its results: choose options on validation data, then fit and measure every row."""

import itertools
import json
import time
import urllib.parse
from collections.abc import Iterator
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
from tagjax.runner import gallery, hosts, ria_trainer, rows, sweeps, warning_log, workdir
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
    with warning_log.recorded(of_all := list[str]()):
        # Read. A collection that is too small fails at once.
        data = Data(config)
        trials = {seed: data.trial(seed, config.split) for seed in data.seeds}
        checks.check_size(config, first := trials[config.seed])
        searched = [label for label, row in config.rows.items() if "search" in row]
        validation = [data.trial(config.seed, "validation")] if searched else []
        if hosts.is_first():
            workdir.start(folder)

        # Embed.
        started = time.perf_counter()
        features, _ = data.features, data.words
        timings: dict[str, Any] = {"features": time.perf_counter() - started}

    # Choose, fit and score, storing what is finished so that an interrupted run can resume.
    finished = folder / "finished" / _identity(config, features, [first, *validation])
    resumed, stores = finished.exists(), (finished / str(x) for x in itertools.count())
    measured, searches = Measurements(config, list(trials.values()), features), {}
    with runtime.compile_times() as compiles:
        with reuse.reusing():  # Not for the final fits, whose times are compared.
            for label in searched:
                with warning_log.recorded(measured.warnings[label], "While tuning: "):
                    searches[label] = sweeps.choose(
                        config, label, data, FinishedTrials(next(stores))
                    )
        chosen = {label: search["options"] for label, search in searches.items()}
        training = _measure_rows(config, data, trials, chosen, measured, folder, stores)

    # Write.
    resumed |= any(run["resumed"] for runs in training.values() for run in runs)
    warned = {"": of_all} | measured.warnings
    results = {
        "format_version": FORMAT_VERSION,
        **measured.summary(),
        "warnings": {label: warning_log.distinct(x) for label, x in warned.items() if x},
        "searches": searches,
        "training": training,
        "descriptions": {label: building.describe(row) for label, row in config.rows.items()},
        "seeds": list(data.seeds),
        "sizes": _sizes(config, trials),
        "timings": timings
        | {"resumed": resumed, "compile": sum(compiles), "rows": measured.seconds},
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
            shown = {
                x: [tags[:top] for tags in measured.suggestions[x]]
                for x in config.showcase or [best]
            }
            examples = gallery.examples(data.collection, first, shown, config.seed)
        workdir.write(folder, results, examples)
        workdir.finish(finished)
    return results


def _measure_rows(
    config: ConfigDict,
    data: Data,
    trials: dict[int, Trial],
    chosen: dict[str, Any],
    measured: Measurements,
    folder: Path,
    stores: Iterator[Path],
) -> dict[str, list[dict[str, Any]]]:
    """Measures each row on each seed, with its `chosen` options. Returns RIA's histories."""
    backbone = Path(config.features).name if config.features.endswith(".npy") else config.backbone
    training, total = dict[str, list[dict[str, Any]]](), len(trials) * len(config.rows)
    progress = tqdm(total=total, unit="row", delay=2, leave=False, disable=None)
    for seed, trial in trials.items():
        tagged, referee = trial.train[types.counts(trial.train_tags) > 0], data.referee(trial)
        trainer = ria_trainer.Trainer(
            folder, backbone, config.weights, data.collection, tagged, trial.query
        )
        fitter = rows.Fitter(data, trial, seed, trainer)
        for number, (label, row) in enumerate(config.rows.items(), 1):
            progress.set_description(f"Seed {seed}, {label}", refresh=False)
            row = building.with_options(row, chosen.get(label, {}))
            # A researcher's own fit may not give the same model twice.
            store = FinishedBatches(next(stores)) if isinstance(row.method, str) else None
            with warning_log.recorded(measured.warnings[label]):
                fitted = fitter.fit(label, row)
                scores, found = measured.measure(label, row, fitted, referee, seed, store)
            if config.keep_scores and hosts.is_first():
                arrays = {f"per_image/{k}": x.per_image for k, x in found.items()}
                arrays |= {"scores": scores, "truth": referee.truth, "known": referee.known}
                arrays["open"], arrays["images"] = (
                    referee.is_open,
                    np.array(data.collection.images)[trial.query],
                )
                arrays["tags"] = np.array(data.collection.vocabulary)[referee.columns]
                workdir.keep_scores(folder, seed, number, label, arrays)
            progress.update()
        if trial.held_out:
            measured.measure_references(trial)
        for label, history in trainer.histories.items():
            training.setdefault(label, []).append(history._asdict())
    progress.close()
    return training


def _identity(config: ConfigDict, features: types.Blocks, trials: list[Trial]) -> str:
    """A digest of the code, settings and data. A run resumes only from one with the same."""
    settings = files.as_json(config.to_dict()) | dict.fromkeys(_HOST_KEYS)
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
