"""Features for the scripts that measure blend, from files where they have been computed before."""

from pathlib import Path

import numpy as np
from absl import flags

import tagjax
from tagjax import backbones
from tagjax.io import arrays

FOLDER = flags.DEFINE_string("features_dir", "", "A folder of files SOURCE_BACKBONE.npy.")


def path(source: str, backbone: str) -> str:
    """The file of a benchmark's features, or "" if there is none."""
    file = Path(FOLDER.value, f"{source}_{backbone}.npy")
    return str(file) if FOLDER.value and file.exists() else ""


def read(collection: tagjax.Collection, source: str, backbone: str) -> np.ndarray:
    """The features [m, dim] of a benchmark's images, computed if they have no file."""
    if file := path(source, backbone):
        return arrays.read_features(Path(file), len(collection))
    return tagjax.embed(collection, backbone, dtype="float32")


def words(collection: tagjax.Collection, backbone: str) -> np.ndarray | None:
    """The vocabulary's embeddings [n, dim], if the backbone has a text side."""
    has_text = backbones.find(backbone).text is not None
    return tagjax.embed_words(collection.vocabulary, backbone) if has_text else None
