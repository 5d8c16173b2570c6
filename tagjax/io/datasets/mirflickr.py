"""MIRFLICKR (Huiskes and Lew 2008): Flickr photos with their owners' tags, and 24 concepts.

The folder holds images/, user_tags.jsonl and truth.jsonl. The concepts in truth.jsonl are complete,
and stay out of the Collection so that no method can reach them.
"""

import collections
import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from tagjax.io import files
from tagjax.io.datasets import published
from tagjax.io.tables import reading
from tagjax.types import Collection

NAME = "mirflickr"
ADDRESS = "https://press.liacs.nl/mirflickr/mirflickr25k.v3b"
PHOTOS_MD5 = "a23d0a8564ee84cda5622a6c2f947785"  # We know of none for the annotations.
PUBLISHED, KEPT = 25_000, 6_000  # Photos, which are numbered from 1.
MIN_USES = 20  # A tag is kept if so many of the published photos have it.
CONCEPTS = (
    "animals baby bird car clouds dog female flower food indoor lake male night people plant_life "
    "portrait river sea sky structures sunset transport tree water"
)
_ZIPS = "mirflickr25k_annotations_v080.zip", "mirflickr25k.zip"
_TAGS, _TRUTH = "user_tags.jsonl", "truth.jsonl"


def read() -> Collection:
    """The photos with their owners' tags."""
    return reading.read_table(_locate() / _TAGS)


def truth_table() -> Path:
    """The tag table of the concepts that fit each photo."""
    return _locate() / _TRUTH


def _locate() -> Path:
    """The folder, after building it from the published zips if it is not there yet."""
    folder = published.find(NAME)
    if folder.exists():
        return folder
    addresses = (f"{ADDRESS}/{name}" for name in _ZIPS)
    with published.building(folder, *addresses) as (built, annotations, photos):
        concepts = _read_concepts(annotations)
        tags = _unpack_photos(photos, files.make_folder(built / "images"))
        uses = collections.Counter(tag for some in tags.values() for tag in some)
        # As in the copy that the documented figures come from, a photo with no concept has no tag.
        common = {n: [t for t in tags[n] if uses[t] >= MIN_USES and concepts[n]] for n in tags}
        _write_table(built / _TAGS, common)
        _write_table(built / _TRUTH, concepts)
    return folder


def _read_concepts(path: Path) -> dict[int, list[str]]:
    """Each photo's concepts, by its number."""
    concepts: dict[int, list[str]] = collections.defaultdict(list)
    with published.opening_zip(path) as members:
        for concept in CONCEPTS.split():
            for number in members[f"{concept}.txt"]().split():
                concepts[int(number)].append(concept)
    return concepts


def _unpack_photos(path: Path, images: Path) -> dict[int, set[str]]:
    """Writes the kept photos to `images`, and returns every photo's tags by its number."""
    with path.open("rb") as file:
        md5 = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False))
    if md5.hexdigest() != PHOTOS_MD5:
        raise published.not_published(path, "its MD5 differs")
    with published.opening_zip(path) as members:
        for n in range(1, KEPT + 1):
            (images / f"im{n}.jpg").write_bytes(members[f"mirflickr/im{n}.jpg"]())
        return {
            n: set(members[f"mirflickr/meta/tags/tags{n}.txt"]().decode(errors="replace").split())
            for n in range(1, PUBLISHED + 1)
        }


def _write_table(path: Path, tags: Mapping[int, Iterable[str]]) -> None:
    rows = ({"image": f"images/im{n}.jpg", "tags": sorted(tags[n])} for n in range(1, KEPT + 1))
    files.write_text(path, "".join(f"{json.dumps(row)}\n" for row in rows))
