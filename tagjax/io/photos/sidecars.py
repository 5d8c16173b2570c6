"""Which files make one photo, and under which names its sidecars stand."""

import collections
import contextlib
import dataclasses
import functools
import os
import re
import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path

from lxml import etree

from tagjax.errors import InputError
from tagjax.io import collect
from tagjax.io.photos import images, json_sidecars, tiff, xmp

_KINDS = {".xmp": "xmp", ".txt": "txt", ".caption": "txt", ".tags": "txt"}
DUPLICATE = re.compile(r"(.+)_\d{2,}(\.\w+)\.xmp")  # darktable's, for a further version.
_BESIDE_RAW = images.JPEG_SUFFIXES | images.HEIC_SUFFIXES
_SAME_SHOT = (_BESIDE_RAW | images.RAW_SUFFIXES, {".tif", ".tiff"})


@dataclasses.dataclass
class Photo:
    """An image, with the RAW files of the same shot. All names are within `folder`."""

    folder: Path
    images: list[str]  # The first stands for the photo.
    sidecars: list[str] = dataclasses.field(default_factory=list)
    # Whether `x.xmp` is this photo's to write. It is not if `x.jpg` and `x.png` both read it.
    owns_stem: bool = True
    json_files: list[str] = dataclasses.field(default_factory=list)  # They are only read.

    @property
    def stem(self) -> str:
        """The first image's name without its suffix."""
        return _split(self.images[0])[0]

    @property
    def is_raw(self) -> bool:
        """Whether the shot has a RAW file."""
        return _split(self.images[-1])[1] in images.RAW_SUFFIXES

    def named(self, kind: str) -> list[str]:
        """The names of its sidecars of one kind, "xmp" or "txt"."""
        return [name for name in self.sidecars if kind_of(name) == kind]

    def own(self, kind: str) -> list[str]:
        """Those of them that are its alone, and so may be written."""
        return [name for name in self.named(kind) if self.owns_stem or not self.is_short(name)]

    def is_short(self, sidecar: str) -> bool:
        """Whether a sidecar is named like `x.xmp` rather than `x.jpg.xmp`."""
        return _key(_split(sidecar)[0]) == _key(self.stem)

    def described(self, sidecar: str) -> list[str]:
        """The image files that a sidecar of this name is about: one, or for `x.xmp` all of them."""
        stems = _key(_split(sidecar)[0]), _key(DUPLICATE.sub(r"\1\2", sidecar))
        return [name for name in self.images if _key(name) in stems] or self.images[::-1]

    def packets(self, sidecar: str, problems: list[str]) -> list[etree._Element]:
        """The root of one of its XMP sidecars, or none if that is blank or cannot be read."""
        path = self.folder / sidecar
        try:
            return xmp.load(collect.read_file(path, tiff.MAX_BYTES), path, problems)
        except InputError as error:
            problems.append(str(error))
            return []


def kind_of(name: str) -> str | None:
    """The kind of sidecar that a file is by its name, "xmp" or "txt", if any."""
    return _KINDS.get(_split(name)[1])


def listing(folder: Path) -> tuple[list[Photo], list[str], list[str]]:
    """The photos directly in `folder`, its subfolders and its other files, but no hidden one."""
    image_names, subfolders, others, sidecars = [], [], [], collections.defaultdict(list)
    try:
        with os.scandir(folder) as scan:
            entries = sorted(scan, key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}.") from error
    for entry in entries:
        if entry.name.startswith("."):
            continue
        stem, suffix = _split(entry.name)
        # Unlike the entry's own tests, these are simply false of a link to itself.
        if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():  # noqa: PTH112
            subfolders.append(entry.name)
        elif suffix in _KINDS:
            sidecars[_key(stem)].append(entry.name)
        elif suffix in images.SUFFIXES:
            image_names.append(entry.name)
        else:
            others.append(entry.name)
    photos = _pair(folder, image_names)
    names = {_key(name) for name in image_names + others if "." in name}
    for key in sorted(sidecars.keys() - names):
        for name in sidecars[key]:
            if (match := DUPLICATE.fullmatch(name)) and _key(match[1] + match[2]) in names:
                source, version = xmp.peek(folder / name, ":DerivedFrom", "xmlns:darktable")
                sidecars[_key(match[1] + match[2])] += [name] * bool(
                    version and _key(source) != key
                )
    json_files = json_sidecars.match(folder, image_names, others)
    stems = collections.Counter(_key(photo.stem) for photo in photos)
    for photo in photos:
        stem = _key(photo.stem)
        photo.owns_stem = stem not in names and (photo.is_raw or stems[stem] == 1)
        keys = ([] if stem in names else [stem]) + [_key(name) for name in photo.images]
        photo.sidecars = [name for key in keys for name in sidecars.get(key, ())]
        photo.json_files = [name for image in photo.images for name in json_files.get(image, ())]
        for name in filter(photo.is_short, photo.named("xmp")):
            if _describes_another(photo, name, names):
                photo.sidecars.remove(name)
                photo.owns_stem = False
    return photos, subfolders, others


