"""The record behind the calibration's constants, on the validation data of configs/owners.py.

python -m experiments.tuning.calibration [--features_dir=DIR]

Each constant is varied alone. For each collection it is chosen on the others, by the squared error
of the open pairs for each pair that fits, and that error is reported on the one left out.
"""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from absl import app

from experiments import common, feature_files
from tagjax.api import fitting, prediction, runtime
from tagjax.methods.calibration import confidence, left_out, likelihood, owner
from tagjax.runner.config import building, files
from tagjax.runner.data import Data

VALUES = {
    "max_spread": (0.3, 0.7),
    "spread_cost": (0.0, 3.0),
    "max_uses": (70.0, 600.0),
    "separation": (0.1, 0.8),
    "habit_separation": (0.0, 0.7),
    "prominence": (1.2, 2.8),
    "breadth": (0.01, 0.15),
    "trusted_uses": (25.0, 70.0),
    "from_tags": (0.08, 0.3),
    "hard_to_see": (0.0, 0.5),
}
Error = Callable[[likelihood.Constants], float]


def cells() -> Iterator[tuple[str, str, Error]]:
    """Each cell's name and source, and its error as a function of the constants."""
    config = files.load(Path("configs/owners.py"))
    config.update(split="validation", features=feature_files.FOLDER.value)
    for name, cell in building.cells_of(config).items():
        yield name, cell.source, _error_of(Data(cell))


def _error_of(data: Data) -> Error:
    trial, vocabulary = data.trial(0, "validation"), data.collection.vocabulary
    features = data.features["features"][trial.train]
    model, training = fitting.prepare("blend", features, trial.train_tags, vocabulary, 0, {})
    scorer = model.scorer._replace(state=model.implementation.fit(training, model.options))
    person, images = owner.fit(training.tags), prediction.fitted_query(model, None)
    sample = left_out.draw(scorer, training, images, person)
    fit = functools.partial(confidence.fit, sample, training.tags, vocabulary, person, None)
    query, referee = prediction.fitted_query(model, trial.self_index), data.referee(trial)
    evidence = scorer(query)

    def error(constants: likelihood.Constants) -> float:
        scores = confidence.apply(fit(constants), evidence, query).fits[:, referee.columns]
        squares = ((scores - referee.truth) ** 2)[referee.is_open]
        return float(squares.sum() / (referee.truth | referee.known).sum())

    return error


def main(_: list[str]) -> None:
    runtime.keep_compiled_programs()
    shipped = likelihood.CONSTANTS
    trials = [(key, x) for key, values in VALUES.items() for x in (getattr(shipped, key), *values)]
    by_source: dict[str, list[list[float]]] = {}
    for name, source, error in cells():
        errors = list(map(functools.cache(error), (shipped._replace(**{k: x}) for k, x in trials)))
        by_source.setdefault(source, []).append(errors)
        print(name, np.round(errors, 3).tolist(), flush=True)

    means = {source: np.mean(errors, axis=0) for source, errors in by_source.items()}
    report = {}
    for source, own in means.items():
        others = np.mean([errors for each, errors in means.items() if each != source], axis=0)
        # The first of each constant's trials is its shipped value, which keeps a tie.
        best = others.reshape(len(VALUES), -1).argmin(axis=1) + 3 * np.arange(len(VALUES))
        report[source] = {"shipped": own[0]} | {
            trials[i][0]: {"chosen elsewhere": trials[i][1], "error": own[i]} for i in best
        }
    print(common.rounded(report))
    common.save("tuning/calibration", {"shipped": shipped._asdict(), "left out": report})


if __name__ == "__main__":
    app.run(main)
