"""A library -> its suggestions and doubtful tags. Only the images that need it are scored."""

import collections
import functools
import warnings
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from tagjax import types
from tagjax.api import answers, prediction
from tagjax.api.model import Model
from tagjax.errors import InputError
from tagjax.io import collect, files
from tagjax.library import tag_lists
from tagjax.library.catalogue.library import Library
from tagjax.library.catalogue.records import Limits, Outcome, Seen, Suggestion
from tagjax.library.learning import features, models, supervision
from tagjax.library.learning.features import Embedded
from tagjax.library.learning.models import Fitted


class Result(NamedTuple):
    """What the catalogue is to store."""

    scored: list[int]  # The images whose suggestions are replaced,
    suggestions: list[Suggestion]  # and their new ones.
    seen: dict[int, Seen]
    doubts: list[Suggestion] | None  # None if they are as they were.
    outcome: Outcome


class _Scorer(NamedTuple):
    """A model, and the images that it is to score."""

    embedded: Embedded
    model: Model | None  # None if there is no tag.
    name: object  # It changes whenever the model's scores do.
    ignored: Collection[str] = ()
    fitted: Fitted | None = None  # If it is the library's own.


def run(library: Library, teacher: Library | None, limits: Limits) -> Result:
    """Scores a library with its own model, that of `teacher`, or that of --model."""
    is_own = not (teacher or library.settings.model)
    scorer = _own(library) if is_own else _foreign(library, teacher)
    (embedded, model, *_, fitted), catalogue = scorer, library.catalogue
    closed, tags = _closed(library, scorer), library.tag_checksums()
    basis = zlib.crc32(ascii((scorer.name, limits)).encode())
    inputs = {
        x.id: zlib.crc32(ascii((own, tags[x.id], sorted(closed[x.id]))).encode(), basis)
        for x, own in zip(embedded.images, embedded.checksums(), strict=True)
    }
    seen = {x.id: Seen(x.name, x.digest, tags[x.id], inputs.get(x.id, 0)) for x in library.images}
    before = {image: each.inputs for image, each in catalogue.seen().items()}
    stale = {image for image, each in seen.items() if before.get(image) != each.inputs}
    rows = np.flatnonzero([image.id in stale for image in embedded.images])
    found = list(_suggest(library, scorer, rows, limits, closed)) if model else []

    last = catalogue.facts().outcome
    used = replace(
        embedded.settings, backbone=(embedded.features and embedded.settings.network) or ""
    )
    outcome, doubts = Outcome(limits=limits, model=fitted.name if fitted else "", settings=used), []
    if fitted and fitted.name == last.model:
        outcome = replace(outcome, completeness=last.completeness)
        return Result(list(stale), found, seen, None, outcome)
    if fitted and fitted.model.tags.nnz:
        outcome = replace(outcome, completeness=round(answers.completeness(fitted.model), 4))
        doubts = [
            Suggestion(fitted.ids[row], fitted.model.vocabulary[tag], float(confidence))
            for row, tag, confidence in zip(*answers.doubtful(fitted.model), strict=True)
        ]
    return Result(list(stale), found, seen, doubts, outcome)


def select(
    predict: Callable[[int | None], types.Suggestions],
    is_calibrated: bool,
    limits: Limits,
    excluded: Sequence[Collection[int]],
) -> Iterator[list[tuple[int, float]]]:
    """Each image's (tag, confidence) pairs, the best first, and none of its `excluded` tags.

    `predict` lacks only `top`. Scores that are no confidences are rescaled into 0..1.
    """
    top, least = limits.top, limits.min_confidence
    if top is None and least is not None and is_calibrated:
        top = prediction.MAX_TAGS  # The user's threshold replaces the model's, even if it is lower.
    ranked = predict(top and top + max(map(len, excluded), default=0))
    every = np.concatenate([[0.0, 1.0], *ranked.scores])
    low, high = every.min(), every.max()
    for tags, scores, unwanted in zip(*ranked, excluded, strict=True):
        confidences = ((scores.astype(float) - low) / (high - low)).round(4)
        pairs = zip(tags.tolist(), confidences.tolist(), strict=True)
        yield [x for x in pairs if x[1] >= (least or 0) and x[0] not in unwanted][:top]


