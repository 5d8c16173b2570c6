"""The images that best match a tag, some words or some examples.

No model is fitted. Images are compared by the cosine between their centred features.
"""

import dataclasses
import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from tagjax import backbones, types
from tagjax.api import embedding
from tagjax.errors import InputError
from tagjax.io import collect
from tagjax.library import tag_lists
from tagjax.library.catalogue.library import Library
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

    def match(
        self, words: str, vocabulary: Sequence[str], rows_with: Callable[[int], np.ndarray]
    ) -> np.ndarray:
        """Each image's score [m] for a tag, several tags or, with a text side, any words.

        For a tag it is 1 on the images that have it, and elsewhere the cosine to their mean. For
        several it is the mean of theirs. `rows_with` gives the images of a column.
        """

        def positives(name: str) -> np.ndarray:
            key = collect.tag_key(name)
            named = (
                column
                for column, tag in enumerate(map(collect.tag_key, vocabulary))
                if key in (tag, tag_lists.leaf(tag))
            )
            return np.concatenate([np.zeros(0, int), *map(rows_with, named)])

        for names in ([words], tag_lists.split([words]), words.split()):
            if (found := [positives(name) for name in names]) and all(map(len, found)):
                scores = np.array([self.like(self.points[rows]) for rows in found])
                for score, rows in zip(scores, found, strict=True):
                    score[rows] = 1
                return scores.mean(axis=0)
        spec = backbones.get(self.backbone, self.weights)
        if not (self.backbone and spec and spec.text):
            raise InputError(
                f"No image has the tag {words!r}, and searching by other words needs "
                "--backbone=siglip_base."
            )
        text = embedding.embed_words([words], self.backbone, weights=self.weights)
        (block,) = self.features.values()
        return _normalized(block) @ _normalized(text)[0]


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
        collection = library.collection
        by_tag = collection.tags[[name in rows for name in collection.images]].T.tocsr()
        scores = index.match(words, collection.vocabulary, lambda tag: by_tag[[tag]].indices)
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


def _normalized(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
