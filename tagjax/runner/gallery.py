"""The images that a report shows, with each method's suggestions."""

from collections.abc import Mapping, Sequence

import numpy as np

from tagjax.errors import InputError
from tagjax.evaluation.protocols import Trial
from tagjax.io.photos import images
from tagjax.reports.report import Example
from tagjax.types import Collection

_COUNT, _SIDE = 24, 192


def examples(
    collection: Collection, trial: Trial, suggestions: Mapping[str, Sequence[np.ndarray]], seed: int
) -> list[Example]:
    """A random draw of the measured images, so that failures show as often as they happen."""

    def names(tags: np.ndarray) -> list[str]:
        return [collection.vocabulary[tag] for tag in tags]

    def example(row: int) -> Example:
        name = collection.images[trial.query[row]]
        try:
            thumbnail = images.thumbnail(collection.load(name), name, _SIDE)
        except InputError:
            thumbnail = None
        known, truth = names(trial.known[[row]].indices), names(trial.truth[[row]].indices)
        suggested = {label: names(tags[row]) for label, tags in suggestions.items()}
        shown = {tag for tags in suggested.values() for tag in tags}
        return Example(name, thumbnail, known, truth, suggested, shown - measured)

    measured = set(collection.vocabulary if trial.columns is None else names(trial.columns))
    drawn = np.random.default_rng(seed).permutation(len(trial.query))[:_COUNT]
    return [example(row) for row in drawn.tolist()]
