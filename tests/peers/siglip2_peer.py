"""Both towers of a SigLIP 2 against transformers' PyTorch model."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

import tagjax
from tagjax import backbones, types
from tagjax.backbones.weights import Release
from tagjax.io.photos import images
from tagjax.numerics.projection import normalize_rows

WORDS = ("Sky", "Straße", "東京", "СОБАКА", "very " * 80)
_PROMPTS = ("this is a photo of {}.", "{}", "a photo of the {}.")


@torch.inference_mode()
def compare(
    model: Any, backbone: str, weights: Path | None = None
) -> dict[str, dict[str, list[float]]]:
    """The cosine and relative error of each image's and word's features, against `model`'s."""
    release = backbones.find("siglip2_base" if weights else backbone).release
    assert isinstance(release, Release)
    repository, revision = release
    some = types.subset(tagjax.read("sample"), slice(None, None, 400))
    processor = transformers.SiglipImageProcessorPil.from_pretrained(repository, revision=revision)
    decoded = [
        images.decode(some.load(name), name, processor.size["width"]) for name in some.images
    ]
    pixels = processor(decoded, return_tensors="pt").pixel_values

    tokenizer = transformers.Siglip2Tokenizer.from_pretrained(repository, revision=revision)
    texts = [prompt.format(word) for word in WORDS for prompt in _PROMPTS]
    tokens = tokenizer(
        texts, padding="max_length", max_length=64, truncation=True, return_tensors="pt"
    )
    vectors = torch.nn.functional.normalize(model.text_model(tokens.input_ids).pooler_output)
    return {
        "images": _agreement(
            tagjax.embed(some, backbone, weights=weights, dtype="float32"),
            model.vision_model(pixels).pooler_output.numpy(),
        ),
        "words": _agreement(
            tagjax.embed_words(WORDS, backbone, weights=weights),
            vectors.reshape(len(WORDS), len(_PROMPTS), -1).mean(dim=1).numpy(),
        ),
    }


def _agreement(ours: np.ndarray, theirs: np.ndarray) -> dict[str, list[float]]:
    ours, theirs = ours.astype(float), theirs.astype(float)
    error = np.linalg.norm(ours - theirs, axis=1) / np.linalg.norm(theirs, axis=1)
    cosine = (normalize_rows(ours) * normalize_rows(theirs)).sum(axis=1)
    return {"cosine": cosine.tolist(), "relative_error": error.tolist()}
