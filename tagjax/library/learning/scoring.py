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
from tagjax.library.catalogue.records import STARTER, Limits, Outcome, Seen, Settings, Suggestion
from tagjax.library.catalogue.state import ACCEPTED
from tagjax.library.learning import copies, features, models, places, supervision, vocabulary
from tagjax.library.learning.features import Embedded
from tagjax.library.learning.models import Fitted

_Columns = dict[int, set[int]]  # Some of the model's, for each image's id.


class Result(NamedTuple):
    """What the catalogue is to store."""

    scored: list[int]  # The images whose suggestions are replaced,
    suggestions: list[Suggestion]  # and their new ones.
    seen: dict[int, Seen]
    doubts: list[Suggestion] | None  # None if they are as they were.
    outcome: Outcome
    settings: Settings


class _Scorer(NamedTuple):
    """A model, and the images that it is to score."""

    embedded: Embedded
    model: Model | None  # None if there is no tag.
    name: object  # It changes whenever the model's scores do.
    ignored: Collection[str] = ()
    fitted: Fitted | None = None  # If it is the library's own.
    proposed: Sequence[str] = ()


def run(library: Library, teacher: Library | None, limits: Limits, more: int | None) -> Result:
    """Scores a library with its own model, that of `teacher`, or that of --model.

    It embeds so many `more` images, or all for None.
    """
    is_own = not (teacher or library.settings.model)
    if is_own and vocabulary.starts_unasked(library):
        library = library.with_flags({"vocabulary": STARTER})
    scorer = _own(library, more) if is_own else _foreign(library, teacher, more)
    embedded, fitted, catalogue = scorer.embedded, scorer.fitted, library.catalogue
    (has, closed), tags = _said(library, scorer), library.tag_checksums()
    basis = zlib.crc32(ascii((scorer.name, limits, library.settings.places)).encode())
    inputs = {
        x.id: zlib.crc32(
            ascii((own, tags[x.id], sorted(has[x.id]), sorted(closed[x.id]))).encode(), basis
        )
        for x, own in zip(embedded.images, embedded.checksums(), strict=True)
    }
    members = copies.members(fitted.groups if fitted else embedded.groups)
    groups = [[embedded.images[row].id for row in rows] for rows in members]
    groups = [ids for ids in groups if library.tested.isdisjoint(ids)]
    for ids in groups:
        inputs |= dict.fromkeys(ids, zlib.crc32(ascii([inputs[x] for x in ids]).encode()))
    seen = {
        x.id: Seen(x.name, x.digest, tags[x.id], inputs.get(x.id, basis)) for x in library.images
    }
    before = {image: each.inputs for image, each in catalogue.seen().items()}
    stale = {image for image, each in seen.items() if before.get(image) != each.inputs}
    rows = np.flatnonzero([image.id in stale for image in embedded.images])
    found: list[Suggestion] = []
    if model := scorer.model:
        chosen = dict(_choose(library, scorer, rows, limits, has, closed))
        for ids in groups:
            if ids[0] in stale:
                chosen |= copies.pooled(ids, chosen, has, closed, limits.top)
        found += (Suggestion(x, model.vocabulary[y], z) for x in chosen for y, z in chosen[x])
    if library.settings.places:
        found += places.suggest(library, stale)

    last = catalogue.facts().outcome
    used = replace(
        embedded.settings, backbone=(embedded.features and embedded.settings.network) or ""
    )
    outcome, doubts = Outcome(limits=limits, model=fitted.name if fitted else "", settings=used), []
    outcome = replace(outcome, proposed=tuple(scorer.proposed), waiting=embedded.waiting)
    if fitted and fitted.name == last.model:
        outcome = replace(outcome, completeness=last.completeness)
        return Result(list(stale), found, seen, None, outcome, library.settings)
    if fitted and fitted.model.tags.nnz:
        outcome = replace(outcome, completeness=round(answers.completeness(fitted.model), 4))
        doubts = [
            Suggestion(fitted.ids[row], fitted.model.vocabulary[tag], float(confidence))
            for row, tag, confidence in zip(*answers.doubtful(fitted.model), strict=True)
        ]
    return Result(list(stale), found, seen, doubts, outcome, library.settings)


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


def _own(library: Library, more: int | None = None) -> _Scorer:
    settings = library.settings
    models.check(settings)
    looks = features.uses_looks(settings.method)
    supervision.check(library, needs_tags=not looks)
    embedded = features.gather(library, settings, looks, more=more)
    proposed = vocabulary.propose(library, embedded)
    known = supervision.build(library, embedded.images, proposed=proposed)
    if not known.vocabulary:
        return _Scorer(embedded, None, None)
    models.count_tagged(known)
    fitted = models.kept(library, embedded, known)
    taught = sorted(x for x in library.state.answers.items() if x[1].kind in ("yes", "no"))
    return _Scorer(embedded, fitted.taught(known), (fitted.name, taught), (), fitted, proposed)


def _foreign(library: Library, teacher: Library | None, more: int | None) -> _Scorer:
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
    embedded = features.gather(library, settings, bool(model.features), more=more)
    return _Scorer(embedded, model, name, ignored)


def _said(library: Library, scorer: _Scorer) -> tuple[_Columns, _Columns]:
    """For each image, the model's columns that it has or will get, and those that it is not to."""
    names, state = scorer.model.vocabulary if scorer.model else (), library.state
    columns = collections.defaultdict(list)
    for column, name in enumerate(names):
        columns[state.key(name)].append(column)
    flagged = tag_lists.ignored(library.settings.ignore_tags, names)
    keys = {*flagged, *library.excluded, *state.ignored, *scorer.ignored}
    ignored = {column for key in keys for column in columns.get(key, ())}
    has, closed = (collections.defaultdict[int, set[int]](x) for x in (set, ignored.copy))
    said = dict.fromkeys(library.merged(library.absent), False)
    said |= dict.fromkeys(library.in_files, True)
    said |= {pair: answer.kind in ACCEPTED for pair, answer in state.answers.items()}
    for (image, key), fits in said.items():
        (has if fits else closed)[image].update(columns.get(key, ()))
    return has, closed


def _choose(
    library: Library, scorer: _Scorer, rows: np.ndarray, limits: Limits, *unwanted: _Columns
) -> Iterator[tuple[int, list[tuple[int, float]]]]:
    """Each image's id and `select`ed tags. One that was fitted on is left out of its own scores."""
    embedded, model, fitted = scorer.embedded, scorer.model, scorer.fitted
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
        excluded = [set[int]().union(*(each[image] for each in unwanted)) for image in ids]
        yield from zip(ids, select(predict, model.calibrated, limits, excluded), strict=True)


def _known_tags(library: Library, some: Embedded, model: Model) -> types.Tags:
    """The tags [q, n] that a person gave to some images, as far as the model has them."""
    rows = {image.id: row for row, image in enumerate(some.images)}
    columns = {collect.tag_key(name): column for column, name in enumerate(model.vocabulary)}
    pairs = library.given | library.merged(library.given)
    cells = [(rows[image], columns[x]) for image, x in pairs if image in rows and x in columns]
    return types.tags_from_pairs(*np.array(cells, int).reshape(-1, 2).T, (len(rows), len(columns)))  # type: ignore[call-arg]
