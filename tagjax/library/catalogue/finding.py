"""Which catalogue is a source's, also once it has moved, or if it is part of a larger library."""

import contextlib
import hashlib
import itertools
import os
import re
import warnings
from pathlib import Path
from typing import NamedTuple

import platformdirs

from tagjax.errors import InputError
from tagjax.io import files
from tagjax.io.photos import folders
from tagjax.library.catalogue import database, scan
from tagjax.library.catalogue.records import Facts, History, Image
from tagjax.library.catalogue.store import Catalogue


class Known(NamedTuple):
    """A catalogue of this user's."""

    path: Path
    facts: Facts

    @property
    def source(self) -> Path | str:
        """Where its library was last seen."""
        return as_source(self.facts.source)

    def images(self) -> list[Image]:
        """Those that were there then."""
        with contextlib.closing(Catalogue(self.path)) as catalogue:
            return [image for image in catalogue.images() if image.is_present]

    def history(self) -> History:
        """All that it can hand on."""
        with contextlib.closing(Catalogue(self.path)) as catalogue:
            return catalogue.history()


class Found(NamedTuple):
    """Where the catalogue of a source is, or is to be."""

    path: Path
    source: Path | str  # The whole library.
    scope: str  # What the names start with in the part of it that was asked for.
    others: list[Known]  # The catalogues that a new one may inherit from.


def data_folder() -> Path:
    """$TAGJAX_CATALOGUE_DIR, or else a folder in the platform's data folder for tagjax."""
    chosen = os.environ.get("TAGJAX_CATALOGUE_DIR")
    default = platformdirs.user_data_path("tagjax", appauthor=False) / "catalogues"
    return (Path(chosen).expanduser() if chosen else default).absolute()


def as_source(text: str) -> Path | str:
    """A stored source: a path, or a benchmark's name."""
    return Path(text) if Path(text).is_absolute() else text


def find(source: Path | str, chosen: Path | None = None) -> Found:
    """The catalogue of a located source. `chosen` is the flag --catalogue."""
    chosen = chosen and chosen.resolve()
    known = [x for x in _known(source, chosen) if x.path != chosen]
    candidates = known
    if chosen:
        candidates = [x] if chosen.exists() and (x := peek(chosen)).facts.source else []
    around = [
        (x, scope)
        for x in candidates
        if (scope := scope_of(source, x.source)) == "" or (scope and x.facts.is_started)
    ]
    if around:  # The outermost has taken in those inside it.
        library, scope = max(around, key=lambda each: len(each[1]))
        return Found(library.path, library.source, scope, [x for x in known if x != library])
    if moved := next((x for x in candidates if _has_moved(x, source)), None):
        return Found(moved.path, source, "", [x for x in known if x != moved])
    if chosen and candidates:
        raise InputError(
            f"{chosen} is the catalogue of {candidates[0].source}; choose another file."
        )
    return Found(chosen or _free_path(source), source, "", known)


def remember(path: Path, source: Path | str) -> None:
    """Leaves a link to a catalogue that is kept elsewhere, so that it needs no flag next time."""
    data_folder().mkdir(0o700, parents=True, exist_ok=True)
    link = data_folder() / f"{_stem(source)}.link"
    if path.parent != data_folder() and not (link.exists() and _target(link) == path):
        with files.writing(link) as file:
            file.write(os.fsencode(path))


def peek(path: Path) -> Known:
    """A catalogue's facts. Those of a damaged one are its backup's, so that it is still found."""
    errors = []
    for each in (path, *database.backups(path)):
        try:
            with contextlib.closing(Catalogue(each, check=False)) as catalogue:
                return Known(path, catalogue.facts() if catalogue.version() else Facts())
        except InputError as error:
            errors.append(error)
    if path.exists() and not path.stat().st_size:  # It was being created.
        return Known(path, Facts())
    raise errors[0]


def scope_of(source: Path | str, library: Path | str) -> str | None:
    """How the names of a folder start among those of a library, or None if it is no part of it."""
    if source == library:
        return ""
    is_inside = isinstance(source, Path) and source.is_dir() and source.is_relative_to(library)
    parts = Path(source).relative_to(library).parts if is_inside else ()
    return "/".join([*parts, ""]) if parts and all(map(folders.is_entered, parts)) else None


def holds(folder: Path | str, images: list[Image]) -> bool:
    """Whether `folder` is mostly these images, and has at least half as many."""
    with contextlib.suppress(InputError):
        names = [name for name, _ in folders.walk(Path(folder), [])]
        return 2 * len(names) >= len(images) and scan.resembles(Path(folder), names, images)
    return False


def _has_moved(known: Known, source: Path | str) -> bool:
    """Whether `source` is the library of `known` in a new place, and not a copy of it."""
    was = known.source
    if not (isinstance(was, Path) and isinstance(source, Path)):
        return False
    if known.facts.is_folder != source.is_dir():
        return False
    if was.exists() and was.samefile(source):
        return True
    try:
        images = known.images()
    except InputError:  # A new catalogue warns of it.
        return False
    names = [image.name for image in images]
    came_along = known.facts.home != str(known.path)
    if source.is_dir():
        is_left = not came_along and scan.resembles(was, names, images)
        return not is_left and holds(source, images)
    is_same = was.name == source.name and scan.resembles(source.parent, names, images)
    return came_along or (is_same and not was.exists())


def _known(source: Path | str, chosen: Path | None) -> list[Known]:
    """Every catalogue in the data folder or linked from it, the last used first."""
    folder, found = data_folder(), []
    paths = {folder / f"{x.name.partition('.')[0]}.sqlite" for x in folder.glob("[!.]*.sqlite*")}
    stems = {path: path.stem for path in paths if path.exists() or _has_backup(path)}
    links = {_target(link): link.stem for link in folder.glob("*.link")}
    for path, stem in (stems | links).items():
        try:
            found.append(peek(path))
        except InputError as error:
            if stem == _stem(source) and not chosen:
                if path in links and not path.exists():
                    raise InputError(
                        f"The catalogue {path} is missing; bring it back, or give --catalogue."
                    ) from error
                raise
            if path in stems:
                warnings.warn(str(error), stacklevel=1)
    found = [x for x in found if x.facts.source]
    return sorted(found, key=lambda x: (x.path not in links, -last_use(x.path)))


def _free_path(source: Path | str) -> Path:
    """A library that has moved keeps its catalogue's name, which another may then be due."""
    numbered = (f"{_stem(source)}-{number}" for number in itertools.count(2))
    paths = (data_folder() / f"{x}.sqlite" for x in itertools.chain([_stem(source)], numbered))
    return next(x for x in paths if not ((x.exists() or _has_backup(x)) and peek(x).facts.source))


def _stem(source: Path | str) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "-", Path(source).name)[:30].strip("-") or "library"
    return f"{name}-{hashlib.sha256(os.fsencode(source)).hexdigest()[:8]}"


def _target(link: Path) -> Path:
    return Path(os.fsdecode(link.read_bytes()))


def _has_backup(path: Path) -> bool:
    return database.backups(path)[0].exists()


def last_use(path: Path) -> float:
    """When a catalogue last changed."""
    return path.stat().st_mtime if path.exists() else 0
