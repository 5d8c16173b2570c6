"""A collection's pictures -> features, through the cache."""

import collections
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from tagjax import backbones
from tagjax.backbones.backbone import compiled
from tagjax.backbones.weights import Weights
from tagjax.errors import InputError
from tagjax.io import feature_cache, guillaumin, images
from tagjax.numerics import chunks
from tagjax.types import Collection

_WORDS = 16
_Picture = tuple[bytes, np.ndarray]  # Its key in the cache, and its pixels.


def embed(
    collection: Collection,
    backbone: str = "dinov2_small",
    *,
    weights: str | os.PathLike[str] | None = None,
) -> Any:
    """The features of each picture: float32 [images, dim], or a dict of such, one a descriptor.

    Only pictures that are not in the cache are decoded, and the weights are loaded only if there
    are any. If some pictures cannot be read, the rest are cached before the error names them.

    Args:
        collection: What `read` returned.
        backbone: A name from docs/backbones.md.
        weights: A folder that holds its `model.safetensors`, in place of a download.
    """
    if not isinstance(collection, Collection):
        raise InputError(f"embed takes what tagjax.read returns, not {type(collection).__name__}.")
    if not weights and backbone in collection._features:
        return collection._features[backbone].copy()
    name, _, descriptors = backbone.partition(":")
    names = descriptors.split(",") if descriptors else []
    if name == "guillaumin":
        if collection._benchmark is None:
            raise InputError(
                "Guillaumin's descriptors exist for corel5k, espgame and iaprtc12 only."
            )
        return guillaumin.read_blocks(collection._benchmark, collection.images, names)
    chosen = backbones.find(name)
    columns = chosen.columns(names)
    features = _run_network(collection, name, as_folder(weights))
    return {block: features[:, part] for block, part in columns.items()} or features


def embed_words(
    words: Sequence[str],
    backbone: str = "siglip_base",
    *,
    weights: str | os.PathLike[str] | None = None,
) -> np.ndarray:
    """Features [words, dim] of "this is a photo of <word>.", in the space of the pictures'.

    The cosine between a picture's features and a word's says how well the word fits it. A folder
    given as `weights` must hold `tokenizer.json` too.
    """
    chosen, folder = backbones.find(backbone), as_folder(weights)
    if chosen.text is None:
        raise InputError(f"{backbone} has no text side; siglip_base has.")
    if isinstance(words, str):
        raise InputError(f"embed_words takes a list of words, such as [{words!r}].")
    prompts = [chosen.text.prompt.format(word) for word in words]
    tokens = chosen.text.tokenize(chosen.release.find(folder, "tokenizer.json"), prompts)
    network = compiled(chosen.text.network(Weights(chosen.release.find(folder))))
    features = np.zeros((len(tokens), chosen.width), np.float32)
    for part in tqdm(chunks.slices(len(tokens), _WORDS), backbone, delay=2, leave=False):
        features[part] = np.asarray(network(chunks.pad(tokens[part], _WORDS)))[: len(tokens[part])]
    return features


def as_folder(weights: str | os.PathLike[str] | None) -> Path | None:
    return Path(weights).expanduser() if weights else None


def _run_network(collection: Collection, backbone: str, folder: Path | None) -> np.ndarray:
    chosen = backbones.find(backbone)
    recipe = repr(
        (chosen.release.identify(folder), tuple(chosen.preprocessing), images.DECODER_VERSION)
    )
    collection._fetch()
    features = np.zeros((len(collection), chosen.width), np.float32)
    problems: list[str] = []
    with feature_cache.open_cache(backbone, recipe) as cache:
        missing: dict[bytes, list[int]] = collections.defaultdict(list)
        for row, name in enumerate(tqdm(collection.images, "Checking the cache", delay=2)):
            try:
                key = feature_cache.key(collection._load(name))
            except InputError as error:
                problems.append(str(error))
                continue
            if (cached := cache.get(key)) is None:
                missing[key].append(row)
            else:
                features[row] = cached
        if missing:
            names = {key: collection.images[rows[0]] for key, rows in missing.items()}
            with tqdm(desc=backbone, total=len(missing), unit="picture", mininterval=1) as progress:
                pictures = _decode(collection, names, chosen.preprocessing, problems)
                for keys, computed in _compute(chosen, folder, pictures):
                    cache.put(keys, computed)
                    for key, values in zip(keys, computed, strict=True):
                        features[missing[key]] = values
                    progress.update(len(keys))
    if problems:
        shown = " ".join(problem.rstrip(".") + "." for problem in problems[:5])
        raise InputError(f"{len(problems)} of {len(collection)} pictures cannot be read. {shown}")
    return features


def _decode(
    collection: Collection,
    names: dict[bytes, str],
    preprocessing: backbones.Preprocessing,
    problems: list[str],
) -> Iterator[_Picture]:
    def decode(key: bytes) -> _Picture | None:
        try:
            data = collection._load(names[key])
            if feature_cache.key(data) != key:
                raise InputError(f"{names[key]} changed while it was being read.")
            picture = images.decode(data, names[key], preprocessing.longest_side)
        except InputError as error:
            problems.append(str(error))
            return None
        return key, preprocessing.resize(picture)

    return filter(None, chunks.parallel_map(decode, names))


def _compute(
    backbone: backbones.Backbone, folder: Path | None, pictures: Iterable[_Picture]
) -> Iterator[tuple[list[bytes], np.ndarray]]:
    network = backbone.load(folder)
    size = backbone.batch_size

    def compute(batch: list[_Picture]) -> tuple[list[bytes], np.ndarray]:
        pixels = chunks.pad(np.stack([pixels for _, pixels in batch]), size)
        return [key for key, _ in batch], np.asarray(network(pixels))[: len(batch)]

    return chunks.parallel_map(compute, _batches(pictures, size))


def _batches(pictures: Iterable[_Picture], size: int) -> Iterator[list[_Picture]]:
    """Batches of pictures of one shape."""
    waiting: dict[tuple[int, ...], list[_Picture]] = collections.defaultdict(list)
    for picture in pictures:
        shape = picture[1].shape
        waiting[shape].append(picture)
        if len(waiting[shape]) == size:
            yield waiting.pop(shape)
    yield from waiting.values()
