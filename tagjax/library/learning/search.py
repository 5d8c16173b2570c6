"""The images that best match a tag, some words or some examples.

No model is fitted. Images are compared by the cosine between their centred features.
"""

import collections
import dataclasses
import difflib
import functools
import os
import re
import unicodedata
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from tagjax import backbones, types
from tagjax.api import embedding
from tagjax.api.words import embed_words
from tagjax.errors import InputError
from tagjax.io import collect
from tagjax.library import tag_lists
from tagjax.library.catalogue.library import Library
from tagjax.library.catalogue.state import ACCEPTED
from tagjax.library.learning import features
from tagjax.library.writing import plan


@dataclasses.dataclass(frozen=True, eq=False)
class Index:
    """The features of m images, and the backbone that gave them, if that is known."""

    features: types.Blocks
    backbone: str | None
    weights: Path | None

    @functools.cached_property
    def points(self) -> np.ndarray:
        """Centred features of unit length, [m, d]."""
        return self.project(self.features)

    @functools.cached_property
    def _means(self) -> dict[str, np.ndarray]:
        return {name: _normalized(block).mean(axis=0) for name, block in self.features.items()}

    def project(self, features: types.Blocks) -> np.ndarray:
        """Other images' features, in the space of `points`."""
        blocks = [_normalized(features[name]) - mean for name, mean in self._means.items()]
        return _normalized(np.hstack(blocks))

    def like(self, examples: np.ndarray) -> np.ndarray:
        """Each image's cosine [m] to the mean of the points `examples` [q, d]."""
        return self.points @ _normalized(examples.mean(axis=0, keepdims=True))[0]

    def match(self, words: str, tagged: Sequence[Sequence[int]]) -> np.ndarray:
        """Each image's score [m] for some tags or, if there are none, for any words.

        `tagged` has the rows of each tag that `words` name. For a tag the score is 1 on its images,
        and elsewhere the cosine to their mean. For several it is the mean of theirs.
        """
        if tagged and all(map(len, tagged)):
            scores = np.array([self.like(self.points[rows]) for rows in tagged])
            for score, rows in zip(scores, tagged, strict=True):
                score[rows] = 1
            return scores.mean(axis=0)
        spec = backbones.get(self.backbone, self.weights)
        if not (self.backbone and spec and spec.text):
            raise InputError(
                f"No image has the tag {words!r}, and searching by other words needs "
                "--backbone=siglip2_base."
            )
        return self.cosines(embed_words([words], self.backbone, weights=self.weights))

    def cosines(self, text: np.ndarray) -> np.ndarray:
        """Each image's cosine [m] to an embedded text [1, d]."""
        (block,) = self.features.values()
        return np.asarray(block @ _normalized(text)[0]) / self._lengths

    @functools.cached_property
    def _lengths(self) -> np.ndarray:
        (block,) = self.features.values()
        return np.linalg.norm(block, axis=1).clip(1e-12)


def tagged(library: Library, words: str) -> list[set[int]]:
    """The ids of the images with each tag that `words` name, or nothing unless they are all tags.

    An image has a tag if it was accepted, or is in its files and was not rejected. A name also
    means what it was merged into, and any hierarchical tag that it is a level of.
    """
    state, holders = library.state, collections.defaultdict[str, set[int]](set)
    kinds = dict.fromkeys(library.in_files, "yes") | {
        x: y.kind for x, y in [*state.answers.items()]
    }
    for (image, key), kind in kinds.items():
        if kind in ACCEPTED:
            holders[key].add(image)
    holders |= {key: holders[state.key(key)] for key in state.merges}

    def having(name: str) -> set[int]:
        level = f"|{collect.tag_key(name)}|"
        return set().union(*(images for key, images in holders.items() if level in f"|{key}|"))

    for names in ([words], tag_lists.split([words]), words.split()):
        if (found := [having(name) for name in names]) and all(found):
            return found
    return []


def named(library: Library, words: str) -> list[int]:
    """The ids of the images in scope whose paths have each of `words`, whatever their accents."""
    wanted, start = _plain(words).split(), len(library.scope)
    paths = ((image.id, _plain(image.name[start:])) for image in library.in_scope.values())
    return [image for image, path in paths if all(word in path for word in wanted)]


def near_tags(vocabulary: Iterable[str], words: str) -> list[str]:
    """The tags whose last level is spelt almost as `words` are, such as `dog` for `dogs`."""
    leaves = {_plain(tag_lists.leaf(tag)): tag for tag in vocabulary}
    close = (leaves[leaf] for leaf in difflib.get_close_matches(_plain(words), leaves, 3, 0.75))
    return [tag for tag in close if collect.tag_key(tag_lists.leaf(tag)) != collect.tag_key(words)]


def best(library: Library, words: str, like: Sequence[str]) -> list[tuple[str, float]]:
    """The images in scope with their scores for `words`, or for some examples, the best first."""
    settings = library.settings
    embedded = features.gather(library, settings, looks=True, has_context=False)
    index = Index(embedded.features, settings.network, settings.weights_folder)
    rows = {image.name: row for row, image in enumerate(embedded.images)}
    if like:
        found = {name: rows.get(_find(library, name) or "") for name in like}
        points = [
            _embed(index, x) if row is None else index.points[row] for x, row in found.items()
        ]
        scores = index.like(np.array(points))
        scores[[row for row in found.values() if row is not None]] = -np.inf
    else:
        ids = [image.id for image in embedded.images]
        having = [np.flatnonzero(np.isin(ids, [*x])).tolist() for x in tagged(library, words)]
        if not having and (near := near_tags(library.collection.vocabulary, words)):
            warnings.warn(f"{words!r} is not a tag; did you mean {near[0]!r}?", stacklevel=1)
        scores = index.match(words, having)
    ranked = ((embedded.images[x], float(scores[x])) for x in np.argsort(-scores, kind="stable"))
    return [
        (image.name.removeprefix(library.scope), score)
        for image, score in ranked
        if image.id in library.in_scope and np.isfinite(score)
    ]


def _find(library: Library, name: str) -> str | None:
    """An image of the library, given by its name in the source or by its path."""
    names = [library.scope + name]
    if library.root and (path := Path(os.path.realpath(name))).is_relative_to(library.root):
        names.append(path.relative_to(library.root).as_posix())
    return next(filter(None, map(plan.image_matcher(library.collection.images), names)), None)


def _embed(index: Index, name: str) -> np.ndarray:
    """The point of an image file from outside the collection."""
    if not collect.is_file(path := Path(os.path.expanduser(name))):  # noqa: PTH111
        raise InputError(f"{name} is neither an image of the collection nor a file.")
    if index.backbone is None:
        raise InputError(f"{name} is not in the collection, so name the features' --backbone.")
    single = collect.collect({path.name: []}, collect.loader(path.parent))
    embedded = embedding.embed(single, index.backbone, weights=index.weights)
    return index.project(types.as_blocks(embedded))[0]


def _plain(text: str) -> str:
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold()))


def _normalized(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
