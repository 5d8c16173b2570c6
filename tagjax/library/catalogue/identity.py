"""Telling which of the images that were seen before are those that are there now."""

import collections
from collections.abc import Callable, Hashable, Iterable, Sequence

from tagjax.io.photos import folders
from tagjax.library.catalogue.records import Image

_Clue = Callable[[Image], Hashable]
# The surest first. Copies share their pixels, so they go by their files' numbers, by their
# folders' numbers, which outlast a file's being written again, or by their names.
_BY_PIXELS: tuple[_Clue, ...] = (
    lambda x: x.digest and x.stamp and (x.digest, *x.stamp.split()[:3]),
    lambda x: x.digest and x.folder.strip("0") and (x.digest, x.folder, x.name.rpartition("/")[2]),
    lambda x: x.digest and (x.digest, x.name),
    lambda x: x.digest and (x.digest, *x.name.split("/")[-2:]),
    lambda x: x.digest and (x.digest, x.name.rpartition("/")[2]),
    lambda x: x.digest,
)
# An image that was edited in place, and a RAW file that gained or lost its JPEG.
_BY_NAME: tuple[_Clue, ...] = (lambda x: x.name, lambda x: folders.photo_key(x.name))


def match(
    earlier: Iterable[Image],
    now: Sequence[Image],
    is_same_picture: Callable[[Image, Image], bool] = lambda old, new: False,
) -> dict[int, Image]:
    """For each place in `now` whose image was seen before, that one of `earlier`.

    A name alone is no proof, since a new photo may take a deleted one's. Where the pixels differ,
    the time of the shot must agree, or without one `is_same_picture(old, new)` must hold.
    """

    def is_same_shot(old: Image, new: Image) -> bool:
        if not (old.digest and new.digest):  # There is no file, or it cannot be read.
            return old.is_present or old.digest == new.digest
        if "time" in old.camera and "time" in new.camera:
            return all(old.camera.get(x) == new.camera.get(x) for x in ("time", "camera"))
        return is_same_picture(old, new)

    lost, new, found = dict(enumerate(earlier)), dict(enumerate(now)), {}
    for clue in (*_BY_PIXELS, *_BY_NAME):
        if not (lost and new):
            break
        before, after = _groups(lost, clue), _groups(new, clue)
        for key in before.keys() & after.keys():
            olds, news = before[key], after[key]
            if len(olds) > len(news):  # Some were missing already.
                olds = [place for place in olds if lost[place].is_present]
            if len(olds) != len(news) or (len(olds) > 1 and clue is not _BY_PIXELS[-1]):
                continue
            for old, place in zip(olds, news, strict=True):
                if clue in _BY_PIXELS or is_same_shot(lost[old], new[place]):
                    found[place] = lost.pop(old)
                    del new[place]
    return found


def _groups(images: dict[int, Image], clue: _Clue) -> dict[Hashable, list[int]]:
    groups = collections.defaultdict(list)
    for place, image in sorted(images.items(), key=lambda each: each[1].name):
        if key := clue(image):
            groups[key].append(place)
    return groups
