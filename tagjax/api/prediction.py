"""Scoring images with a model: the checks and the batching that all methods share."""

import enum
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from tqdm import tqdm

from tagjax import types
from tagjax.api import explanation, scoring
from tagjax.api.model import Model, check_model, check_rows
from tagjax.errors import InputError, check_count
from tagjax.methods.calibration.left_out import Scorer
from tagjax.methods.contract import Query, batches
from tagjax.numerics.ranking import best_tags, usual_number
from tagjax.types import Blocks, ContextLike, FeaturesLike, Suggestions, TagsLike

MAX_TAGS = 20
_Rows = Sequence[int] | np.ndarray | slice


class _Omitted(enum.Enum):
    """No features were passed. `None` cannot say so: it means new images that have only tags."""

    FITTED = enum.auto()


def complete(
    model: Model,
    top: int | None = None,
    *,
    rows: _Rows | None = None,
    max_tags: int = MAX_TAGS,
) -> Suggestions:
    """New tags for the images that the model was fitted on. Each is left out of its own scores.

    RIA and `linear` cannot leave out an image that they were trained on, and warn of that,
    unless they were calibrated.

    Args:
        model: What `fit` or `load` returned.
        top: Exactly this many tags per image, while so many are left. Without it, the method picks.
        rows: The images to complete, as indices, a mask or a slice; all by default.
        max_tags: The most that the method may pick.
    """
    found = _suggest(model, query := fitted_query(model, rows), top, max_tags)
    return found.about(model.vocabulary, model.collection, query.model_rows)


def predict(
    model: Model,
    features: FeaturesLike,
    known: TagsLike | None = None,
    top: int | None = None,
    *,
    max_tags: int = MAX_TAGS,
    context: ContextLike = None,
) -> Suggestions:
    """New tags for other images, with raw `features` [q, d] and any `known` tags [q, n].

    `top` and `max_tags` are as in `complete`. `context` [q] is as in `fit`; without it, a tag of
    a place or a camera is suggested from looks.
    """
    found = _suggest(model, new_query(model, features, known, context), top, max_tags)
    return found.about(model.vocabulary, types.collection_of(features), None)


def score(
    model: Model,
    features: FeaturesLike | _Omitted = _Omitted.FITTED,
    known: TagsLike | None = None,
    *,
    rows: _Rows | None = None,
    context: ContextLike = None,
) -> np.ndarray:
    """Finite scores [q, n]. Higher is likelier.

    A calibrated model gives a known tag the confidence that it fits, judged without it. Ignore any
    other model's scores of known tags.

    With `features` or `known`, the images are other ones, as in `predict`. Otherwise they are the
    fitted images `rows`, or all of them, each left out of its own scores as in `complete`.
    `context` [q] is that of the images scored; fitted images have their own by default.
    """
    if features is _Omitted.FITTED:
        query = _either_query(model, None, known, rows)
    elif rows is None:
        query = new_query(model, features, known)
    else:
        query = _either_query(model, features, known, rows)
    if context is not None:
        query = query._replace(context=types.as_context(context, len(query.self_index)))
    scorer, query = model.scorer.adapt(query)
    scores = np.zeros(query.known.shape, np.float32)
    for part in _progress(model, query):
        scores[part] = scoring.scores(model, scorer, query.take(part))
    return scores


def explain(
    model: Model,
    tags: Sequence[Sequence[int]] | Sequence[np.ndarray],
    features: FeaturesLike = None,
    known: TagsLike | None = None,
    *,
    rows: _Rows | None = None,
    most: int = 3,
) -> list[list[explanation.Reason]]:
    """What supports each of some images' suggested `tags`, such as `suggestions.tags`.

    The images are other ones if `features` or `known` is given, as in `predict`, and otherwise the
    fitted ones, as in `complete`. A reason has `.images`, the rows given to `fit` that have the tag
    and are most like this image, and `.tags`, its known tags that most often come with the tag.
    Both are strongest first, and `most` long at most.
    """
    check_count("most", most)
    query = _either_query(model, features, known, rows)
    wanted, n = [np.asarray(some) for some in tags], len(model.vocabulary)
    types.check_same("images", tags=len(wanted), input=len(query.self_index))
    for some in wanted:
        if some.ndim != 1 or not all(tag in range(n) for tag in some.tolist()):
            raise InputError(f"tags must hold a list of indices in 0..{n - 1} for each image.")
    return explanation.find(model.features, model.tags, query, wanted, most)


def batch_scorer(
    model: Model, query: Query, top: int | None, max_tags: int
) -> Callable[[slice], tuple[Suggestions, np.ndarray]]:
    """A function from a slice of the query's images to their suggestions and scores [images, n]."""
    scorer, query = model.scorer.adapt(query)

    def score_batch(part: slice) -> tuple[Suggestions, np.ndarray]:
        scores = scoring.scores(model, scorer, batch := query.take(part))
        return _choose(model, scorer, batch, top, max_tags, scores), scores

    return score_batch


