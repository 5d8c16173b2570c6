"""Proposing tags to merge: other spellings, typos, abbreviations and synonyms."""

import collections
import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from tagjax import types
from tagjax.io import collect, wordnet
from tagjax.library import tag_lists

# These were chosen by eye, on the bundled sample and on MIRFLICKR's tags.
_TYPO_RATIO = 4  # The right spelling is at least so many times as frequent.
_TYPO_USES = 3  # A spelling that is used more often is meant.
_LONG = 7  # From so many letters on, few words differ in just one.
_MIN_IMAGES = 5  # With fewer, the mean of a tag's features says little.
_RELATED, _CLOSE, _ALIKE = 0.5, 0.8, 0.93  # Cosines between two tags' mean features.
_MAX_OVERLAP = 0.2  # Synonyms replace each other, whereas `sky` and `clouds` go together.


class Proposal(NamedTuple):
    """Two columns that may be one tag."""

    tag: int
    into: int  # The more frequent one, or what an abbreviation stands for.
    reason: str  # "spelling", "abbreviation", "typo", "wordnet" or "synonym".


def propose(
    vocabulary: Sequence[str],
    tags: types.Tags,
    points: np.ndarray | None,
    words: wordnet.WordNet | None = None,
) -> list[Proposal]:
    """Merges for `tags` [m, n], the surest kinds first. `points` [m, d] are centred features."""
    keys, counts = [collect.tag_key(name) for name in vocabulary], types.frequencies(tags)
    means = np.zeros((len(keys), 1)) if points is None else tags.T @ points
    means /= np.linalg.norm(means, axis=1, keepdims=True).clip(1e-12)

    def look_unrelated(a: int, b: int) -> bool:
        has_evidence = points is not None and min(counts[a], counts[b]) >= _MIN_IMAGES
        return has_evidence and means[a] @ means[b] < _RELATED

    def by_frequency(a: int, b: int) -> tuple[int, int]:
        return (a, b) if counts[a] < counts[b] else (b, a)

    found = [Proposal(*by_frequency(*pair), "spelling") for pair in _spellings(keys)]
    found += [
        Proposal(short, long, "abbreviation")
        for short, long in _abbreviations(keys)
        if means[short] @ means[long] >= _RELATED
        or (len(keys[short]) > 2 and not look_unrelated(short, long))
    ]
    found += [Proposal(*pair, "typo") for pair in _typos(keys, counts, words)]
    found += [
        Proposal(*by_frequency(a, b), "wordnet")
        for a, b, is_usual in (_shared_senses(keys, words["noun"]) if words else ())
        if (not look_unrelated(a, b) if is_usual else means[a] @ means[b] >= _CLOSE)
    ]
    found += [Proposal(*by_frequency(*x), "synonym") for x in _look_alikes(tags, counts, means)]
    unique: dict[frozenset[int], Proposal] = {}
    for proposal in found:
        unique.setdefault(frozenset(proposal[:2]), proposal)
    return list(unique.values())


def _spellings(keys: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Tags that differ only in accents, spaces, hyphens or an English plural."""
    groups = collections.defaultdict(list)
    for column, key in enumerate(keys):
        plain = re.sub(r"[\u0300-\u036f]|(?<!\d)[\s_.'-]", "", unicodedata.normalize("NFKD", key))
        groups[plain].append(column)
    for plain, columns in groups.items():
        yield from itertools.combinations(columns, 2)
        if len(plain) > 2 and plain[-1].isalpha():
            ending = "es" if plain.endswith(("s", "x", "ch", "sh")) else "s"
            for plural in (plain + ending, re.sub("y$", "ies", plain)):
                if plural != plain:
                    yield from itertools.product(columns, groups.get(plural, ()))


def _abbreviations(keys: Sequence[str]) -> Iterator[tuple[int, int]]:
    """A tag, and one whose initials it is, with or without the small words."""
    columns = {key: column for column, key in enumerate(keys)}
    for column, key in enumerate(keys):
        words = re.findall(r"[^\W_]+", key)
        for kept in (words, [word for word in words if word not in ("and", "of", "the")]):
            initials = "".join(word[0] for word in kept)
            if len(kept) > 1 and "|" not in key and initials.isalpha() and initials in columns:
                yield columns[initials], column


def _typos(
    keys: Sequence[str], counts: np.ndarray, words: wordnet.WordNet | None
) -> Iterator[tuple[int, int]]:
    """A rare tag that is no word, and a frequent one that is one edit away. Numbers are no typos.

    Words that differ in their first letter, or short ones that differ in one letter, are usually
    both real, as `fawn` and `dawn` or `duck` and `dusk` are. Only a dictionary tells the second.
    """
    frequent = {i: key for i, key in enumerate(keys) if counts[i] >= _TYPO_RATIO and len(key) > 3}
    for rare, key in enumerate(keys):
        entry = wordnet.entry(tag_lists.leaf(key))
        is_word = any(entry in x.senses or x.bases(entry) for x in (words or {}).values())
        if is_word or counts[rare] > _TYPO_USES or len(entry) < 4 or re.search(r"\d", key):
            continue
        for other, _, column in process.extract(key, frequent, scorer=OSA.distance, score_cutoff=1):
            has_other_letter = len(key) == len(other) and sorted(key) != sorted(other)
            if (
                counts[column] >= _TYPO_RATIO * max(counts[rare], 1)
                and tag_lists.leaf(other)[0] == entry[0]
                and (words or len(entry) >= _LONG or not has_other_letter)
            ):
                yield rare, column


def _shared_senses(keys: Sequence[str], nouns: wordnet.Part) -> Iterator[tuple[int, int, bool]]:
    """Tags that are nouns of one synset, and whether that is the commonest sense of both."""
    synsets = collections.defaultdict(list)
    for column, word in enumerate(map(wordnet.entry, keys)):
        if len(word) > 2:  # Shorter entries are symbols, as `co` for cobalt.
            base = next(iter(nouns.bases(word)), word)
            for rank, synset in enumerate(nouns.senses.get(word) or nouns.senses.get(base, ())):
                synsets[synset].append((column, rank))
    for members in synsets.values():
        for (a, first), (b, second) in itertools.combinations(members, 2):
            yield a, b, first == second == 0


def _look_alikes(
    tags: types.Tags, counts: np.ndarray, means: np.ndarray
) -> Iterator[tuple[int, int]]:
    """Tags that are on images of the same kind, but seldom on the same image."""
    columns = np.flatnonzero(counts >= _MIN_IMAGES)
    together = (tags.T @ tags).tocsr()
    for a, b in columns[np.argwhere(np.triu(means[columns] @ means[columns].T, 1) >= _ALIKE)]:
        if together[a, b] <= _MAX_OVERLAP * min(counts[a], counts[b]):
            yield int(a), int(b)
