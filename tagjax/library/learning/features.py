"""A library's features and context, through the caches."""

import functools
import warnings
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tagjax import backbones, methods, types
from tagjax.api import embedding, meanings, runtime
from tagjax.api.words import embed_words
from tagjax.errors import InputError
from tagjax.io import arrays, vocabularies
from tagjax.io.photos import context
from tagjax.io.storage import cache_limit
from tagjax.library import cache
from tagjax.library.catalogue.library import Library
from tagjax.library.catalogue.records import METHOD, Image, Settings
from tagjax.library.learning import copies
from tagjax.library.learning.reader import Portion, announce


class Embedded(NamedTuple):
    """The m images of a library that can be learnt from, which are the rows of every array."""

    images: list[Image]
    features: types.Blocks  # Each [m, d]. Empty if none are needed.
    context: types.Context | None
    settings: Settings  # Those that the features were computed with.
    waiting: int = 0  # The images that are left out because they are still to be embedded.

    @property
    def groups(self) -> np.ndarray:
        """A number [m] that copies, a RAW file and its JPEG, and a burst's frames share."""
        return copies.group(self.images, self.features)

    def checksums(self) -> list[int]:
        """For each image, a number that changes with its features or its context."""
        rows = [None] * len(self.images) if self.context is None else self.context.tolist()
        sums = [zlib.crc32(ascii(row).encode()) for row in rows]
        for block in map(np.ascontiguousarray, self.features.values()):
            sums = [zlib.crc32(row, each) for row, each in zip(block, sums, strict=True)]
        return sums

    def within(self, library: Library) -> "Embedded":
        """The images in the library's scope."""
        is_in = [image.id in library.in_scope for image in self.images]
        return self if all(is_in) else self.take(np.flatnonzero(is_in))

    def take(self, rows: np.ndarray) -> "Embedded":
        """Some of the images."""
        return self._replace(
            images=[self.images[row] for row in rows],
            features=types.take(self.features, rows),
            context=None if self.context is None else self.context[rows],
        )


def gather(
    library: Library,
    settings: Settings,
    looks: bool,
    has_context: bool = True,
    more: int | None = None,
) -> Embedded:
    """Each image's features and context, but without `looks` nothing that needs its pixels.

    An image that cannot be embedded is left out, with a warning. Of those that are not in the
    cache, so are all but `more`.
    """
    runtime.keep_compiled_programs()  # Every command that computes anything starts here.
    found, backbone = Embedded(library.images, {}, None, settings), settings.network
    if settings.features:
        found = found._replace(features=types.as_blocks(_read(library, settings)))
    with cache.open_cache() as tables:
        reader, folder = Portion(library, tables, more), settings.weights_folder
        if looks and backbone and not settings.features:
            reader.announce = functools.partial(announce, backbone, folder)
            vectors = embedding.embed(library.collection, backbone, weights=folder, reader=reader)
            reader.announce = None
            found = _readable(found._replace(features=types.as_blocks(vectors)), reader)
        if looks and has_context and library.root:
            names, cameras = [x.name for x in found.images], (x.camera for x in found.images)
            facts = reader.pixel_facts(names)
            found = found._replace(context=context.read(library.root, names, facts, cameras))
    cache_limit.trim_databases()
    return found


def uses_looks(method: str) -> bool:
    """Whether a method takes features."""
    return methods.find(method or METHOD).takes_features


def uses_words(method: str, settings: Settings) -> bool:
    """Whether the backbone has a text side, and the method uses it."""
    spec = backbones.get(settings.network, settings.weights)
    return methods.find(method or METHOD).takes_words and spec is not None and spec.text is not None


def words(names: Sequence[str], method: str, settings: Settings) -> np.ndarray | None:
    """The embeddings [n, d] of some tags' names, if `uses_words`."""
    if not (settings.network and uses_words(method, settings)):
        return None
    known: dict[str, np.ndarray] = {}
    if not settings.weights and (shipped := meanings.starter_words(settings.network)) is not None:
        known = {x.name: vector for x, vector in zip(vocabularies.starter(), shipped, strict=True)}
    width = backbones.find(settings.network, settings.weights).width
    known |= {name: np.zeros(width) for name in filter(meanings.is_person, names)}
    others = [name for name in names if name not in known]
    if others:
        embedded = embed_words(others, settings.network, weights=settings.weights_folder)
        known.update(zip(others, embedded, strict=True))
    vectors = np.array([known[name] for name in names], np.float32).reshape(-1, width)
    return types.from_backbone(vectors, settings.network)


def _read(library: Library, settings: Settings) -> np.ndarray:
    try:
        features = arrays.read_features(Path(settings.features), len(library.images))
    except InputError as error:
        raise InputError(
            f"{str(error).rstrip('.')}; give --features a file with a row for each image of "
            f"{library.source}, or nothing to embed them."
        ) from error
    backbone, columns = settings.backbone, features.shape[1]
    if backbone and (width := backbones.find(backbone, settings.weights).width) != columns:
        raise InputError(f"{settings.features} has {columns} columns, not {backbone}'s {width}.")
    return features


def _readable(found: Embedded, reader: Portion) -> Embedded:
    problems = [reader.problems[x.name] for x in found.images if x.name in reader.problems]
    if len(problems) == len(found.images):
        raise InputError(
            f"None of the {len(problems):,} images can be read ({str(problems[0]).rstrip('.')}); "
            "give --features, or use tags alone with --method=lsr_tag."
        )
    for problem in problems:
        warnings.warn(f"Skipped: {problem}", stacklevel=1)
    readable = [row for row, x in enumerate(found.images) if x.name not in reader.problems]
    rows = [
        x for x in readable if reader.cache_keys.get(found.images[x].name) not in reader.waiting
    ]
    found = found._replace(waiting=len(readable) - len(rows))
    return found.take(np.array(rows, int)) if len(rows) < len(found.images) else found
