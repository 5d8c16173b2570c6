"""Asking a person about images and tags, and learning from the answers."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np
from scipy import sparse

from tagjax import types
from tagjax.api import prediction, scoring
from tagjax.api.model import Answers, Model, NewTags, check_model
from tagjax.errors import InputError, check_count
from tagjax.methods import correction
from tagjax.numerics.projection import Projection, fit_projection, normalize_rows

_Indices = Sequence[int] | np.ndarray
MAX_PAIRS = 1 << 29  # `ask` keeps a float32 confidence for each pair: 2 GiB.
_NAME_SLOPE = 1.2  # A new tag's logit, for each standard deviation of its name's match.


def ask(model: Model, count: int, tags: _Indices | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The `count` open pairs whose answers would teach most, as (images, tags), both [count].

    A pair is open if it is not known, absent or answered; there are fewer if those run out. The
    first call scores every fitted image. Later ones are quick, also on what `update` returns.

    Args:
        model: A model with calibrated confidences, such as blend.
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
    answers, known = _answers(model), model.tags[:, tags].tocsc()
    asked = np.bincount(answers.tags, minlength=len(model.vocabulary))

    def is_open(place: int) -> np.ndarray:
        mask = images.copy()
        mask[known.indices[known.indptr[place] : known.indptr[place + 1]]] = False
        mask[answers.images[answers.tags == tags[place]]] = False
        return mask

    # Questions go to the tags with the most uncertainty left that the features could resolve, less
    # for each one already asked.
    learnable = np.ones(len(model.vocabulary))
    if (estimates := learnable_tags(model)) is not None:
        learnable[: len(estimates)] = estimates.clip(0.01)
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
        tag = tags[place]
        inputs = _components(model), _uncorrected(model)[tag], _posterior(model, answers, tag)
        picked.append(correction.select(*inputs, is_open(place), shares[place]))
    return np.concatenate(picked), np.repeat(tags, shares)


def update(model: Model, images: _Indices, tags: _Indices, fits: Any) -> Model:
    """A new model that has learnt from some answers. Nothing is refitted, so it is quick.

    An answer moves its tag's confidence on all similar images, fitted or new, and recalibrates
    it. A yes is not one more given tag: it says nothing of how often people give the tag. A later
    answer on a pair replaces an earlier one.

    Args:
        model: A model with calibrated confidences, such as blend. It is not changed.
        images: The answered pairs' rows among the fitted images, [k].
        tags: Their tag indices, [k].
        fits: Booleans [k], true where the tag fits the image.
    """
    _check_calibrated(model)
    (m, n), values = model.tags.shape, np.asarray(fits)
    rows, columns = _indices(images, m, "images"), _indices(tags, n, "tags")
    if values.ndim != 1 or values.dtype.kind not in "biuf" or not np.isin(values, (0, 1)).all():
        raise InputError("fits must be a list of booleans, one for each answer.")
    types.check_same("answers", images=len(rows), tags=len(columns), fits=len(values))
    return record(model, rows, columns, values.astype(bool))


def record(model: Model, images: np.ndarray, tags: np.ndarray, fits: np.ndarray) -> Model:
    """`update` for checked arrays. A method that is not calibrated only notes the answers."""
    if not len(images):
        return model
    learns, earlier = model.implementation.calibrated, _answers(model)
    confidences = _confidences_at(model, images, tags) if learns else np.zeros(len(images))
    new = images.astype(np.int64), tags.astype(np.int64), fits, confidences.astype(np.float32)
    pairs: Iterable[Sequence[Any]] = zip(earlier[:4], new, strict=True)
    joined: list[np.ndarray] = [np.concatenate(pair)[::-1] for pair in pairs]
    _, latest = np.unique(joined[1] * model.tags.shape[0] + joined[0], return_index=True)
    answers = Answers._make([*(array[latest] for array in joined), earlier.weights, None])
    if learns:
        weights = np.zeros((len(model.vocabulary), _components(model).shape[1] + 2), np.float32)
        weights[: len(earlier.weights), : earlier.weights.shape[1]] = earlier.weights
        for tag in np.unique(tags):
            weights[tag] = _posterior(model, answers, tag).mean
        answers = answers._replace(weights=weights, projection=_projection(model))
    return dataclasses.replace(model, answers=answers)


def tag_confidences(model: Model, tag: int) -> np.ndarray:
    """One column [m] of `score(model)`. As with `ask`, only the first call is slow."""
    answers, confidences = _answers(model), _uncorrected(model)[tag]
    if not (its := answers.tags == tag).any():
        return confidences.copy()
    weights = answers.weights[[tag]]
    corrected = np.array(correction.correct(_components(model), confidences[:, None], weights))[
        :, 0
    ]
    corrected[answers.images[its]] = answers.fits[its]
    return corrected


def doubtful(model: Model) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Known tags that are probably wrong, as (images, tags, confidences), least likely first."""
    _check_calibrated(model)
    images, tags = model.tags.nonzero()
    confidences = _confidences_at(model, images, tags)
    order = np.argsort(confidences, kind="stable")[: np.count_nonzero(confidences < 0.01)]
    return images[order], tags[order], confidences[order]


