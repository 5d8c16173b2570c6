"""--places: the country, region and town of each image's position, as a tag."""

import collections
from collections.abc import Collection, Iterator

import numpy as np

from tagjax import types
from tagjax.io import collect, gazetteer, vocabularies
from tagjax.library.catalogue.library import Library
from tagjax.library.catalogue.records import Suggestion

_HEADING = "Places"
CONFIDENCE = 0.99


def is_one(key: str) -> bool:
    """Whether a tag's key is under the places' heading."""
    return key.startswith(f"{_HEADING.casefold()}|")


def suggest(library: Library, ids: Collection[int]) -> Iterator[Suggestion]:
    """The place of each of some images, unless the owner gave it a tag of that name."""
    images = [x for x in library.images if x.id in ids and "latitude" in x.camera]
    if not images:
        return
    positions = np.array([(x.camera["latitude"], x.camera["longitude"]) for x in images])
    spots, spot_of = np.unique(positions.round(3), axis=0, return_inverse=True)
    paths, has = gazetteer.locate(types.on_globe(*spots.T)), collections.defaultdict(set)
    for id_, key in library.given:
        has[id_].add(vocabularies.stem(key))
    for image, spot in zip(images, spot_of.ravel(), strict=True):
        if (path := paths[spot]) and vocabularies.stem(path[-1]) not in has[image.id]:
            key = collect.tag_key(tag := "|".join([_HEADING, *path]))
            if key not in library.excluded:
                yield Suggestion(image.id, tag, CONFIDENCE)
