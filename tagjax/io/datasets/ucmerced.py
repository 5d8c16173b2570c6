"""UC Merced: aerial images (Yang and Newsam 2010), with the 17 tags of Chaudhuri et al. 2018.

The folder holds images/ and truth.jsonl, whose tags are complete.
"""

import json
from pathlib import Path

import numpy as np

from tagjax.io import files
from tagjax.io.datasets import published
from tagjax.io.tables import reading
from tagjax.types import Collection

NAME = "ucmerced"
IMAGES = "http://weegee.vision.ucmerced.edu/datasets/UCMerced_LandUse.zip"
LABELS = (
    "https://raw.githubusercontent.com/rsim-tu-berlin/bigearth.eu/"
    "a6617baba506644837865109ea3b80a3ab40fb31/assets/docs/multilabels.zip"
)
_TRUTH = "truth.jsonl"


def read() -> Collection:
    """The images with all their tags."""
    return reading.read_table(truth_table())


def truth_table() -> Path:
    """The tag table, after building its folder from the published zips if it is not there yet."""
    folder = published.find(NAME)
    if not folder.exists():
        with published.building(folder, LABELS, IMAGES) as (built, labels, images):
            rows = _read_labels(labels)
            _unpack(images, files.make_folder(built / "images"), list(rows))
            # The published order is by class, and a split by position must not be.
            order = np.random.default_rng(0).permutation(sorted(rows))
            lines = (json.dumps({"image": f"images/{x}.tif", "tags": rows[x]}) for x in order)
            files.write_text(built / _TRUTH, "".join(f"{line}\n" for line in lines))
    return folder / _TRUTH


def _read_labels(path: Path) -> dict[str, list[str]]:
    """Each image's tags, by its name without a suffix."""
    with published.opening_zip(path) as members:
        lines = members["LandUse_Multilabeled.txt"]().decode().splitlines()
        (_, *tags), *rows = (line.split() for line in lines if line.strip())
        return {
            Path(name).name: [
                tag.replace("-", " ") for tag, x in zip(tags, marks, strict=True) if int(x)
            ]
            for name, *marks in rows
        }


def _unpack(path: Path, folder: Path, names: list[str]) -> None:
    with published.opening_zip(path) as members:
        for name in names:
            (folder / f"{name}.tif").write_bytes(members[f"{name}.tif"]())
