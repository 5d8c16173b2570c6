"""Embedding images with a backbone, through the feature cache."""

import collections
import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tagjax import backbones
from tagjax.api.image_reader import ImageReader
from tagjax.errors import InputError, check_choice
from tagjax.io import held_images
from tagjax.io.datasets import guillaumin
from tagjax.io.photos import images
from tagjax.io.storage import cache_limit, feature_cache
from tagjax.numerics import batching, products, sharding
from tagjax.types import Collection, from_backbone

_Decoded = tuple[str, np.ndarray]  # Its name, and its pixels.


def embed(
    collection: Collection | Iterable[Any],
    backbone: str = "dinov2_small",
    *,
    weights: str | os.PathLike[str] | None = None,
    dtype: str = "auto",
    reader: ImageReader | None = None,
) -> Any:
    """The features of each image: float32 [m, d], or a dict of such arrays, one per descriptor.

    Only images that are not in the cache are decoded, and the weights are loaded only if there
    are any. If some images cannot be read, the rest are cached before the error names them.

    Args:
        collection: What `read` returned, or some images: paths, PIL images, files' bytes, or
            arrays [height, width, 3] of integers up to 255 or of floats up to 1.
        backbone: A name from docs/backbones.md, or "hf:OWNER/NAME".
        weights: A folder that holds its `model.safetensors`, in place of a download.
        dtype: What the network's products round their operands to: "float32" or "bfloat16", each
            with a cache of its own. "auto" is bfloat16 for a transformer where the hardware has it,
            and takes any features that are cached in float32.
        reader: Internal. If given, an image that cannot be read is no error: its row is zero, and
            it is listed in `reader.problems`.
    """
    if not isinstance(collection, Collection):
        collection = held_images.as_collection(collection)
    check_choice("dtype", dtype, ("auto", *products.DTYPES))
    if not weights and backbone in collection.bundled_features:
        return from_backbone(collection.bundled_features[backbone].copy(), backbone, collection)
    is_whole = backbone.startswith(backbones.HUB)
    name, _, descriptors = (backbone, "", "") if is_whole else backbone.partition(":")
    names = descriptors.split(",") if descriptors else []
    if name == "guillaumin":
        if collection.benchmark is None:
            raise InputError(
                "Guillaumin's descriptors exist for corel5k, espgame and iaprtc12 only."
            )
        return guillaumin.read_blocks(collection.benchmark, collection.images, names)
    columns = backbones.find(name, weights).columns(names)
    cache_limit.limit()  # So that a mistake in it is reported before any slow step.
    used = reader or ImageReader(collection.load)
    features = _run_network(collection, used, name, as_folder(weights), dtype)
    if reader is None:
        cache_limit.trim_databases()
        used.raise_problems(len(collection))
    features = from_backbone(features, name, collection)
    return {block: features[:, part] for block, part in columns.items()} or features


def as_folder(weights: str | os.PathLike[str] | None) -> Path | None:
    """The `weights` argument as a path, or None if it is empty."""
    return Path(weights).expanduser() if weights else None


def _run_network(
    collection: Collection, reader: ImageReader, backbone: str, folder: Path | None, dtype: str
) -> np.ndarray:
    spec = backbones.find(backbone, folder)
    recipe = repr(
        (spec.release.identify(folder), spec.preprocessing.recipe, images.DECODER_VERSION)
    )
    dtypes = spec.dtypes(dtype)
    collection.fetch()
    features = np.zeros((len(collection), spec.width), np.float32)
    rows = {name: row for row, name in enumerate(collection.images)}
    keys, firsts = reader.cache_keys, dict[bytes, str]()  # Copies of an image are decoded once.
    with contextlib.ExitStack() as stack:
        # Existing caches of float32 were keyed without a dtype.
        recipes = (recipe + each.removeprefix("float32") for each in dtypes)
        caches = [stack.enter_context(feature_cache.open_cache(backbone, x)) for x in recipes]

        def is_missing(name: str) -> bool:
            if firsts.setdefault(keys[name], name) != name:
                return False
            for cache in caches:
                if (cached := cache.get(keys[name])) is not None:
                    features[rows[name]] = cached
                    return False
            return True

        side, resize = spec.preprocessing.longest_side, spec.preprocessing.resize
        decoded = reader.decode_missing(collection.images, is_missing, side, resize, backbone)
        if first := next(decoded, None):
            decoded = itertools.chain([first], decoded)
            for names, computed in _compute(spec, folder, dtypes[-1], decoded):
                caches[-1].put([keys[name] for name in names], computed)
                features[[rows[name] for name in names]] = computed
    for row, name in enumerate(collection.images):
        if name not in reader.problems and rows[original := firsts[keys[name]]] != row:
            features[row] = features[rows[original]]
            reader.share_problem(original, name)
    return features


def _compute(
    backbone: backbones.Backbone, folder: Path | None, dtype: str, decoded: Iterable[_Decoded]
) -> Iterator[tuple[list[str], np.ndarray]]:
    network = backbone.load(folder, dtype)
    size = backbone.batch_size

    def compute(batch: list[_Decoded]) -> tuple[list[str], np.ndarray]:
        pixels = batching.pad(np.stack([pixels for _, pixels in batch]), size)
        return [name for name, _ in batch], np.asarray(network(pixels))[: len(batch)]

    return sharding.device_map(compute, _batches(decoded, size))


def _batches(decoded: Iterable[_Decoded], size: int) -> Iterator[list[_Decoded]]:
    """Batches of images of one shape."""
    waiting: dict[tuple[int, ...], list[_Decoded]] = collections.defaultdict(list)
    for image in decoded:
        shape = image[1].shape
        waiting[shape].append(image)
        if len(waiting[shape]) == size:
            yield waiting.pop(shape)
    yield from waiting.values()
