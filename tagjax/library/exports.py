"""The folder DIR of `--out`: the tables for a person to read, and the way back to the catalogue."""

import contextlib
import hashlib
import json
import os
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import msgspec

from tagjax.errors import InputError
from tagjax.io import collect, files, sources
from tagjax.io.tables import spreadsheets
from tagjax.library.catalogue import finding, migration
from tagjax.library.catalogue.library import Library
from tagjax.library.catalogue.records import Image, Suggestion
from tagjax.library.catalogue.store import Catalogue

FORMAT_VERSION = 3
MARKER, SUGGESTIONS, DOUBTFUL = "source.json", "suggestions.csv", "doubtful.csv"
# No column of the second is called `tag`, so that `apply` refuses it in place of a review.
_HEADERS = {
    SUGGESTIONS: ("image", "tag", "confidence"),
    DOUBTFUL: ("image", "doubtful_tag", "confidence"),
}


class Marker(msgspec.Struct):
    """source.json, which says whose exports a folder holds."""

    path: Path  # The folder. It is not stored.
    source: str
    format_version: int = FORMAT_VERSION
    folder: str = ""  # Where it was written. Version 1 does not say.
    catalogue: str = ""
    scope: str = ""
    made_from: str = ""  # It changes whenever the tables would.
    digests: dict[str, list[str]] = {}  # For each table, the SHA-256 of what tagjax wrote there.

    @property
    def is_earlier(self) -> bool:
        """Whether the folder is from before the catalogue, and is yet to be imported."""
        return self.format_version < FORMAT_VERSION

    def save(self) -> None:
        """Writes source.json."""
        fields = {"format": "tagjax source"} | msgspec.structs.asdict(self)
        del fields["path"]
        text, path = json.dumps(fields) + "\n", self.path / MARKER
        if not (path.exists() and collect.read_file(path) == text.encode()):
            files.write_text(path, text)

    def is_edited(self, name: str) -> bool:
        """Whether one of the tables is there, and is not as tagjax wrote it."""
        path = self.path / name
        return path.exists() and files.file_digest(path) not in self.digests.get(name, ())


def marker_in(folder: Path | str) -> Marker | None:
    """The marker of a DIR, or None if `folder` is anything else."""
    if not (isinstance(folder, Path) and collect.is_file(path := folder / MARKER)):
        return None
    data = collect.read_file(path)
    if b"tagjax source" not in data and not (folder / SUGGESTIONS).exists():
        return None  # A folder of images may have a file of that name.
    record = migration.header(data, path, "source", FORMAT_VERSION)
    return migration.convert(record | {"path": folder}, Marker, path)


def earlier_markers_within(source: Path | str) -> list[Marker]:
    """The DIRs of earlier releases that lie directly in a source, and are its own."""
    found = []
    for path in source.glob(f"*/{MARKER}") if isinstance(source, Path) else ():
        with contextlib.suppress(InputError):
            if (x := marker_in(path.parent)) and x.is_earlier and source_of(x) == source:
                found.append(x)
    return found


def source_of(marker: Marker) -> Path | str:
    """The source of a DIR. If they were moved or copied together, the one that came along."""
    source = finding.as_source(marker.source)
    if not isinstance(source, Path):
        return source
    for path in _places_alongside(marker, source):
        is_around = source.is_relative_to(path) and source.exists()  # DIR left the source.
        if path != source and not is_around and _has_images_of(marker, path):
            return sources.locate(path)
    if marker.catalogue and Path(marker.catalogue).exists():  # It knows of any move.
        source = Path(finding.peek(Path(marker.catalogue)).source, marker.scope)
    if not source.exists():
        raise InputError(
            f"{source} is missing; if it has moved, run `tagjax suggest` on it with "
            f"--out={marker.path}."
        )
    return sources.locate(source)


def catalogue_of(marker: Marker, source: Path | str) -> Path | None:
    """The catalogue that a DIR names, if that is still there and is of `source`."""
    if not (path := Path(marker.catalogue)).is_file():
        if marker.catalogue:
            warnings.warn(f"Cannot find {path}, which held this DIR's answers.", stacklevel=1)
        return None
    is_elsewhere = path.parent != finding.data_folder()
    is_its = finding.scope_of(source, finding.peek(path).source) is not None
    return path if is_elsewhere and is_its else None


