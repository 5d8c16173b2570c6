"""What the page shows, as JSON, all from one snapshot. web/types.d.ts describes it.

Images are given by their ids, and tags by their names.
"""

import collections
import functools
import operator
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from tagjax import types
from tagjax.errors import InputError
from tagjax.io import collect, wordnet
from tagjax.library.catalogue.library import Library
from tagjax.library.catalogue.records import Pair, Suggestion
from tagjax.library.learning import search, synonyms
from tagjax.library.review import changes
from tagjax.library.review.ranker import Ranking
from tagjax.library.review.session import Session, Snapshot

Json = dict[str, Any]
_LIKELY = 0.5  # The confidence from which an open pair is counted.
_FLOOR = 0.1  # That from which a photo lists a suggestion.
_QUESTIONS, _RESULTS, _SUGGESTIONS, _PROPOSALS, _EXAMPLES = 96, 120, 8, 100, 18
# An update takes milliseconds, so this spares the page a ranking that is about to be replaced.
_PATIENCE = 0.25
_VIEWS = ("home", "albums", "album", "tag", "search", "vocabulary", "doubtful")


class Views:
    """Answers the page's requests for its state."""

    def __init__(self, session: Session):
        self._session = session
        self._counted: dict[str, tuple[tuple[object, ...], Json]] = {}

    def state(self, asked: Mapping[str, str]) -> Json:
        """The view that is `asked` for, or nothing if the page's `version` of it is current.

        The photos' `listing` is left out if the page has its `edition`. For `tag`, and for the
        photos that are `near` the open one, the reply has the answers and what the files hold.
        """
        session, ranker = self._session, self._session.ranker
        now, tag = session.snapshot(), asked.get("tag", "")
        key, is_current = now.library.state.key(tag), True
        if asked.get("view") == "tag" and now.learns and key in now.known.columns:
            is_current = ranker.catch_up(key, _PATIENCE)
        is_reading = session.catalogue.revision()[0] != now.library.revision[0]
        status = "reading" if is_reading else ranker.status
        problem = session.problem or ranker.problem
        version = f"{now.version} {ranker.version} {status} {bool(problem)}"
        if version == asked.get("version"):
            return {}
        page, runs = _Page(session, now, asked), session.catalogue.runs()
        near = [int(x) for x in asked.get("near", "").split() if x.isdecimal()]
        reply = {
            "version": version,
            "last": now.last,
            "edition": now.photos.edition,
            "status": status,
            "problem": problem,
            "current": is_current,
            "waiting": now.stored.outcome.waiting,
            "pending": now.pending,
            "run": {"id": runs[0].id, "command": runs[0].command} if runs else None,
            "tags": self._tags(now),
            "merges": [(x, page.name(x)) for x in now.library.state.merges],
            "doubts": page.doubts(),
            "finished": list(now.library.state.finished),
            "suggestions": page.suggestions(near),
        }
        if (view := asked.get("view")) in _VIEWS:
            reply[view] = getattr(page, view)()
        if now.photos.edition != asked.get("edition"):
            reply["listing"] = now.photos.listing
        return reply | page.pairs(key, set(near))

    def _tags(self, now: Snapshot) -> list[Json]:
        """Each tag's counts. Only one whose answers or ranking are new is counted again."""
        known, found = now.known, []
        for column, name in enumerate(known.vocabulary):
            ranking = self._session.ranking(now, collect.tag_key(name))
            inputs = known.in_files, known.finished, known.answers.get(column), ranking
            earlier, counts = self._counted.get(name, ((None,), {}))
            if not all(map(operator.is_, inputs, earlier)):
                kinds = collections.Counter(known.answers.get(column, {}).values())
                counts = _counts(now, name, ranking, kinds, len(known.in_files[column]))
                self._counted[name] = inputs, counts
            found.append(counts)
        if now.unlearnt:
            files = collections.Counter(key for _, key in now.library.in_files)
            said = collections.defaultdict[str, collections.Counter[str]](collections.Counter)
            for (_, key), answer in now.library.state.answers.copy().items():
                said[key][answer.kind] += 1
            for key, name in now.unlearnt.items():
                found.append(
                    _counts(now, name, self._session.ranking(now, key), said[key], files[key])
                )
        return found


