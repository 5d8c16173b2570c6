"""Asking a person about images and tags, and learning from the answers."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from scipy import sparse

from tagjax import types
from tagjax.api import columns, meanings, prediction, scoring
from tagjax.api.model import Answers, Model, check_model
from tagjax.errors import InputError, check_count
from tagjax.methods.calibration import answers as correction
from tagjax.methods.calibration import confidence
from tagjax.methods.calibration import names as by_name
from tagjax.methods.calibration.confidence import Confidences
from tagjax.numerics.projection import Projection, fit_projection

_Indices = Sequence[int] | np.ndarray
_NAME_USES = 2.5  # A name says as much of a tag as so many uses do.


def ask(model: Model, count: int, tags: _Indices | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The `count` open pairs whose answers would teach most, as (images, tags), both [count].

    A pair is open if it is not known, absent or answered; there are fewer if those run out. The
    first call scores every fitted image. Later ones are quick, also on what `update` returns.

    Args:
        model: blend, or a model that was fitted with `calibrate=True`.
        count: How many pairs.
        tags: The indices of the tags to ask about; any tag by default.
    """
    _check_calibrated(model)
    check_count("count", count, low=0)
    n = len(model.vocabulary)
    wanted = np.arange(n) if tags is None else np.unique(_indices(tags, n, "tags"))
    return ask_among(model, count, wanted, np.ones(model.tags.shape[0], bool))