def completeness(model: Model) -> float:
    """The share of the tags that fit which are given, as the model estimates it."""
    missing = prediction.score(model)[model.tags.toarray() == 0].sum()
    return float(model.tags.nnz / (model.tags.nnz + missing))


def learnable_tags(model: Model) -> np.ndarray | None:
    """The probability that the features predict each fitted tag, if the method estimates it."""
    estimate = model.implementation.learnable
    return estimate(model.state) if estimate and model.state else None


def add_tags(model: Model, names: Sequence[str], words: np.ndarray | None = None) -> Model:
    """A new model with more tags, which no image has. `words` [k, dim] are their embeddings."""
    _check_calibrated(model)
    if len({*model.vocabulary, *names}) < len(model.vocabulary) + len(names):
        raise InputError(f"The new tags {', '.join(names)} repeat a name.")
    features = next(iter(model.features.values()), np.zeros((0, 0)))
    new = NewTags(np.zeros((len(names), features.shape[1]), np.float32), np.zeros(len(names)))
    if words is not None:
        products = normalize_rows(features) @ words.T
        scale = _NAME_SLOPE / products.std(axis=0).clip(1e-9)
        new = NewTags((words * scale[:, None]).astype(np.float32), -scale * products.mean(axis=0))
    if model.new_tags:
        new = NewTags(*(np.concatenate(pair) for pair in zip(model.new_tags, new, strict=True)))
    tags = sparse.hstack([model.tags, types.no_tags(model.tags.shape[0], len(names))], format="csr")
    vocabulary, cache = (*model.vocabulary, *names), dict(model.cache)
    wider = dataclasses.replace(model, vocabulary=vocabulary, tags=tags, new_tags=new, cache=cache)
    if "confidences" in cache:
        query = prediction.fitted_query(wider, None)
        added = scoring.new_tag_scores(new, query)[:, len(new.offsets) - len(names) :]
        cache["confidences"] = [*cache["confidences"], *np.ascontiguousarray(added.T)]
    return wider


def _answers(model: Model) -> Answers:
    indices, values = np.zeros(0, np.int64), np.zeros(0, np.float32)
    return model.answers or Answers(indices, indices, indices > 0, values, np.zeros((0, 0)), None)


def _posterior(model: Model, answers: Answers, tag: int) -> correction.Posterior:
    its, components = answers.tags == tag, np.asarray(_components(model))
    uses = int(np.count_nonzero(model.tags.indices == tag))
    prior = correction.deviations(uses, components.shape[1])
    inputs = components[answers.images[its]], answers.confidences[its], answers.fits[its]
    return correction.fit(*inputs, prior)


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


def _uncorrected(model: Model) -> Sequence[np.ndarray]:
    """For each tag, every fitted image's confidence [m] before any answer."""
    if "confidences" not in model.cache:
        m, n = model.tags.shape
        if m * n > MAX_PAIRS:
            raise InputError(
                f"{m:,} images with {n:,} tags are more than the {MAX_PAIRS:,} pairs that can be "
                "asked about; fit on a part of the collection, or on fewer tags."
            )
        query, by_tag = prediction.fitted_query(model, None), np.zeros((n, m), np.float32)
        for part in prediction.batches(query.known):
            by_tag[:, part] = scoring.uncorrected(model, model.state, query.take(part)).T
        model.cache["confidences"] = list(by_tag)
    return model.cache["confidences"]


def _confidences_at(model: Model, images: np.ndarray, tags: np.ndarray) -> np.ndarray:
    """The uncorrected confidences of some pairs, without scoring any other image."""
    if by_tag := model.cache.get("confidences"):
        return np.array([by_tag[tag][image] for image, tag in zip(images, tags, strict=True)])
    rows, places = np.unique(images, return_inverse=True)
    query, confidences = prediction.fitted_query(model, rows), np.zeros(len(images))
    for part in prediction.batches(query.known):
        inside = (part.start <= places) & (places < part.stop)
        scores = scoring.uncorrected(model, model.state, query.take(part))
        confidences[inside] = scores[places[inside] - part.start, tags[inside]]
    return confidences


def _indices(values: _Indices, size: int, name: str) -> np.ndarray:
    array = np.atleast_1d(values)
    is_whole = array.ndim == 1 and (array.dtype.kind in "iu" or not array.size)
    if not (is_whole and ((array >= 0) & (array < size)).all()):
        raise InputError(f"{name} must be a list of indices in 0..{size - 1}.")
    return array.astype(np.int64)


def _check_calibrated(model: Model) -> None:
    check_model(model)
    if not model.implementation.calibrated:
        raise InputError(
            f"{model.method}'s scores are not confidences, so it cannot use answers; blend can."
        )
