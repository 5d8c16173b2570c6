"""What the served page shows, as JSON. Images are given by their rows, and tags by their names."""

import collections
import hashlib
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tagjax import types
from tagjax.api import explanation
from tagjax.errors import InputError
from tagjax.io import collect, wordnet
from tagjax.library.catalogue.state import ACCEPTED
from tagjax.library.learning import synonyms
from tagjax.library.learning.supervision import Supervision
from tagjax.library.review.ranker import Ranking
from tagjax.library.review.session import Session
from tagjax.library.writing import apply, journal, undo
from tagjax.methods.contract import Query

Json = dict[str, Any]
LIKELY = 0.5  # The confidence from which an open pair is counted, and offered in bulk at first.
_QUESTIONS, _RESULTS, _SUGGESTIONS, _PROPOSALS, _REASONS = 96, 120, 8, 100, 3
# An update takes milliseconds, so this spares the page a screenful that is about to be replaced.
_PATIENCE = 0.25
_UNRANKED = Ranking()
_ACTIONS: dict[str, Callable[..., journal.Report]] = {"apply": apply.apply, "undo": undo.undo}


def status(session: Session) -> Json:
    """What the page polls. `version` changes whenever any other view may have."""
    version = f"{session.snapshot().version}.{session.ranker.version}"
    return {"version": version, "status": session.ranker.status, "problem": session.ranker.problem}


def overview(session: Session) -> Json:
    """Each tag's progress, and what the buttons at the top would do."""
    polled, now = status(session), session.snapshot()
    known, tags, last = now.known, [], now.library.state.last_step
    for column, name in enumerate(known.vocabulary):
        # Only a tag whose answers or ranking are new is counted again.
        ranking = session.ranker.rankings.get(collect.tag_key(name), _UNRANKED)
        inputs = known.in_files, known.answers.get(column), ranking
        earlier, counts = session.progress.get(name, ((None,) * 3, {}))
        if not all(map(operator.is_, inputs, earlier)):
            counts = _progress(known, column, ranking, _threshold(session))
            session.progress[name] = inputs, counts
        tags.append(counts)
    return polled | {
        "tags": tags,
        "learns": session.ranker.learns,
        "threshold": _threshold(session),
        "pending": now.pending,
        "applied": bool(now.library.journal),
        "doubtful": len(now.doubtful),
        "last": last and {"id": last.id, "kind": last.kind, "ids": last.images, "tags": last.tags},
    }


def _progress(known: Supervision, column: int, ranking: Ranking, threshold: float) -> Json:
    kinds = collections.Counter(known.answers.get(column, {}).values())
    likely = known.is_open(column)[ranking.rows[ranking.confidences >= threshold]]
    return {kind: kinds[kind] for kind in ("yes", "no", "bulk")} | {
        "name": known.vocabulary[column],
        "photos": len(known.in_files[column]),
        "likely": int(likely.sum()),
        "ignored": column in known.ignored,
    }


def tag(session: Session, name: str) -> Json:
    """One tag's questions, its open images by confidence, and its answers, the latest first."""
    known = session.snapshot().known
    if (column := known.columns.get(collect.tag_key(name))) is None:
        return {"name": None}
    name, is_open = known.vocabulary[column], known.is_open(column)
    (rows, scores, asked), is_current = session.ranker.ranking(collect.tag_key(name), _PATIENCE)
    rows, confidences = rows[is_open[rows]], scores[is_open[rows]].astype(float).round(3)
    # Where the model has too few questions: the least sure images, and then any.
    unsure = rows[np.argsort(abs(confidences - 0.5) * session.ranker.learns, kind="stable")]
    others = np.random.default_rng(0).permutation(len(is_open))[: 4 * _QUESTIONS]
    questions = np.concatenate([rows[:0] if asked is None else asked, unsure, others])
    return {
        "name": name,
        "current": is_current,
        "questions": list(dict.fromkeys(questions[is_open[questions]].tolist()))[:_QUESTIONS],
        "ranked": list(zip(rows.tolist(), confidences.tolist(), strict=True)),
        "answers": list(known.answers.get(column, {}).items())[::-1],
        "in_files": known.in_files[column].tolist(),
    }


def image(session: Session, row: int) -> Json:
    """One image's tags, answers and likeliest open tags."""
    now = session.snapshot()
    known, current = now.known, session.image(row)
    in_files = [column for column, rows in enumerate(known.in_files) if row in rows]
    answers = {column: rows[row] for column, rows in known.answers.items() if row in rows}
    closed, likely = {*in_files, *answers, *known.ignored}, []
    for column, label in enumerate(known.vocabulary):
        rows, confidences, _ = session.ranker.rankings.get(collect.tag_key(label), Ranking())
        if column not in closed and len(found := confidences[(rows == row) & (confidences >= 0.1)]):
            likely.append((label, round(float(found[0]), 3)))
    return {
        "tags": current.tags if current else [],
        "finished": session.images[row].id in now.library.state.finished,
        "answers": [(known.vocabulary[x], kind, x in in_files) for x, kind in answers.items()],
        "likely": sorted(likely, key=lambda pair: -pair[1])[:_SUGGESTIONS],
    }


