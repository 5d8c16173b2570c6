"""A calibrated model's confidences of its fitted images before any answer, kept by tag."""

import numpy as np

from tagjax import types
from tagjax.api import prediction, scoring
from tagjax.api.model import Model
from tagjax.methods.calibration.confidence import Confidences
from tagjax.methods.contract import batches

_KEPT_PAIRS = 1 << 27  # Each has two float32 values: 1 GiB.


def room(model: Model) -> int:
    """How many tags' columns are kept at a time."""
    return max(_KEPT_PAIRS // max(model.tags.shape[0], 1), 1)


def of_tags(model: Model, tags: np.ndarray) -> list[Confidences]:
    """Every fitted image's confidences [m] of each of `tags`, of which there is `room` for all.

    If one is not kept, every image is scored, and the most used tags fill the room that is left.
    """
    if not (kept := model.cache.get("columns", {})).keys() >= set(tags.tolist()):
        by_use = np.argsort(-types.frequencies(model.tags), kind="stable")
        wanted = list(dict.fromkeys([*tags.tolist(), *by_use.tolist()]))[: room(model)]
        model.cache["columns"] = kept = {}  # Frees the last ones first.
        scorer, query = model.scorer.adapt(prediction.fitted_query(model, None))
        values = np.zeros((len(wanted), 2, model.tags.shape[0]), np.float32)
        for part in batches(query.known):
            for place, each in enumerate(scoring.before_answers(model, scorer, query.take(part))):
                values[:, place, part] = each[:, wanted].T
        kept.update(zip(wanted, map(Confidences._make, values), strict=True))
    return [kept[tag] for tag in tags.tolist()]


def at(model: Model, images: np.ndarray, tags: np.ndarray) -> Confidences:
    """The confidences [k] of k pairs. No other image is scored."""
    values, kept = np.zeros((2, len(images)), np.float32), model.cache.get("columns", {})
    if kept.keys() >= set(distinct := np.unique(tags).tolist()):
        for tag in distinct:
            values[:, tags == tag] = [each[images[tags == tag]] for each in kept[tag]]
        return Confidences(*values)
    rows, places = np.unique(images, return_inverse=True)
    scorer, query = model.scorer.adapt(prediction.fitted_query(model, rows))
    for part in batches(query.known):
        inside = (part.start <= places) & (places < part.stop)
        found = scoring.before_answers(model, scorer, query.take(part))
        values[:, inside] = [each[places[inside] - part.start, tags[inside]] for each in found]
    return Confidences(*values)