class _Page:
    """One request's views."""

    def __init__(self, session: Session, now: Snapshot, asked: Mapping[str, str]):
        self.session, self.now, self.asked = session, now, asked
        self.known, self.photos, self.state = now.known, now.photos, now.library.state

    def name(self, tag: str) -> str:
        """A tag as the page spells it, after any merge."""
        if (column := self.known.columns.get(key := self.state.key(tag))) is None:
            return self.now.unlearnt.get(key) or self.now.library.spelt(tag)
        return self.known.vocabulary[column]

    def pairs(self, key: str, images: Collection[int]) -> Json:
        """The answers, the oldest first, and the files' tags: on a tag, some images, and doubts."""
        known, state, in_files = self.known, self.state, self.now.library.in_files
        pairs: list[Pair] = []
        if (column := known.columns.get(key)) is not None:
            rows = [*known.answers.get(column, ()), *known.in_files[column].tolist()]
            pairs, key = [(image, key) for image in self.photos.ids[rows].tolist()], ""
        if key or images:
            pairs += [x for x in (*state.answers, *in_files) if x[0] in images or x[1] == key]
        pairs += ((x.image, state.key(x.tag)) for x in self._doubts())
        answers, files, name = [], [], functools.cache(self.name)
        for pair in dict.fromkeys(x for x in pairs if x[0] in self.photos.shown):
            if (answer := state.answers.get(pair)) or pair in state.kept:
                answers.append((pair[0], name(pair[1]), answer.kind if answer else "keep"))
            if pair in in_files:
                files.append((pair[0], name(pair[1])))
        return {"answers": answers, "files": files}

    def doubts(self) -> list[tuple[int, str, float]]:
        """The doubtful tags that are still in the files, and were not found to fit."""
        return [
            (image, self.name(tag), round(float(confidence), 3))
            for image, tag, confidence in self._doubts()
            if (pair := (image, self.state.key(tag))) in self.now.library.in_files
            and pair not in self.state.kept
            and image in self.photos.shown
        ]

    def suggestions(self, images: list[int]) -> dict[int, list[tuple[str, float]]]:
        """The likeliest tags of some photos, among those neither answered nor in the files."""
        found: dict[int, list[tuple[str, float]]] = {image: [] for image in images}
        is_wanted = np.isin(np.arange(self.photos.ids.max() + 2), images)  # By id.
        for name in (*self.known.vocabulary, *self.now.unlearnt.values()) if images else ():
            ids, confidences, _ = self.session.ranking(self.now, key := collect.tag_key(name))
            ids = ids[: np.count_nonzero(confidences >= _FLOOR) * (key not in self.state.ignored)]
            for place in np.flatnonzero(is_wanted.take(ids, mode="clip")):
                if _is_open(self.now.library, image := int(ids[place]), key):
                    found[image].append((name, round(float(confidences[place]), 3)))
        return {x: sorted(y, key=lambda each: -each[1])[:_SUGGESTIONS] for x, y in found.items()}

    def home(self) -> Json:
        """What there is to do, besides what every reply says."""
        state, library = self.state, self.now.library
        accepted = {key for (_, key), answer in state.answers.copy().items() if answer.kind != "no"}
        decided = {*state.new_tags, *state.merges, *state.ignored, *library.spellings, *accepted}
        lost, behind, stale = library.out_of_step()
        proposed = [
            {"name": self.name(key), "ids": self._open(key)[0][:_EXAMPLES].tolist()}
            for key in map(collect.tag_key, self.now.stored.outcome.proposed)
            if key in self.known.columns and key not in decided
        ]
        return {
            "proposed": proposed,
            "albums": self.albums()[:3],
            "proposals": len(self._proposals()),
            "rejected": len(changes.rejected(self.now.library)),
            "astray": [len(lost | behind), len(stale)],
        }

    def albums(self) -> list[Json]:
        """What can be gone through photo by photo, and how far along each is."""
        return [
            {"key": key, "kind": kind, "title": title, "count": len(ids)}
            | {"finished": len(self.state.finished.intersection(ids))}
            | {"ids": ids[:: -(len(ids) // -4)]}
            for key, (kind, title, ids) in self.photos.albums.items()
        ]

    def album(self) -> Json | None:
        """One of those."""
        album = self.photos.albums.get(self.asked.get("album", ""))
        return album._asdict() if album else None

    def tag(self) -> Json | None:
        """One tag's questions, and its open images by confidence."""
        key = self.state.key(self.asked.get("tag", ""))
        if key not in self.known.columns and key not in self.now.unlearnt:
            return None
        learns = self.now.learns and key in self.known.columns
        (ids, confidences), asked = self._open(key), self.session.ranking(self.now, key).questions
        # Where the model has too few questions: the least sure images, and then any.
        unsure = ids[np.argsort(abs(confidences - 0.5) * learns, kind="stable")]
        others = np.random.default_rng(0).permutation(self.photos.ids)[: 4 * _QUESTIONS * learns]
        every = np.concatenate([ids[:0] if asked is None else asked, unsure, others])
        questions, _ = _open(self.now, key, Ranking(every, every))
        return {
            "learns": learns,
            "questions": list(dict.fromkeys(questions.tolist()))[:_QUESTIONS],
            "ranked": list(
                zip(ids.tolist(), confidences.astype(float).round(3).tolist(), strict=True)
            ),
        }

    def search(self) -> Json:
        """The photos that have a tag, those that match by name, and those that only look alike."""
        library, photos, index = self.now.library, self.photos, self.photos.index
        words, like, note = self.asked.get("words", "").strip(), self.asked.get("like", ""), ""
        having = search.tagged(library, words) if words else []
        has_all = set.intersection(*having) if having else set()
        tagged = [x for x in photos.shown if x in has_all]
        named = search.named(library, words) if words or not like else []
        scores = np.zeros(0)
        try:
            if not index.features:
                note = "This method uses no features, so only tags and names can be found."
            elif like.isdecimal() and int(like) in photos.shown:
                scores = index.like(index.points[photos.rows([int(like)])])
            elif words:
                rows = [photos.rows(each) for each in having]
                scores = index.match(words, [each[each >= 0].tolist() for each in rows])
        except InputError as error:
            note = str(error)
        listed, best = {*tagged, *named}, photos.ids[np.argsort(-scores, kind="stable")].tolist()
        return {
            "tagged": tagged,
            "named": [x for x in named if x in photos.shown and x not in has_all],
            "alike": [x for x in best if x in photos.shown and x not in listed][:_RESULTS],
            "near": search.near_tags(self.known.vocabulary, words) if words else [],
            "note": note,
        }

    def vocabulary(self) -> Json:
        """The merges that are proposed, and those that were declined."""
        distinct = sorted(sorted(pair) for pair in self.state.distinct if len(pair) == 2)
        spellings = self.now.library.spellings
        return {
            "proposals": self._proposals()[:_PROPOSALS],
            "distinct": [[spellings.get(key) or self.name(key) for key in x] for x in distinct],
            "unwritten": len(changes.unwritten_merges(self.now.library)),
        }

    def doubtful(self) -> Json:
        """How many tags were rejected, and are still in the files."""
        return {"rejected": len(changes.rejected(self.now.library))}

    def _doubts(self) -> list[Suggestion]:
        learnt = self.session.ranker.doubts if self.now.learns else None
        return self.now.stored.doubts if learnt is None else learnt

    def _open(self, key: str) -> tuple[np.ndarray, np.ndarray]:
        return _open(self.now, key, self.session.ranking(self.now, key))

    def _proposals(self) -> list[Json]:
        known, index = self.known, self.photos.index
        columns = [column for column, rows in enumerate(known.in_files) if len(rows)]
        if not columns:
            return []
        names, rows = [known.vocabulary[x] for x in columns], [known.in_files[x] for x in columns]
        pairs = np.concatenate(rows), np.repeat(np.arange(len(rows)), [*map(len, rows)])
        tags = types.tags_from_pairs(*pairs, (len(self.photos.ids), len(rows)))
        points = index.points if index.features else None
        return [
            {"reason": reason, "tags": [names[x] for x in pair]}
            | {"ids": [self.photos.ids[rows[x][:3]].tolist() for x in pair]}
            for *pair, reason in synonyms.propose(names, tags, points, wordnet.find())
            if frozenset(collect.tag_key(names[x]) for x in pair) not in self.state.distinct
            and known.ignored.isdisjoint(columns[x] for x in pair)
        ]


def _counts(
    now: Snapshot, name: str, ranking: Ranking, kinds: Mapping[str, int], files: int
) -> Json:
    state, key = now.library.state, collect.tag_key(name)
    is_named = key in state.new_tags or key in now.parts or kinds["yes"] > 0
    least = _LIKELY if now.learns else 0  # Fixed suggestions have passed a threshold already.
    return {kind: kinds[kind] for kind in ("yes", "no", "bulk")} | {
        "name": name,
        "files": files,
        "likely": int(np.count_nonzero(_open(now, key, ranking)[1] >= least)),
        "ignored": key in state.ignored,
        "started": is_named and not files,
    }


def _open(now: Snapshot, key: str, ranking: Ranking) -> tuple[np.ndarray, np.ndarray]:
    """The ids and the confidences of the part of a tag's ranking that may be suggested."""
    rows = now.photos.rows(ranking.ids)
    if (column := now.known.columns.get(key)) is None:
        is_open = np.array([_is_open(now.library, x, key) for x in ranking.ids.tolist()], bool)
        is_open &= ~now.known.finished[rows]
    else:
        is_open = now.known.is_open(column)[rows]
    return ranking.ids[is_open & (rows >= 0)], ranking.confidences[is_open & (rows >= 0)]


def _is_open(library: Library, image: int, key: str) -> bool:
    return not any(
        (image, key) in x for x in (library.state.answers, library.in_files, library.absent)
    )
