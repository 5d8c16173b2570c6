"""Under which names a photo's sidecars must stand for the photo managers to read them."""

import collections
import os
from collections.abc import Iterable
from pathlib import Path, PurePath

from tagjax.io.photos.sidecars import DUPLICATE, Photo


class Naming:
    """Whether new sidecars are `x.xmp` or `x.jpg.xmp`: by a vote of the most similar photos."""

    def __init__(self, photos: Iterable[Photo], kind: str) -> None:
        self._kind, suffixes = kind, collections.Counter[str]()
        # For each scope, how many photos have a short name, a long one, and any.
        self._votes = collections.defaultdict[object, collections.Counter[str]](collections.Counter)
        for photo in photos:
            styles = {"short" if photo.is_short(x) else "long" for x in photo.named(kind)}
            suffixes.update(name.rpartition(".")[2].lower() for name in photo.named(kind))
            for scope in self._scopes(photo) if styles else ():
                self._votes[scope].update([*styles, "any"])
        self._suffix = max(suffixes, key=suffixes.__getitem__, default=kind)

    def targets(self, photo: Photo) -> list[Path]:
        """Every sidecar that the photo has, as each manager reads its own, and those it lacks.

        `x.nef.xmp` is about that file alone, so `x.jpg` beside it needs `x.jpg.xmp`.
        """
        names = photo.own(self._kind)
        longs = [x for x in names if not photo.is_short(x) and self._kind == "xmp"]
        covered = [photo.described(name)[0] for name in longs if _is_found(photo, name)]
        short, long = (False, bool(longs)) if names else self._vote(photo)
        if self._kind == "xmp" and names and not longs:  # Immich does not find `x.XMP` either.
            long = not os.path.lexists(photo.folder / f"{PurePath(names[0]).stem}.xmp")
        stems = [name for name in photo.images if long and name not in covered]
        stems += [photo.stem] if short else []
        return [photo.folder / name for name in (*names, *(f"{x}.{self._suffix}" for x in stems))]

    def _vote(self, photo: Photo) -> tuple[bool, bool]:
        """Whether a photo with no sidecar gets a short name, and whether it gets long ones."""
        if not photo.owns_stem:
            return False, True
        votes = next(filter(None, map(self._votes.get, self._scopes(photo))), collections.Counter())
        short, long = (2 * votes[style] >= votes["any"] for style in ("short", "long"))
        if self._kind == "txt":
            return short, not short
        # Lightroom reads only x.xmp, and only for a RAW file. darktable reads only x.nef.xmp.
        return short and (photo.is_raw or not long), long

    @staticmethod
    def _scopes(photo: Photo) -> list[object]:
        """The groups of photos that vote, from the narrowest to the whole collection."""
        return [(photo.folder, photo.is_raw), photo.folder, photo.is_raw, None]


def _is_found(photo: Photo, sidecar: str) -> bool:
    """darktable and Immich open `x.jpg.xmp` by that name, so they miss `x.jpg.XMP` on Linux."""
    exact = f"{photo.described(sidecar)[0]}.xmp"
    is_exact = sidecar == exact or bool(DUPLICATE.fullmatch(sidecar))
    return is_exact or os.path.lexists(photo.folder / exact)
