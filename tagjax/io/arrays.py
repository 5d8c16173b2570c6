"""A user's own features, from a .npy file. One of float32 is mapped, not read into memory."""

from pathlib import Path

import numpy as np

from tagjax import types
from tagjax.errors import InputError


def read_features(path: Path, images: int) -> np.ndarray:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as a .npy file of numbers: {error}") from error
    features = types.as_matrix(array, str(path))
    if len(features) != images:
        raise InputError(f"{path} has {len(features)} rows, but there are {images} images.")
    return features
