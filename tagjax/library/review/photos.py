"""The photos that the page shows, and the albums that they fall into."""

import collections
import dataclasses
import functools
import hashlib
import os
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np

from tagjax import types
from tagjax.library.catalogue.library import Library
from tagjax.library.catalogue.records import Image
from tagjax.library.learning import search
from tagjax.library.learning.features import Embedded
from tagjax.methods.calibration.context import groups


class Album(NamedTuple):
    """Some photos to go through."""

    kind: str  # "import", "all", "trip" or "folder".
    title: str
    ids: list[int]  # In the order in which they were taken.


@dataclasses.dataclass(frozen=True, eq=False)
class Photos:
    """A library's m embedded images. The page shows those that are still there, and in scope."""

    library: Library  # For its files. Its answers may be out of date.
    embedded: Embedded
    index: search.Index

    @functools.cached_property
    def ids(self) -> np.ndarray:
        """Each row's id, [m]."""
        return np.array([image.id for image in self.embedded.images], int)

    @functools.cached_property
    def _rows(self) -> np.ndarray:
        rows = np.full(self.ids.max(initial=0) + 2, -1)
        rows[self.ids] = np.arange(len(self.ids))
        return rows

    def rows(self, ids: Iterable[int]) -> np.ndarray:
        """The row of each id, or -1."""
        wanted = ids if isinstance(ids, np.ndarray) else np.fromiter(ids, int)
        return self._rows.take(wanted, mode="clip")

    @functools.cached_property
    def shown(self) -> dict[int, Image]:
        """By their ids, as they are now."""
        here = self.library.in_scope
        return {x.id: here[x.id] for x in self.embedded.images if x.id in here}

    @functools.cached_property
    def listing(self) -> list[tuple[int, str, int, str]]:
        """Each one's id, name and group of copies, and a mark that changes with its pixels."""
        copies = self.embedded.groups[self.rows(self.shown)].tolist()
        pairs = zip(self.shown.values(), copies, strict=True)
        return [(x.id, self._name(x), group, x.digest[:6]) for x, group in pairs]

    @functools.cached_property
    def edition(self) -> str:
        """What tells one `listing` from another."""
        return hashlib.sha256(ascii(self.listing).encode()).hexdigest()[:16]

    @functools.cached_property
    def albums(self) -> dict[str, Album]:
        """By a key that lasts: the latest import, all photos, the trips and the folders."""
        images = sorted(self.shown.values(), key=lambda x: (x.camera.get("time", "~"), x.name))
        context = types.no_context(len(images))
        context["time"] = [image.camera.get("time", "NaT") for image in images]
        numbers = groups.assign("trip", groups.link("trip", context), context).tolist()
        trips, folders = (collections.defaultdict[object, list[Image]](list) for _ in range(2))
        for image, trip in zip(images, numbers, strict=True):
            folders[self._name(image).rpartition("/")[0]].append(image)
            trips[trip].append(image)
        trips.pop(groups.MISSING, None)

        first = self.library.catalogue.facts().arrival[0]
        found = [
            ("import", "", "The latest import", [x for x in images if 0 < first <= x.id]),
            ("all", "", "All photos", images),
        ]
        for some in reversed(trips.values()):
            days = dict.fromkeys(x.camera["time"][:10] for x in (some[0], some[-1]))
            homes = collections.Counter(PurePosixPath(self._name(x)).parent.name for x in some)
            title = ", ".join(filter(None, (homes.most_common(1)[0][0], " to ".join(days))))
            found.append(("trip", next(iter(days)), title, some))
        for name in sorted(map(str, folders)) if len(folders) > 1 else ():
            found.append(("folder", name, name or "The top folder", folders[name]))
        return {
            f"{kind}:{key}": Album(kind, title, [image.id for image in some])
            for kind, key, title, some in found
            if some
        }

    @functools.cached_property
    def factors(self) -> dict[str, np.ndarray]:
        """For each fact of the context, such as the trip or the camera, each row's group, [m]."""
        if (context := self.embedded.context) is None:
            return {}
        return {x: groups.assign(x, groups.link(x, context), context) for x in groups.FACTORS}

    def _name(self, image: Image) -> str:
        return as_text(image.name.removeprefix(self.library.scope))


def as_text(name: str) -> str:
    """A file's name in Unicode, which it need not be."""
    return os.fsencode(name).decode(errors="replace")
