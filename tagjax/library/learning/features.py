"""A library's features and context, through the caches. Whatever is decoded leaves a thumbnail."""

import contextlib
import functools
import io
import os
import sys
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image as Pixels
from tqdm import tqdm

from tagjax import backbones, methods, types
from tagjax.api import embedding, meanings, runtime
from tagjax.api.image_reader import File, ImageReader, T, UndecodableError
from tagjax.api.words import embed_words
from tagjax.backbones.weights import Release
from tagjax.errors import InputError
from tagjax.io import arrays, vocabularies
from tagjax.io.photos import context, decoders, fingerprints, images
from tagjax.io.storage import cache_limit, feature_cache
from tagjax.library import cache
from tagjax.library.catalogue.library import Library
from tagjax.library.catalogue.records import METHOD, Image, Settings
from tagjax.library.learning import copies
from tagjax.numerics import batching, sharding
from tagjax.reports.wording import counted

# For an image: SigLIP 2 on a core without bfloat16, and reading a camera's file for an accelerator.
_CORE_SECONDS, _DECODING_SECONDS = 0.6, 0.3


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


class Reader(ImageReader):
    """Knows the fingerprints that the scan took, remembers failures, and keeps thumbnails."""

    def __init__(self, library: Library, some: Iterable[Image], tables: cache.ImageCache):
        super().__init__(library.collection.load)
        self._cache = tables
        for image in some:
            if image.fingerprint:
                self.record_fingerprint(image.name, cache.split(image.fingerprint))

    def thumbnails(self, names: Sequence[str]) -> Iterator[bytes | None]:
        """The WebP thumbnail of each image that can be read."""

        def cached(name: str) -> bytes | None:
            return self._cache.thumbnail(self.cache_keys.get(name, b""))

        side = cache.THUMBNAIL_SIDE // 2
        for _ in self.decode_missing(names, lambda x: not cached(x), side, bool, "Thumbnails"):
            pass
        return map(cached, names)

    def record_fingerprint(self, name: str, fingerprint: fingerprints.Fingerprint) -> None:
        super().record_fingerprint(name, fingerprint)
        if failure := self._cache.failures.get(self._failure_key(name)):
            self.problems[name] = UndecodableError(os.fsdecode(failure))

    def record_problem(self, name: str, error: InputError) -> None:
        super().record_problem(name, error)
        if isinstance(error, UndecodableError):
            self._cache.failures.put(self._failure_key(name), os.fsencode(str(error)))

    def _failure_key(self, name: str) -> bytes:
        """A file that failed gets another try once there is a newer decoder, or one more."""
        return decoders.exact() + self.digests[name] + os.fsencode(name)

    def decode(
        self, files: Iterable[File], side: int, prepare: Callable[[Pixels.Image], T]
    ) -> Iterator[tuple[str, T]]:
        def with_thumbnail(image: Pixels.Image) -> tuple[T, bytes]:
            return prepare(image), cache.make_thumbnail(image)

        for name, (prepared, thumbnail) in super().decode(files, side, with_thumbnail):
            self._cache.put_thumbnail(self.cache_keys[name], thumbnail)
            yield name, prepared


class _Portion(Reader):
    """Embeds only so many `more` images, or all for None. The keys of the others are `waiting`."""

    def __init__(self, library: Library, tables: cache.ImageCache, more: int | None):
        super().__init__(library, library.images, tables)
        self._more, self.waiting = more, set[bytes]()
        self.announce: Callable[[int], None] | None = None  # While it is the backbone that reads.

    def decode_missing(
        self, names: Sequence[str], is_missing: Callable[[str], bool], *how: Any, **more: Any
    ) -> Iterator[tuple[str, Any]]:
        if not self.announce:
            return super().decode_missing(names, is_missing, *how, **more)
        known = (x for x in names if x in self.cache_keys and x not in self.problems)
        missing = sorted(
            filter(is_missing, known), key=self.cache_keys.__getitem__
        )  # A fair sample.
        now, unread = set(missing[: self._more]), {x for x in names if x not in self.cache_keys}
        self.waiting = {self.cache_keys[name] for name in missing if name not in now}
        if now and (self._more is None or len(missing) == len(set(self.cache_keys.values()))):
            self.announce(len(missing))
        wanted = [name for name in names if name in now or name in unread]
        return super().decode_missing(wanted, lambda x: x in now or is_missing(x), *how, **more)


@contextlib.contextmanager
def open_reader(library: Library, some: Iterable[Image]) -> Iterator[Reader]:
    """A reader of some images over the user's image cache, which stays open for the block."""
    with cache.open_cache() as tables:
        yield Reader(library, some, tables)
    cache_limit.trim_databases()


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
        reader, folder = _Portion(library, tables, more), settings.weights_folder
        if looks and backbone and not settings.features:
            reader.announce = functools.partial(_announce, backbone, folder)
            vectors = embedding.embed(library.collection, backbone, weights=folder, reader=reader)
            reader.announce = None
            found = _readable(found._replace(features=types.as_blocks(vectors)), reader)
        if looks and has_context and library.root:
            found = found._replace(context=_context(library.root, found.images, reader))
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


def _announce(backbone: str, folder: Path | None, count: int) -> None:
    """Says what SigLIP 2 will cost, if that is a download or a wait."""
    spec = backbones.find(backbone, folder)
    full, is_quick, _ = backbone.partition("_quick")
    if full != "siglip2_base" or not isinstance(spec.release, Release):
        return
    import huggingface_hub

    name, revision = spec.release[:2]
    cached = huggingface_hub.try_to_load_from_cache(name, "model.safetensors", revision=revision)
    download = "" if folder or isinstance(cached, str) else ", after a download of 1.5 GB"
    speed = len(spec.dtypes("auto")) * batching.cores()  # bfloat16 about doubles it.
    seconds = sharding.choose(_CORE_SECONDS / (2 if is_quick else 1), _DECODING_SECONDS)
    minutes = round(count * seconds / speed / 60)
    wait = counted(max(minutes, 1), "minute") if minutes < 90 else f"{minutes / 60:.1f} hours"
    others = (
        " --backbone=siglip2_base_quick is twice as fast, and a little less accurate. "
        "dinov2_small is five times as fast and 88 MB, but cannot read tags' names."
    )
    if minutes or download:
        tqdm.write(
            f"Embedding {counted(count, 'image')} with SigLIP 2 will take about {wait}{download}. "
            f"It is done once, and goes on where Ctrl-C stopped it.{'' if is_quick else others}",
            file=sys.stderr,
        )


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


def _readable(found: Embedded, reader: _Portion) -> Embedded:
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


def _context(root: Path, some: Sequence[Image], reader: Reader) -> types.Context:
    """The facts of the pixels are taken from the thumbnails, and cached."""
    names, keys = [image.name for image in some], reader.cache_keys
    recipe = repr((context.FACTS_VERSION, images.DECODER_VERSION))
    with feature_cache.open_cache("pixel_facts", recipe) as table:
        facts = {name: table.get(keys[name]) for name in names if name in keys}
        new = [name for name, each in facts.items() if each is None]
        for name, thumbnail in zip(new, reader.thumbnails(new), strict=True):
            if thumbnail:
                pixels = Pixels.open(io.BytesIO(thumbnail)).convert("RGB")
                facts[name] = computed = np.array(context.pixel_facts(pixels))
                table.put([keys[name]], computed[None])
    known = (() if (each := facts.get(name)) is None else each for name in names)
    return context.read(root, names, known, (image.camera for image in some))