def ask_among(
    model: Model, count: int, tags: np.ndarray, images: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`ask`, about the `tags` [t] and the images of the mask `images` [m] alone."""
    if len(tags) > columns.room(model):  # The most used have the most that is missing.
        by_use = np.argsort(-types.frequencies(model.tags)[tags], kind="stable")
        tags = np.sort(tags[by_use[: columns.room(model)]])
    kept, answers, known = columns.of_tags(model, tags), _answers(model), _uses(model)[:, tags]
    asked = np.bincount(answers.tags, minlength=len(model.vocabulary))

    def is_open(place: int) -> np.ndarray:
        mask = images.copy()
        mask[known.indices[known.indptr[place] : known.indptr[place + 1]]] = False
        mask[answers.images[_span(answers, tags[place])]] = False
        return mask

    # Questions go to the tags with the most uncertainty left that the features could resolve, less
    # for each one already asked.
    learnable = np.ones(len(model.vocabulary))
    if (estimates := learnable_tags(model)) is not None:
        learnable[: len(estimates)] = estimates.clip(0.01)
    if model.names:
        learnable = np.maximum(learnable, model.names.weights)
    uncertainty, room, shares = np.ones(len(tags)), np.zeros(len(tags)), np.zeros(len(tags), int)
    for place, tag in enumerate(tags):
        room[place] = (mask := is_open(place)).sum()
        if len(tags) > 1:
            p = tag_confidences(model, tag)[mask]
            uncertainty[place] = learnable[tag] * p @ (1 - p)
    for _ in range(int(min(count, room.sum()))):
        gains = np.where(shares < room, uncertainty / (5 + asked[tags] + shares), -1)
        shares[gains.argmax()] += 1

    picked = [np.zeros(0, int)]
    for place in np.flatnonzero(shares).tolist():
        (posterior,) = _posteriors(model, answers, tags[[place]])
        inputs = _components(model), kept[place].fits, posterior
        picked.append(correction.select(*inputs, is_open(place), shares[place]))
    return np.concatenate(picked), np.repeat(tags, shares)


def update(model: Model, images: _Indices, tags: _Indices, fits: Any) -> Model:
    """A new model that has learnt from some answers. Nothing is refitted, so it is quick.

    An answer moves its tag's confidence on all similar images, fitted or new, and recalibrates
    it. A yes is not one more given tag: it says nothing of how often people give the tag. A later
    answer on a pair replaces an earlier one.

    Args:
        model: blend, or a model that was fitted with `calibrate=True`. It is not changed.
        images: The answered pairs' rows among the fitted images, [k].
        tags: Their tag indices, [k].
        fits: Booleans [k], true where the tag fits the image.
    """
    _check_calibrated(model)
    (m, n), values = model.tags.shape, np.asarray(fits)
    images, tags = _indices(images, m, "images"), _indices(tags, n, "tags")
    if values.ndim != 1 or values.dtype.kind not in "biuf" or not np.isin(values, (0, 1)).all():
        raise InputError("fits must be a list of booleans, one for each answer.")
    types.check_same("answers", images=len(images), tags=len(tags), fits=len(values))
    return record(model, images, tags, values.astype(bool))


def record(model: Model, images: np.ndarray, tags: np.ndarray, fits: np.ndarray) -> Model:
    """`update` for checked arrays. A method that is not calibrated only notes the answers."""
    if not len(images):
        return model
    earlier, m = _answers(model), model.tags.shape[0]
    keys, latest = np.unique((np.int64(tags) * m + images)[::-1], return_index=True)
    others = ~np.isin(earlier_keys := earlier.tags * m + earlier.images, keys)
    places = np.searchsorted(earlier_keys[others], keys)
    new = keys % m, keys // m, fits[::-1][latest]
    joined = (np.insert(old[others], places, x) for old, x in zip(earlier[:3], new, strict=True))
    answers = Answers._make([*joined, earlier.weights, None])
    if model.calibrated:
        weights = np.zeros((len(model.vocabulary), _components(model).shape[1] + 2), np.float32)
        weights[: len(earlier.weights), : earlier.weights.shape[1]] = earlier.weights
        taught = np.unique(tags)
        weights[taught] = [posterior.mean for posterior in _posteriors(model, answers, taught)]
        answers = answers._replace(weights=weights, projection=_projection(model))
    return dataclasses.replace(model, answers=answers)


def tag_confidences(model: Model, tag: int) -> np.ndarray:
    """One column [m] of `score(model)`. As with `ask`, only the first call is slow."""
    answers, ((confidences, _),) = _answers(model), columns.of_tags(model, np.array([tag]))
    if not len(images := answers.images[its := _span(answers, tag)]):
        return confidences.copy()
    inputs = _components(model), confidences[:, None], answers.weights[[tag]]
    corrected = np.array(correction.correct(*inputs))[:, 0]
    corrected[images] = answers.fits[its]
    return corrected


def doubtful(model: Model) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Known tags that are probably wrong, as (images, tags, confidences), least likely first.

    A confidence is that the tag fits, and is under a half. Unlike `score`, it counts that someone
    gave the tag. A pair with an answer is not listed.

    Args:
        model: blend, or a model that was fitted with `calibrate=True`.
    """
    _check_calibrated(model)
    everything = prediction.fitted_query(model, None)
    images, tags = (model.tags > scoring.answered(model, everything)).nonzero()
    if model.calibration is None:
        return images, tags, np.zeros(0, np.float32)
    confidences = confidence.if_given(model.calibration, tags, columns.at(model, images, tags))
    order = np.argsort(confidences, kind="stable")[: np.count_nonzero(confidences < 0.5)]
    return images[order], tags[order], confidences[order]


def completeness(model: Model) -> float:
    """The share of the tags that fit which are given, on the images that were looked at."""
    return model.calibration.completeness if model.calibration else 0.0


def learnable_tags(model: Model) -> np.ndarray | None:
    """The probability that the method predicts each fitted tag, if the model is calibrated."""
    return model.calibration.learnable if model.calibration else None


def add_tags(model: Model, names: Sequence[str], words: np.ndarray | None = None) -> Model:
    """A new model with more tags, which no image has. `words` [k, dim] are their embeddings."""
    _check_calibrated(model)
    if len({*model.vocabulary, *names}) < len(model.vocabulary) + len(names):
        raise InputError(f"The new tags {', '.join(names)} repeat a name.")
    features = next(iter(model.features.values()), np.zeros((0, 0)))
    earlier = model.names or by_name.nameless(len(model.vocabulary), features.shape[1], 0)
    new = by_name.nameless(len(names), features.shape[1], 1)
    if words is not None:
        is_alone = earlier.spread is None and earlier.words.any()
        new = by_name.fit(words, None if is_alone else meanings.everyday_words(words), features)
    tags = sparse.hstack([model.tags, types.no_tags(model.tags.shape[0], len(names))], format="csr")
    vocabulary, cache = (*model.vocabulary, *names), dict(model.cache)
    named = by_name.join(earlier, new)
    wider = dataclasses.replace(model, vocabulary=vocabulary, tags=tags, names=named, cache=cache)
    cache.pop("uses", None)
    if "columns" in cache:
        added = scoring.by_names(new, prediction.fitted_query(wider, None)).T.copy()
        numbered = enumerate(added, len(vocabulary) - len(added))
        cache["columns"] = cache["columns"] | {t: Confidences(x, 0 * x + 1) for t, x in numbered}
    return wider


def _answers(model: Model) -> Answers:
    indices = np.zeros(0, np.int64)
    return model.answers or Answers(indices, indices, indices > 0, np.zeros((0, 0)), None)


def _span(answers: Answers, tag: int) -> slice:
    """Where the answers on one tag lie."""
    return slice(*np.searchsorted(answers.tags, (tag, tag + 1)))


def _uses(model: Model) -> sparse.csc_array:
    if "uses" not in model.cache:
        model.cache["uses"] = model.tags.tocsc()
    return model.cache["uses"]


def _posteriors(model: Model, answers: Answers, tags: np.ndarray) -> list[correction.Posterior]:
    """What the answers on each of `tags` teach.

    A table that rules a tag out wherever it is not given has not shown that the tag never fits. So
    as the share of the open pairs that is answered nears 1, the uses count as answers of yes.
    """
    uses, observed = _uses(model), []
    for tag in tags:
        its, given = _span(answers, tag), uses.indices[uses.indptr[tag] : uses.indptr[tag + 1]]
        answered = answers.images[its]
        share = min(len(answered) / max(uses.shape[0] - len(given), 1), 1)
        added = np.setdiff1d(given, answered) if share**2 * len(given) > 0.1 else given[:0]
        named = model.names.weights[tag] * model.names.words[tag].any() if model.names else 0
        known = len(given) + _NAME_USES * named
        observed.append((np.r_[answered, added], answers.fits[its], share, known))
    sizes = [len(each[0]) for each in observed]
    pairs = np.concatenate([each[0] for each in observed]), np.repeat(tags, sizes)
    before = np.split(np.array(columns.at(model, *pairs)), np.cumsum(sizes)[:-1], axis=1)
    components, posteriors = np.asarray(_components(model)), []
    for (images, fits, share, count), (p, missed) in zip(observed, before, strict=True):
        is_use = np.arange(len(images)) >= len(fits)
        # The odds of fitting among these observations, were the answered pairs drawn at random.
        factor = (missed + share * (1 - missed)) / np.where(is_use, 1, missed)
        p = p * factor / (p * factor + 1 - p)
        outcomes, weights = np.r_[fits, is_use[is_use]], np.where(is_use, share**2, 1)
        prior = correction.deviations(count, components.shape[1])
        posteriors.append(correction.fit(components[images], p, outcomes, weights, prior))
    return posteriors


def _projection(model: Model) -> Projection:
    if "projection" not in model.cache:
        stored = model.answers and model.answers.projection
        model.cache["projection"] = stored or fit_projection(model.features, correction.COMPONENTS)
    return model.cache["projection"]


def _components(model: Model) -> jax.Array:
    if "components" not in model.cache:
        points = scoring.components(_projection(model), model.features, model.tags.shape[0])
        model.cache["components"] = jax.device_put(points)
    return model.cache["components"]


def _indices(values: _Indices, size: int, name: str) -> np.ndarray:
    array = np.atleast_1d(values)
    is_whole = array.ndim == 1 and (array.dtype.kind in "iu" or not array.size)
    if not (is_whole and ((array >= 0) & (array < size)).all()):
        raise InputError(f"{name} must be a list of indices in 0..{size - 1}.")
    return array.astype(np.int64)


def _check_calibrated(model: Model) -> None:
    check_model(model)
    if not model.calibrated:
        raise InputError(f"{model.method}'s scores are not confidences; fit with calibrate=True.")
