"""The tags that a library is offered beside its own: a file's, or some of the starter's."""

from collections.abc import Collection

import numpy as np
from scipy import special

from tagjax.api import meanings
from tagjax.io import collect, vocabularies
from tagjax.library import tag_lists
from tagjax.library.catalogue.library import Library
from tagjax.library.catalogue.records import STARTER
from tagjax.library.learning import features
from tagjax.library.learning.features import Embedded
from tagjax.methods.calibration import names

_SAMPLE = 8000  # Of the images.
_MOST = 40  # Of the starter's tags.
_AMONG_BEST = 3  # A tag counts on the images where it is among so many best of them all,
_SURE = 0.5  # and has this confidence.
_COVERED = 0.3  # What is left of an image's weight once a tag counts on it.


def listed(library: Library) -> list[str]:
    """The tags of --vocabulary=FILE for which the library has no word."""
    if not (path := library.settings.vocabulary_file):
        return []
    own = {collect.tag_key(name) for name in library.collection.vocabulary}
    flat = {vocabularies.stem(name) for name in own if "|" not in name}
    keywords = vocabularies.read(path)
    return [x.name for x in keywords if collect.tag_key(x.name) not in own and not x.words & flat]


def starts_unasked(library: Library) -> bool:
    """Whether nothing but the starter vocabulary could give the library a suggestion."""
    settings = library.settings
    has_none = library.excluded.issuperset(library.spellings) and not settings.new_tags
    return has_none and not settings.vocabulary and features.uses_words(settings.method, settings)


def propose(library: Library, embedded: Embedded) -> list[str]:
    """The starter's tags that the library needs most, less those for which it has a word."""
    settings, keywords = embedded.settings, vocabularies.starter()
    if settings.vocabulary != STARTER:
        return []
    given = {key for _, key in library.given}
    own = [name for key, name in library.spellings.items() if key in given]
    own += [*tag_lists.split(settings.new_tags), *library.state.merges.values()]
    own += sorted({*library.state.new_tags.values()} - {keyword.name for keyword in keywords})
    words = features.words([x.name for x in keywords], settings.method, settings)
    own_words = features.words(own, settings.method, settings)
    assert words is not None and own_words is not None
    everyday = names.Everyday(np.asarray(words), np.array(vocabularies.are_broad()))
    stems = set(map(vocabularies.stem, own))
    taken = set(everyday.nearest(own_words, meanings.SAME_THING).tolist())
    free = [x for x, keyword in enumerate(keywords) if not keyword.words & stems and x not in taken]
    (block,) = embedded.features.values()
    sample = block[:: -(-len(block) // _SAMPLE)]
    confidences = special.expit(names.logits(names.fit(words, everyday, sample), sample))
    return [keywords[tag].name for tag in _needed(confidences, free)]


def _needed(confidences: np.ndarray, among: Collection[int]) -> list[int]:
    """The few dozen tags `among` those of `confidences` [m, k] that cover the most images."""
    floors = np.partition(confidences, -_AMONG_BEST, axis=1)[:, -_AMONG_BEST, None].clip(_SURE)
    counts, weights = np.where(confidences >= floors, confidences, 0), np.ones(len(confidences))
    left, chosen = sorted(among), list[int]()
    while left and len(chosen) < _MOST and (gains := (weights @ counts)[left]).max() > 0:
        chosen.append(left.pop(gains.argmax()))
        weights[counts[:, chosen[-1]] > 0] *= _COVERED
    return chosen
