"""Reading a library's images through the caches. Whatever is decoded leaves a thumbnail."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from PIL import Image as Pixels
from tqdm import tqdm

from tagjax import backbones
from tagjax.api.image_reader import File, ImageReader, T, UndecodableError
from tagjax.backbones.weights import Release
from tagjax.errors import InputError
from tagjax.io.photos import decoders, fingerprints
from tagjax.io.storage import cache_limit
from tagjax.library import cache
from tagjax.library.catalogue.library import Library
from tagjax.library.catalogue.records import Image
from tagjax.numerics import batching, sharding
from tagjax.reports.wording import counted

# For an image: SigLIP 2 on a core without bfloat16, and reading a camera's file for an accelerator.
_CORE_SECONDS, _DECODING_SECONDS = 0.6, 0.3


class Reader(ImageReader):
    """Knows the fingerprints that the scan took, remembers failures, and keeps thumbnails."""

    def __init__(self, library: Library, some: Iterable[Image], tables: cache.ImageCache):
        super().__init__(library.collection.load)
        self._cache, known = tables, {x.name: x.fingerprint for x in some if x.fingerprint}
        self.record_fingerprints({name: cache.split(joined) for name, joined in known.items()})

    def thumbnails(self, names: Sequence[str]) -> Iterator[bytes | None]:
        """The JPEG thumbnail of each image that can be read."""

        def cached(name: str) -> bytes | None:
            return self._cache.thumbnail(self.cache_keys.get(name, b""))

        self._summarize(names, lambda name: not cached(name))
        return map(cached, names)

    def pixel_facts(self, names: Sequence[str]) -> list[bytes]:
        """Each image's `context.pixel_facts`, or nothing if it cannot be read."""
        keys = self.cache_keys
        known = self._cache.pixel_facts(filter(None, map(keys.get, names)))
        new = [name for name in names if keys.get(name) not in known]
        self._summarize(new, lambda _: True)
        known |= self._cache.pixel_facts(filter(None, map(keys.get, new)))
        return [known.get(keys.get(name, b""), b"") for name in names]

    def _summarize(self, names: Sequence[str], is_missing: Callable[[str], bool]) -> None:
        side = cache.THUMBNAIL_SIDE // 2
        for _ in self.decode_missing(names, is_missing, side, bool, "Thumbnails"):
            pass

    def record_fingerprints(self, taken: Mapping[str, fingerprints.Fingerprint]) -> None:
        super().record_fingerprints(taken)
        names = {self._failure_key(name): name for name in taken}
        for key, failure in self._cache.failures.get_all(names).items():
            self.problems[names[key]] = UndecodableError(os.fsdecode(failure))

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
        def with_summary(image: Pixels.Image) -> tuple[T, tuple[bytes, bytes]]:
            return prepare(image), cache.summarize(image)

        for name, (prepared, summary) in super().decode(files, side, with_summary):
            self._cache.put(self.cache_keys[name], *summary)
            yield name, prepared


class Portion(Reader):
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
        # The keys are hashes, so the first few in their order are a fair sample.
        missing = sorted(filter(is_missing, known), key=self.cache_keys.__getitem__)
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


def announce(backbone: str, folder: Path | None, count: int) -> None:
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
