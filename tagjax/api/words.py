"""Embedding tags' names with a backbone's text side, through the feature cache."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from tagjax import backbones
from tagjax.api.embedding import as_folder
from tagjax.backbones.weights import Weights
from tagjax.errors import InputError
from tagjax.io.storage import feature_cache
from tagjax.numerics import batching
from tagjax.numerics.projection import normalize_rows
from tagjax.types import from_backbone

_BATCH = 16
_PARENT = 0.5  # Taken off again, lest `Animals|Dog` match every animal.


def embed_words(
    words: Sequence[str],
    backbone: str = "siglip_base",
    *,
    weights: str | os.PathLike[str] | None = None,
) -> np.ndarray:
    """Features [words, dim] of each word in a prompt, in the space of the images' features.

    The cosine between an image's features and a word's says how well the word fits it. `_` is a
    space, and `Animals|Crane` is a crane in the sense of its parent. siglip_base has one prompt,
    "this is a photo of <word>.". siglip2_base has three, and gives the mean of their unit vectors.
    A folder given as `weights` must hold `tokenizer.json` too.
    """
    if isinstance(words, str):
        raise InputError(f"embed_words takes a list of words, such as [{words!r}].")
    senses = list(map(_phrases, words))
    phrases = list(dict.fromkeys(phrase for sense in senses for phrase in sense))
    embedded = _embed(phrases, backbone, as_folder(weights))
    vectors = dict(zip(phrases, embedded, strict=True))
    sums = [sum(weight * vectors[phrase] for phrase, weight in x.items()) for x in senses]
    return from_backbone(np.array(sums, np.float32).reshape(-1, embedded.shape[1]), backbone)


def _phrases(word: str) -> dict[str, float]:
    """The phrases whose weighted sum stands for a word."""
    levels = [x for level in word.replace("_", " ").split("|") if (x := level.strip())]
    *parents, leaf = levels or [word]
    if not parents or parents[-1] == leaf:
        return {leaf: 1}
    return {leaf: 1, f"{leaf} ({parents[-1]})": 1, parents[-1]: -_PARENT}


def _embed(phrases: Sequence[str], backbone: str, folder: Path | None) -> np.ndarray:
    spec = backbones.find(backbone, folder)
    if spec.text is None:
        raise InputError(f"{backbone} has no text side; siglip_base and siglip2_base have.")
    prompts = [prompt.format(phrase) for phrase in phrases for prompt in spec.text.prompts]
    keys = [feature_cache.key(prompt.encode(errors="replace")) for prompt in prompts]
    name = f"{backbone.removesuffix('_quick')}_words"
    with feature_cache.open_cache(name, spec.release.identify(folder)) as cache:
        if new := [row for row, key in enumerate(keys) if cache.get(key) is None]:
            from tagjax.backbones.stages import compiled

            tokenizer = spec.release.find(folder, "tokenizer.json")
            tokens = spec.text.tokenize(tokenizer, [prompts[row] for row in new])
            network = compiled(spec.text.network(Weights(spec.release.find(folder))))
            parts = batching.slices(len(new), _BATCH)
            for part in tqdm(parts, "Tag names", delay=2, leave=False, disable=None):
                computed = np.asarray(network(batching.pad(tokens[part], _BATCH)))
                cache.put([keys[row] for row in new[part]], computed[: len(new[part])])
        vectors = np.array([cache.get(key) for key in keys], np.float32).reshape(-1, spec.width)
    if (count := len(spec.text.prompts)) > 1:
        vectors = normalize_rows(vectors).reshape(-1, count, spec.width).mean(axis=1)
    return vectors