def check_folder(folder: Path, source: Path | str) -> Marker | None:
    """Refuses an --out in which anything would be lost. Returns any marker of `source` there."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, not a folder.")
    marker = marker_in(folder)
    for path in (folder / name for name in (MARKER, *_HEADERS)):
        if isinstance(source, Path) and path.resolve() == source.resolve():
            raise InputError(f"{path} is the source, and would be replaced; choose another --out.")
        if path.exists() and not marker:
            raise InputError(
                f"{path} is not tagjax's, and would be replaced; choose another --out."
            )
    if not marker:
        return None
    try:
        is_its = source_of(marker) == source
    except InputError:
        is_its = isinstance(source, Path) and _has_images_of(marker, source)
    is_used = marker.is_earlier and migration.Folder(folder).is_used
    if not is_its and (is_used or any(folder.glob("completed.*"))):
        raise InputError(f"{folder} holds the work on {marker.source}; choose another --out.")
    return marker if is_its else None


def adopt(marker: Marker, catalogue: Catalogue, source: Path | str, scope: str) -> None:
    """Points a DIR at its catalogue, once that has imported it or either has moved."""
    folder = str(marker.path.resolve())
    if marker.folder not in ("", folder) and not Path(marker.folder).exists():
        catalogue.move_tables(marker.folder, folder)
    digests, page = marker.digests, marker.path / "review.html"
    if marker.is_earlier and page.exists():  # That was written last, so a later table is edited.
        paths, last = (x for name in _HEADERS if (x := marker.path / name).exists()), page.stat()
        digests = {
            x.name: [files.file_digest(x)] for x in paths if x.stat().st_mtime <= last.st_mtime
        }
    place = str(source), FORMAT_VERSION, folder, str(catalogue.path), scope
    Marker(marker.path, *place, marker.made_from, digests).save()


def write(folder: Path, library: Library, tables: dict[str, list[Suggestion]]) -> dict[str, Path]:
    """Writes the tables, and returns their paths. One that a person has edited is left as it is."""
    source, catalogue = str(library.given_source), library.catalogue
    earlier = marker_in(folder) or Marker(folder, source)
    marker = Marker(folder, source, FORMAT_VERSION, str(folder.resolve()), str(catalogue.path))
    marker.scope, marker.digests, paths = library.scope, dict(earlier.digests), {}
    latest, now = {name: image for name, image, _ in catalogue.listed()}, time.time()
    if new := [x for x in library.in_scope.values() if latest.get(x.name) != x.id]:
        catalogue.add_listed((x.name, x.id, now if x.name in latest else 0) for x in new)
    catalogue.note(exports=marker.folder)
    outcome = catalogue.facts().outcome
    made_from = outcome.inputs and f"{outcome.inputs} {outcome.limits} {library.revision} {source}"
    for name, rows in tables.items():
        free = name
        while earlier.is_edited(free):
            free = free.replace(".csv", ".new.csv")
        if free != name:
            warnings.warn(f"{folder / name} has been edited, and was left as it is.", stacklevel=1)
        paths[name] = folder / free
        if not (made_from == earlier.made_from != "" and free == name and paths[name].exists()):
            digest = hashlib.sha256(data := _encode(_HEADERS[name], rows, library)).hexdigest()
            marker.digests[free] = [*marker.digests.get(free, ()), digest]  # In case of a kill.
            marker.save()
            with files.writing(paths[name]) as file:
                file.write(data)
            marker.digests[free] = [digest]
    marker.made_from = made_from
    marker.save()
    return paths


def _encode(header: tuple[str, ...], rows: list[Suggestion], library: Library) -> bytes:
    images = {
        x: library.in_scope[x].name.removeprefix(library.scope) for x in {x.image for x in rows}
    }
    cells = {x: spreadsheets.as_text(x) for x in {*images.values(), *(row.tag for row in rows)}}
    order = {image: place for place, image in enumerate(library.in_scope)}
    if header == _HEADERS[SUGGESTIONS]:
        rows = sorted(rows, key=lambda row: order[row.image])
    lines = ((cells[images[image]], cells[tag], f"{value:.4f}") for image, tag, value in rows)
    return spreadsheets.encode([header, *lines])


def _places_alongside(marker: Marker, source: Path) -> Iterator[Path]:
    """Where `source` would be if it had come along when the DIR moved."""
    folder = marker.path.resolve()
    if marker.folder:
        with contextlib.suppress(ValueError):  # They were on different drives.
            yield Path(os.path.normpath(folder / os.path.relpath(source, marker.folder)))
        return
    # Version 1 does not say where the folder was. Its original shows if it was inside the source.
    root = source if source.is_dir() or not source.suffix else source.parent
    for parent in (folder, *folder.parents):
        if not source.exists() or (root / folder.relative_to(parent) / MARKER).exists():
            yield parent / source.relative_to(root)


def _has_images_of(marker: Marker, path: Path) -> bool:
    """Whether `path` can be the source of a DIR: a table, or a folder with the same images."""
    if not path.is_dir():
        return path.is_file() and path.name == Path(marker.source).name
    earlier = migration.Folder(marker.path)
    images = [Image(0, x[1], x[2]) for x in earlier.entries() if not x[6]] * marker.is_earlier
    if marker.catalogue and Path(marker.catalogue).exists():
        known = finding.peek(Path(marker.catalogue)).images()
        images = [image for image in known if image.name.startswith(marker.scope)]
    if images:
        return finding.holds(path, images)
    return any(collect.is_file(path / name) for name, _, _ in earlier.table())
