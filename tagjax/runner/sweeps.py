"""Choosing a row's options on the validation split. No test image's tags are read."""

import math
import time
import warnings
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from tqdm import tqdm

from tagjax.errors import InputError
from tagjax.evaluation.protocols import Trial
from tagjax.runner import hosts, rows, search
from tagjax.runner.config import building, protocols
from tagjax.runner.data import Data
from tagjax.runner.finished import FinishedTrials

_USUAL_BUDGET = 16


def budget(config: ConfigDict) -> int:
    """The most settings that any row may try."""
    grids = [
        building.space_of(row) for row in config.rows.values() if row.get("strategy") == "grid"
    ]
    return config.budget or int(max(map(search.size, grids), default=_USUAL_BUDGET))


def choose(config: ConfigDict, label: str, data: Data, finished: FinishedTrials) -> dict[str, Any]:
    """The record of one row's search, by the main measure's mean over the seeds' trials.

    The first host stores each measure in `finished`, and reuses those of an earlier run.
    """
    row, name = config.rows[label], protocols.main_measure(config)
    space, sign = building.space_of(row), -1 if name in protocols.losses(config) else 1
    trials = {seed: data.trial(seed, "validation") for seed in data.seeds}
    fitters = {seed: rows.Fitter(data, trial, seed, None) for seed, trial in trials.items()}
    store = finished if hosts.is_first() else None
    recalled, values = hosts.first_record(store.get() if store else []), list[float]()
    most = int(min(budget(config), search.size(space)))
    progress = tqdm(None, f"Tuning {label}", most, unit="setting", leave=False, disable=None)

    def measure(setting: search.Setting) -> float:
        if len(values) < len(recalled):  # A search tries the same settings in the same order.
            values.append(recalled[len(values)])
        else:
            fixed = building.with_options(row, setting)
            each = [
                _measure(config, fixed, fitters[s].fit(label, fixed), data, trials[s])
                for s in trials
            ]
            values.append(hosts.first_record(float(np.mean(each))))
            if store:
                store.put(values)
        progress.update()
        return sign * values[-1]

    started = time.perf_counter()
    with progress:
        best, tried = search.run(row.strategy, space, measure, budget(config), config.seed)
    tied = [x.options for x in tried if x != best and math.isclose(x.value, best.value)]
    if tied:
        warnings.warn(
            f"The search ended in a tie: {len(tied) + 1} of {len(tried)} settings have {name} = "
            f"{sign * best.value:.4g}, and the first of them was taken.",
            stacklevel=1,
        )
    return {
        "strategy": row.strategy,
        "measure": name,
        "budget": budget(config),
        "options": best.options,
        "value": sign * best.value,
        "tied": tied,
        "trials": [{"options": options, "value": sign * value} for options, value in tried],
        "seconds": time.perf_counter() - started,
    }


def _measure(
    config: ConfigDict, row: ConfigDict, fitted: rows.Fitted, data: Data, trial: Trial
) -> float:
    referee = data.referee(trial)
    if config.protocol == "answers":
        *_, (_, _, found) = rows.Learner(fitted.model).rounds(referee, config.num_answers)
    elif trial.held_out:
        scores = rows.score(row, fitted, referee)[1]
        found = rows.measure_labels(data.features, trial, *rows.corrected(fitted, scores))
    else:
        suggestions, scores, _ = rows.score(row, fitted, referee)
        found = referee.measure(suggestions, scores, fitted.model.calibrated, referee.groups()[""])
    if (name := protocols.main_measure(config)) not in found:
        raise InputError(
            f"{fitted.model.method} cannot be tuned by {name}, only {', '.join(found)}."
        )
    return found[name].value
