"""A folder of pictures, with their tags in text files beside them."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from tagjax.errors import InputError
from tagjax.io import collect, images
from tagjax.types import Collection


def read_folder(folder: Path) -> Collection:
    """Pictures at any depth, by sorted path. `x.jpg` has the tags of `x.txt` and `x.jpg.txt`."""
    tagged = dict(_pictures(folder))
    if not tagged:
        raise InputError(f"{folder} holds no pictures ({', '.join(sorted(images.SUFFIXES))}).")
    return collect.collect(dict(sorted(tagged.items())), collect.loader(folder))


def photo_key(image: str) -> str:
    """Equal for `x.jpg` and `x.nef`, which are one photo."""
    stem, dot, suffix = image.rpartition(".")
    return stem if dot + suffix.lower() in images.RAW_SUFFIXES | {".jpg", ".jpeg"} else image


def _pictures(folder: Path) -> Iterator[tuple[str, list[str]]]:
    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot list {error.filename}: {error.strerror}.") from error

    seen = set()
    for parent, subfolders, names in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(parent)
        if here.resolve() in seen:  # A link that leads back.
            subfolders.clear()
            continue
        seen.add(here.resolve())
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        paths = [here / name for name in names if not name.startswith(".")]
        texts = {path.stem: path for path in paths if path.suffix.lower() == ".txt"}
        for path in paths:
            if path.suffix.lower() in images.SUFFIXES:
                sidecars = [texts[stem] for stem in (path.stem, path.name) if stem in texts]
                text = "\n".join(map(collect.read_text, sidecars))
                yield path.relative_to(folder).as_posix(), re.split(r"[,\r\n]", text)