def fitted_query(model: Model, rows: _Rows | None) -> Query:
    """The query of the fitted images `rows`, or of all, each to be left out of its own scores."""
    check_model(model)
    labelled = types.counts(model.tags) > 0
    self_index = np.where(labelled, np.cumsum(labelled) - 1, -1)
    query = Query(model.features, model.tags, self_index, np.arange(len(labelled)), model.context)
    return query if rows is None else query.take(_as_rows(rows, len(labelled)))


def new_query(
    model: Model, features: FeaturesLike, known: TagsLike | None, context: ContextLike = None
) -> Query:
    """The checked query of images that were not fitted: `features` [q, d] and `known` [q, n]."""
    check_model(model)
    blocks, n = types.as_blocks(features), len(model.vocabulary)
    if model.features and blocks.keys() != model.features.keys():
        raise InputError(
            f"This {model.method} model was fitted on {_describe(model.features)}, "
            f"but was given {_describe(blocks)}."
        )
    if model.backbone and (backbone := types.backbone_of(features)) not in (None, model.backbone):
        raise InputError(
            f"This model was fitted on {model.backbone}'s features, but was given {backbone}'s."
        )
    for name, fitted in model.features.items():
        types.check_same(f"columns of {name}", model=fitted.shape[1], input=blocks[name].shape[1])
    if known is not None:
        tags = types.as_tags(known, "known")
    elif blocks:
        tags = types.no_tags(len(next(iter(blocks.values()))), n)
    else:
        raise InputError("Give features or known tags, or there is no telling how many images.")
    types.check_same("tags", model=n, known=tags.shape[1])
    check_rows(blocks, known=tags.shape[0])
    self_index, checked = np.full(tags.shape[0], -1), types.as_context(context, tags.shape[0])
    return Query(blocks if model.features else {}, tags, self_index, context=checked)


def _either_query(
    model: Model, features: FeaturesLike, known: TagsLike | None, rows: _Rows | None
) -> Query:
    if features is None and known is None:
        return fitted_query(model, rows)
    if rows is not None:
        raise InputError(
            "rows picks among the fitted images, so it goes without features or known."
        )
    return new_query(model, features, known)


def _suggest(model: Model, query: Query, top: int | None, max_tags: int) -> Suggestions:
    check_count("max_tags", max_tags)
    if top is not None:
        check_count("top", top, low=0)
    scorer, query = model.scorer.adapt(query)
    parts = map(query.take, _progress(model, query))
    return types.join(_choose(model, scorer, part, top, max_tags) for part in parts)


def _choose(
    model: Model,
    scorer: Scorer,
    query: Query,
    top: int | None,
    max_tags: int,
    scores: np.ndarray | None = None,
) -> Suggestions:
    """One batch's suggestions, none of them known or answered. `scores` saves computing them."""
    method, answered = model.implementation, scoring.answered(model, query)
    if method.choose and not model.calibrated:
        spare = int(types.counts(answered).max(initial=0))
        chosen = method.choose(scorer.state, model.options, query, top and top + spare, max_tags)
        kept = [
            is_open[tags]
            for tags, is_open in zip(chosen.tags, answered.toarray() == 0, strict=True)
        ]
        return Suggestions(
            *([x[k][:top] for x, k in zip(part, kept, strict=True)] for part in chosen)
        )
    scores = scoring.scores(model, scorer, query) if scores is None else scores
    closed = query.known.maximum(answered)
    if top is not None:
        return best_tags(scores, closed, top)
    if not model.calibrated:
        return best_tags(scores, closed, usual_number(model.tags, query.known, max_tags))
    passing = scores >= scoring.thresholds(model)
    passing[closed.nonzero()] = False
    return best_tags(np.where(passing, scores, -1), closed, passing.sum(axis=1).clip(max=max_tags))


def _progress(model: Model, query: Query) -> Iterator[slice]:
    with tqdm(
        desc=model.method,
        total=len(query.self_index),
        unit="image",
        delay=5,
        leave=False,
        disable=None,
    ) as progress:
        for part in batches(query.known):
            yield part
            progress.update(part.stop - part.start)


def _as_rows(rows: _Rows, count: int) -> np.ndarray:
    index = rows if isinstance(rows, slice) else np.atleast_1d(rows)
    if not isinstance(index, slice) and not index.size:
        return np.arange(0)
    try:
        return np.arange(count)[index].ravel()
    except IndexError as error:
        raise InputError(f"rows must pick from the model's {count} images: {error}.") from error


def _describe(blocks: Blocks) -> str:
    if list(blocks) == ["features"]:
        return "one array of features"
    return f"the feature blocks {', '.join(blocks)}" if blocks else "no features"
