"""What an unfinished experiment has computed, so that it can resume."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from tagjax.errors import InputError
from tagjax.io import files

FORMAT_VERSION = 1


class Batch(NamedTuple):
    """The suggestions for q images, as `types.flatten` gives them, and their measured scores."""

    sizes: np.ndarray
    tags: np.ndarray
    scores: np.ndarray
    matrix: np.ndarray = np.zeros(0, np.float32)  # [q, c], flattened.
    warnings: np.ndarray = np.zeros(0, np.uint8)  # Those of computing it, as lines of JSON.


class FinishedBatches(NamedTuple):
    """One row's suggestions on one seed, in a file for each batch of images."""

    folder: Path  # Named by a digest of all that the tags depend on.

    def get(self, part: slice) -> Batch | None:
        """The stored batch of the images `part`, or None."""
        try:
            arrays = safetensors.numpy.load_file(self._path(part))
        except (OSError, safetensors.SafetensorError):  # It is computed again.
            return None
        return Batch(**arrays)

    def put(self, part: slice, batch: Batch) -> None:
        """Stores the batch of the images `part`."""
        with files.writing(self._path(part)) as file:
            file.write(safetensors.numpy.save(batch._asdict()))

    def _path(self, part: slice) -> Path:
        return self.folder / f"{part.start}-{part.stop}.v{FORMAT_VERSION}.safetensors"


class FinishedTrials(NamedTuple):
    """The measures of the settings that one row's search has tried, in their order."""

    path: Path  # Named by a digest of all that they depend on.

    def get(self) -> list[float]:
        """The stored measures; none if the file is missing or damaged."""
        try:
            text = self.path.read_bytes()
            return files.parse_record(text, self.path, "search", FORMAT_VERSION)["values"]
        except (OSError, InputError):  # They are computed again.
            return []

    def put(self, values: list[float]) -> None:
        """Stores the measures."""
        record = {"format": "tagjax search", "format_version": FORMAT_VERSION, "values": values}
        files.write_text(self.path, json.dumps(record))