def why(session: Session, row: int, name: str) -> Json:
    """The most similar images that have a tag, and this image's tags that often come with it."""
    known, blocks, rows = session.snapshot().known, session.index.features, np.array([row])
    if (column := known.columns.get(collect.tag_key(name))) is None:
        return {"rows": [], "tags": []}
    tags = types.as_tags(known.given.maximum(known.answered("yes")))
    is_tagged = types.counts(tags) > 0
    self_index = np.where(is_tagged, np.cumsum(is_tagged) - 1, -1)
    query = Query(types.take(blocks, rows), tags[rows], self_index[rows])
    ((reason,),) = explanation.find(blocks, tags, query, [np.array([column])], _REASONS)
    others = [known.vocabulary[x] for x in reason.tags if x != column]
    return {"rows": reason.images.tolist(), "tags": others}


def search(session: Session, words: str, like: int | None) -> Json:
    """The images that are like one image, or that match some words by tag, look or file name."""
    known, index = session.snapshot().known, session.index

    def found(rows: Iterable[int]) -> Json:
        return {"rows": [row for row in rows if session.images[row].id in session.library.in_scope]}

    def rows_with(column: int) -> np.ndarray:
        kinds = known.answers.get(column, {})
        rows = {*known.in_files[column].tolist(), *kinds}
        return np.array([row for row in rows if kinds.get(row, "yes") in ACCEPTED], int)

    key = collect.tag_key(words)
    named = [row for row, x in enumerate(session.images) if key in x.name.casefold()]
    try:
        if not index.features:
            if key in known.columns:
                return found(rows_with(known.columns[key]).tolist())
            raise InputError("This method uses no features, so only tags and names can be found.")
        if like is not None:
            scores = index.like(index.points[[like]])
        elif key:
            scores = index.match(words, known.vocabulary, rows_with)
        else:
            return found(named)
    except InputError as error:
        return found(named) | {"note": "" if named else str(error)}
    best = np.argsort(-scores, kind="stable")[: _RESULTS + np.count_nonzero(scores == 1)]
    has_tag = like is not None or scores.max() == 1
    return found(dict.fromkeys([*([] if has_tag else named), *best.tolist()]))


def vocabulary(session: Session) -> Json:
    """The merges that were accepted, and those that are proposed."""
    now = session.snapshot()
    known, state = now.known, now.library.state
    names, counts = known.vocabulary, [len(rows) for rows in known.in_files]
    pairs = np.concatenate(known.in_files), np.repeat(np.arange(len(counts)), counts)
    tags = types.tags_from_pairs(*pairs, known.given.shape)
    points = session.index.points if session.index.features else None
    proposals = [
        {"reason": reason, "tags": [names[x] for x in pair], "counts": [counts[x] for x in pair]}
        | {"rows": [known.in_files[x][:3].tolist() for x in pair]}
        for *pair, reason in synonyms.propose(names, tags, points, wordnet.find())
        if frozenset(collect.tag_key(names[x]) for x in pair) not in state.distinct
        and known.ignored.isdisjoint(pair)
    ]
    merges = [(key, state.merged(key)) for key in state.merges]
    return {"proposals": proposals[:_PROPOSALS], "merges": merges}


def doubtful(session: Session) -> Json:
    """The doubtful tags that are still there and were not dismissed, with their confidences."""
    return {"pairs": [(session.rows[x], *rest) for x, *rest in session.snapshot().doubtful]}


def preview(session: Session, action: str) -> Json:
    """What "apply" or "undo" would change, with a digest that `perform` must be given."""
    session.refresh()
    library = session.library.with_steps()
    lines, problems, _ = _ACTIONS[action](library, dry_run=True)
    accepted = library.accepted(library.in_files) if action == "apply" else {}
    digest = hashlib.sha256(ascii((lines, list(accepted))).encode()).hexdigest()
    counts = collections.Counter(answer.tag for answer in accepted.values()).most_common()
    return {"lines": lines, "problems": problems, "tags": counts, "digest": digest}


def perform(session: Session, action: str, digest: object) -> Json:
    """Runs "apply" or "undo", if it would still change just what the page showed."""
    if preview(session, action)["digest"] != digest:
        raise InputError("Something has changed since this list was made; look at it again.")
    try:
        report = _ACTIONS[action](session.library)
    finally:
        session.refresh()
        session.library.catalogue.back_up()
    return {"lines": report.lines, "problems": report.problems}


def _threshold(session: Session) -> float:
    """Fixed suggestions have passed a threshold already."""
    return LIKELY if session.ranker.learns else 0
