"""Finding published weights, and reading them with errors that name the file."""

import copy
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors

from tagjax.errors import InputError
from tagjax.io import files

_FILE = "model.safetensors"


class Affine(NamedTuple):
    """A linear layer or a norm as PyTorch stores it: weight [out, in] or [out], bias [out]."""

    weight: np.ndarray
    bias: np.ndarray

    def scaled(self, factor: np.ndarray | float) -> "Affine":
        """The linear layer with its outputs multiplied by `factor`."""
        return Affine(self.weight * np.reshape(np.float32(factor), (-1, 1)), self.bias * factor)


class Release(NamedTuple):
    """A model on the Hugging Face hub, at a pinned revision."""

    repository: str
    revision: str

    def identify(self, folder: Path | None) -> str:
        """A name that changes when the weights do. It needs no download."""
        if folder is None:
            return f"{self.repository}@{self.revision}"
        return files.file_digest(self.find(folder))

    def find(self, folder: Path | None, name: str = _FILE) -> Path:
        """The file in `folder`, or with no folder, in the hub's cache after a download."""
        address = f"https://huggingface.co/{self.repository}/resolve/{self.revision}/{name}"
        if folder is not None:
            if not (folder / name).is_file():
                raise InputError(f"There is no {name} in {folder}; fetch it from {address}.")
            return folder / name
        import huggingface_hub.constants

        cached = huggingface_hub.try_to_load_from_cache(
            self.repository, name, revision=self.revision
        )
        if isinstance(cached, str):
            return Path(cached)
        try:
            return Path(
                huggingface_hub.hf_hub_download(self.repository, name, revision=self.revision)
            )
        except Exception as error:  # The hub's client raises its HTTP library's errors as well.
            cause = f"Could not download {self.repository} ({type(error).__name__}). Fetch"
            if (hub := huggingface_hub.constants).HF_HUB_OFFLINE:
                cause = f"{name} of {self.repository} is not in {hub.HF_HUB_CACHE}, and "
                cause += "HF_HUB_OFFLINE forbids a download. Unset that, or fetch"
            raise InputError(
                f"{cause} {address} into a folder, and give that folder as `weights`."
            ) from error


class Bundled(NamedTuple):
    """Weights that come with the package, behind the same two methods as a Release."""

    path: Path

    def identify(self, folder: Path | None) -> str:
        """The file's SHA-256."""
        return files.file_digest(self.find(folder))

    def find(self, folder: Path | None, name: str = _FILE) -> Path:
        """The bundled file. Giving a folder is an error."""
        if folder is not None:
            raise InputError("This backbone needs no download, and takes no folder of weights.")
        return self.path


def shards(path: Path) -> list[str]:
    """The names of the files that a checkpoint's index lists, or of the one file that it is."""
    if path.suffix != ".json":
        return [path.name]
    try:
        return sorted({Path(x).name for x in json.loads(path.read_bytes())["weight_map"].values()})
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error}); delete it and fetch it again.") from error


class Weights:
    """The arrays of a safetensors file, or of an index's shards, each checked as it is taken."""

    def __init__(self, path: Path):
        self._path, self._prefix = path, ""
        try:
            opened = [safetensors.safe_open(path.with_name(x), "numpy") for x in shards(path)]
        except (safetensors.SafetensorError, OSError) as error:
            raise InputError(
                f"{path} is damaged ({error}); delete it and fetch it again."
            ) from error
        self._files = {name: file for file in opened for name in file.keys()}  # noqa: SIM118

    def under(self, prefix: str) -> "Weights":
        """The arrays whose names start with `prefix`, by the rest of their names."""
        part = copy.copy(self)
        part._prefix += prefix
        return part

    def beside(self, name: str) -> "Weights":
        """The arrays under the shortest prefix that `name` has, as a classifier's backbone has."""
        found = sorted((x for x in self._files if f".{x}".endswith(f".{name}")), key=len)
        return self.under(found[0].removesuffix(name)) if found else self

    def array(self, name: str, *shape: int) -> np.ndarray:
        """The array `name` as float32, which must be finite and have this `shape`."""
        name = self._prefix + name
        if not (file := self._files.get(name)) or tuple(file.get_slice(name).get_shape()) != shape:
            raise InputError(f"{self._path} is another model's: it has no {name} of shape {shape}.")
        found = file.get_tensor(name)
        if not np.isfinite(found).all():
            raise InputError(f"{self._path} is damaged: {name} is not finite.")
        return found.astype(np.float32, copy=False)

    def affine(self, name: str, *shape: int) -> Affine:
        """The layer `name`, whose weight has this `shape`."""
        return Affine(self.array(f"{name}.weight", *shape), self.array(f"{name}.bias", shape[0]))