def _own(library: Library) -> _Scorer:
    settings = library.settings
    models.check(settings)
    looks = features.uses_looks(settings.method)
    supervision.check(library, needs_tags=not looks)
    embedded = features.gather(library, settings, looks)
    known = supervision.build(library, embedded.images)
    if not known.vocabulary:
        return _Scorer(embedded, None, None)
    models.count_tagged(known)
    fitted = models.kept(library, embedded, known)
    taught = sorted(x for x in library.state.answers.items() if x[1].kind in ("yes", "no"))
    return _Scorer(embedded, fitted.taught(known), (fitted.name, taught), (), fitted)


def _foreign(library: Library, teacher: Library | None) -> _Scorer:
    settings = library.settings
    if teacher:
        if settings.model or settings.features or teacher.settings.features:
            raise InputError("--learn_from goes without --model and --features.")
        supervision.check(teacher, needs_tags=True)
        (_, model, name, *_), ignored = _own(teacher), teacher.state.ignored
        assert model
        settings = replace(teacher.settings, features="")
    else:
        (model, settings), ignored = models.load(settings), set()
        name = files.file_digest(Path(settings.model, "model.json"))
        supervision.check(library, model.vocabulary)
    if not model.calibrated:
        warnings.warn(
            f"{model.method}'s scores only rank tags, and are no confidences.", stacklevel=1
        )
    return _Scorer(features.gather(library, settings, bool(model.features)), model, name, ignored)


def _closed(library: Library, scorer: _Scorer) -> dict[int, set[int]]:
    """For each image, the model's columns that are ignored, answered, or in its files."""
    names, state = scorer.model.vocabulary if scorer.model else (), library.state
    columns = collections.defaultdict(list)
    for column, name in enumerate(names):
        columns[state.key(name)].append(column)
    flagged = tag_lists.ignored(library.settings.ignore_tags, names)
    keys = {*flagged, *library.excluded, *state.ignored, *scorer.ignored}
    ignored = {column for key in keys for column in columns.get(key, ())}
    closed = collections.defaultdict[int, set[int]](ignored.copy)
    for image, key in (*state.answers, *library.in_files, *library.merged(library.absent)):
        closed[image].update(columns.get(key, ()))
    return closed


def _suggest(
    library: Library, scorer: _Scorer, rows: np.ndarray, limits: Limits, closed: dict[int, set[int]]
) -> Iterator[Suggestion]:
    """An image that the model was fitted on is left out of its own scores."""
    embedded, model, *_, fitted = scorer
    assert model
    is_fitted = fitted.rows[rows] < len(fitted.ids) if fitted else np.zeros(len(rows), bool)
    parts = []
    if fitted and len(some := rows[is_fitted]):
        parts.append((some, functools.partial(prediction.complete, model, rows=fitted.rows[some])))
    if len(some := rows[~is_fitted]):
        new = embedded.take(some)
        query = new.features or None, _known_tags(library, new, model)
        parts.append(
            (some, functools.partial(prediction.predict, model, *query, context=new.context))
        )
    for some, predict in parts:
        ids = [embedded.images[row].id for row in some]
        chosen = select(predict, model.calibrated, limits, [closed[image] for image in ids])
        for image, pairs in zip(ids, chosen, strict=True):
            yield from (Suggestion(image, model.vocabulary[tag], value) for tag, value in pairs)


def _known_tags(library: Library, some: Embedded, model: Model) -> types.Tags:
    """The tags [q, n] that a person gave to some images, as far as the model has them."""
    rows = {image.id: row for row, image in enumerate(some.images)}
    columns = {collect.tag_key(name): column for column, name in enumerate(model.vocabulary)}
    pairs = library.given | library.merged(library.given)
    cells = [(rows[image], columns[x]) for image, x in pairs if image in rows and x in columns]
    return types.tags_from_pairs(*np.array(cells, int).reshape(-1, 2).T, (len(rows), len(columns)))  # type: ignore[call-arg]