def photo_finder(root: Path) -> Callable[[str], Photo]:
    """From an image's path under `root` to its photo. It lists each folder once."""

    @functools.cache
    def listed(folder: Path) -> dict[str, Photo]:
        with contextlib.suppress(InputError):
            return {name: photo for photo in listing(folder)[0] for name in photo.images}
        return {}

    return lambda name: listed((x := root / name).parent).get(x.name) or Photo(x.parent, [x.name])


def owner_finder(names: Iterable[str]) -> Callable[[str], str | None]:
    """From a sidecar's path to its image among `names`. It opens nothing, as files may be gone."""
    by_name = {_key(name): name for name in names}
    by_stem = {_split(key)[0]: name for key, name in by_name.items()}

    def owner_of(sidecar: str) -> str | None:
        key = _key(_split(sidecar)[0])
        is_raw = _split(key)[1] in images.RAW_SUFFIXES
        return by_name.get(key) or by_stem.get(_split(key)[0] if is_raw else key)

    return owner_of


def _describes_another(photo: Photo, sidecar: str, names: set[str]) -> bool:
    """Whether `x.xmp` says that it is another file's. A RAW file that is gone was the same shot."""
    declared, media = xmp.peek(photo.folder / sidecar, ":SidecarForExtension", "dc:format")
    declared = declared or media.partition("/")[2] * media.startswith(("video/", "audio/"))
    suffix = "." + declared.lstrip(".").lower()
    own = {_split(name)[1] for name in photo.images}
    if not declared or suffix in own:
        return False
    is_same_shot = any(own | {suffix} <= kind for kind in _SAME_SHOT)
    return not is_same_shot or _key(photo.stem + suffix) in names


def _pair(folder: Path, image_names: list[str]) -> list[Photo]:
    """A RAW file joins the JPEG or HEIC of the same name, or else the first such RAW file."""
    photos, shots = [], dict[str, Photo]()

    def rank(name: str) -> tuple[bool, bool]:
        return _split(name)[1] in images.RAW_SUFFIXES, _split(name)[1] in images.HEIC_SUFFIXES

    for name in sorted(image_names, key=rank):
        stem, suffix = _split(name)
        if suffix in images.RAW_SUFFIXES and stem in shots:
            shots[stem].images.append(name)
            continue
        photos.append(Photo(folder, [name]))
        if suffix in _BESIDE_RAW or suffix in images.RAW_SUFFIXES:
            shots.setdefault(stem, photos[-1])
    return photos


@functools.lru_cache(1 << 12)  # A listing asks this of each name a dozen times.
def _split(name: str) -> tuple[str, str]:
    stem, dot, suffix = name.rpartition(".")
    return (stem, dot + suffix.lower()) if dot else (name, "")


@functools.lru_cache(1 << 12)
def _key(name: str) -> str:
    """`x.JPG` may have `x.jpg.xmp`, and a copy from macOS may have decomposed either name."""
    stem, suffix = _split(name)
    return unicodedata.normalize("NFC", stem + suffix if suffix in images.SUFFIXES else name)
