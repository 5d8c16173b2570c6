"""Reading what the releases before the catalogue kept in a DIR, or beside a model.

The first release wrote source.json, rejected.json and journal/, in version 1, and knew images by
their names. The second added answers.jsonl, settings.json and images.json, and knew an image by an
id: the name that it was first seen under. Nothing here changes those files.
"""

import base64
import contextlib
import functools
import hashlib
import json
import os
import re
import warnings
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from tagjax.errors import InputError
from tagjax.io import collect, files
from tagjax.io.photos import sidecars
from tagjax.io.tables import reading, spreadsheets
from tagjax.library.catalogue import state
from tagjax.library.catalogue.records import (
    Added,
    Change,
    ChangeState,
    History,
    Image,
    Origin,
    Run,
    Settings,
    Step,
    Suggestion,
    new_step,
)

T = TypeVar("T")
# An image's id, name, digest, stamp, name at the last `suggest`, former names, and absence.
_Entry = tuple[str, str, str, str, str, list[str], bool]
_COLUMNS = ["image", "tag", "confidence"]
_ORIGINS: dict[str, Origin] = {"yes": "person", "bulk": "bulk"}


class _Step(msgspec.Struct, forbid_unknown_fields=True):
    id: str
    kind: str
    images: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    refs: tuple[str, ...] = ()
    on_page: bool = False


class _Change(msgspec.Struct, forbid_unknown_fields=True):
    id: str
    kind: str
    name: str
    tags: list[str]
    before: str | None
    after: str
    image_id: str = ""  # Version 1 has none of these three.
    image: str = ""
    digest: str = ""


class _Mark(msgspec.Struct):
    id: str
    state: ChangeState


class Folder:
    """One DIR. Any damage in it is an `InputError` that names the file and the remedy."""

    def __init__(self, path: Path) -> None:
        self.path, self._images = path, dict[str, Image]()
        found = (x for x in (path / "journal").glob("*.jsonl") if x.stem.isdecimal())
        self._journals = sorted(found, key=lambda x: int(x.stem))

    @property
    def key(self) -> str:
        """What named its page's port and storage."""
        return hashlib.sha256(os.fsencode(self.path.resolve())).hexdigest()[:16]

    @functools.cached_property
    def digest(self) -> str:
        """Of all that it holds, so that it is imported once."""
        paths = (*self._journals, *(self.path / x for x in ("answers.jsonl", "rejected.json")))
        parts = (files.file_digest(x) for x in (*paths, self.path / "source.json") if x.exists())
        return hashlib.sha256("".join(parts).encode()).hexdigest()[:16]

    @property
    def is_used(self) -> bool:
        """Whether it holds any answer or journal."""
        answers = (self.path / name for name in ("answers.jsonl", "rejected.json"))
        return bool(self._journals) or any(path.exists() for path in answers)

    def settings(self) -> Settings:
        """The flags of its last `suggest`."""
        record = self._record("settings")
        names = {"features_file": "features", "model_folder": "model"}
        fields = {names.get(name, name): value for name, value in record.items() if value}
        return convert(fields, Settings, self.path / "settings.json")

    def entries(self) -> list[_Entry]:
        """The rows of images.json."""
        path = self.path / "images.json"
        if path.exists() and collect.read_file(path).strip() == b"[]":
            return []
        return convert(self._record("images").get("images", []), list[_Entry], path)

    def table(self) -> Iterator[tuple[str, str, float]]:
        """The rows of suggestions.csv that are whole. Its owner may have edited it, or cut it."""
        path = self.path / "suggestions.csv"
        with contextlib.suppress(InputError):
            sheet = spreadsheets.parse(collect.read_text(path), path, _COLUMNS.__eq__)
            for row in sheet.rows if sheet else ():
                assert sheet
                image, tag = (spreadsheets.from_text(sheet.spelling(row, x).text) for x in (0, 1))
                if collect.tidy(tag) and re.fullmatch(r"[01]\.\d{4}", row[1][2]):
                    yield image, collect.tidy(tag), float(row[1][2])

    def history(self, root: Path | None, scope: str, now: Sequence[Image]) -> History:
        """All that it holds. `now` are the library's images, and `scope` starts its source's."""
        entries = self.entries()
        for id_, name, digest, stamp, _, _, is_missing in entries:
            self._images[id_] = Image(len(self._images), name, digest, stamp, not is_missing)
        steps, listed = list(self._steps()), {x[4]: self._id(x[0]) for x in entries if x[4]}
        is_lost = not (self.path / "images.json").exists() and any(x.digest for x in now)
        if is_lost and self._record("source")["format_version"] > 1:
            if self._images:
                raise InputError(
                    f"{self.path / 'images.json'} is missing, and only it says which photos the "
                    "answers are about; restore it, or if no photo has been renamed or replaced, "
                    "write [] in a file of that name."
                )
        elif not entries:
            listed = {name: self._id(name) for name, _, _ in self.table()}
        own = {x.name.removeprefix(scope): x.tags for x in now if x.name.startswith(scope)}
        runs, changes = self._changes(root and root / scope, own, state.replay(steps))
        rows = [(scope + name, image, 0.0) for name, image in listed.items()]
        table = [Suggestion(listed[x], tag, value) for x, tag, value in self.table() if x in listed]
        return History([*self._images.values()], steps, runs, changes, self.settings(), rows, table)

    def _id(self, name: str, digest: str = "") -> int:
        """An id that has no entry is a name. One that passed to other pixels is two images."""
        image = self._images.setdefault(name, Image(len(self._images), name, digest))
        if digest and image.digest not in ("", digest):
            other = Image(len(self._images), image.name, digest, is_present=False)
            return self._images.setdefault(f"{name}\0{digest}", other).id
        return image.id

    def _steps(self) -> Iterator[Step]:
        """The rejections, and then the answers. A "rejected" step holds if its pair is listed."""
        paths = self.path / "rejected.json", self.path / "answers.jsonl"
        time = max((path.stat().st_mtime for path in paths if path.exists()), default=0)
        pairs = self._record("rejected").get("rejected", [])
        rejected = set(convert(pairs, list[tuple[str, str]], paths[0]))

        def step(name: str, kind: str, some: Collection[tuple[str, str]]) -> Iterator[Step]:
            made = new_step(kind, ((self._id(image), tag) for image, tag in sorted(some)))
            return iter([replace(made, id=name, time=time)] * bool(some))

        yield from step(f"rejected {self.digest}", "no", rejected)
        for place, fields in self._lines(paths[1], "answers", 1):
            x = convert(fields, _Step, place)
            if x.kind == "applied":
                continue
            try:
                tags = state.checked_tags(x.kind.replace("rejected", "no"), x.images, x.tags)
            except ValueError as error:
                raise _damaged(place, error) from error
            keys = list(map(collect.tag_key, tags))
            if x.kind == "rejected":
                its = set(zip(x.images, keys, strict=True))
                yield from step(x.id, "no", its & rejected)
                yield from step(f"{x.id} cleared", "open", its - rejected)
            elif x.kind != "bulk" or x.on_page:  # Otherwise `apply` took every row, unseen.
                images = tuple(map(self._id, x.images))
                yield Step(x.id, x.kind, images, tags, x.refs, time)
            if x.kind == "removed":  # By these ids, the scan knows that it has noted them.
                noted = zip(x.refs, keys, strict=False)
                yield from (Step(f"removed {ref} {key}", x.kind, time=time) for ref, key in noted)

    def _changes(
        self, root: Path | None, own: Mapping[str, Sequence[str]], answers: state.State
    ) -> tuple[list[Run], list[Change]]:
        """The journals. `own` has the name and the tags of each image that is there now."""
        runs, changes = list[Run](), []
        owner_of = sidecars.owner_finder([*own, *(x for x, y in self._images.items() if y.digest)])

        def origin(image: int, tag: str) -> Origin:
            answer = answers.answers.get((image, answers.key(tag)))
            return _ORIGINS.get(answer.kind if answer else "", "unattended")

        for path in self._journals:
            edits, states, is_finished = self._journal(path)
            time = max([path.stat().st_mtime, *(run.time for run in runs)])
            runs += [Run(x.id, time, "finished" if is_finished else "running") for x in edits[:1]]
            for x in edits:
                before, mark = _inflated(x, path), states.get(x.id, "planned")
                if x.kind in ("xmp", "txt"):
                    was = x.image or owner_of(x.name) or owner_of(_moved_to(x, root, own)) or x.name
                    image = self._id(x.image_id or was, x.digest)
                    file, pairs = (x.name, image, was), [(image, tag) for tag in x.tags]
                else:
                    file = str(self.path.resolve() / x.name), None, ""  # type: ignore[assignment]
                    pairs = self._table_pairs(x, before, own)
                added = tuple(Added(*pair, origin(*pair)) for pair in pairs)
                packed = None if before is None else zlib.compress(before)
                changes.append(
                    Change(x.id, edits[0].id, x.kind, *file, packed, x.after, mark, added)
                )
        return runs, changes

    def _journal(self, path: Path) -> tuple[list[_Change], dict[str, ChangeState], bool]:
        """A journal's changes, the last mark on each, and whether it was finished."""
        edits, states, is_finished = dict[str, _Change](), {}, False
        for place, fields in self._lines(path, "journal", 2):
            if fields == {"finished": True}:
                is_finished = True
            elif "state" not in fields:
                edit = convert(fields, _Change, place)
                edits[edit.id] = edit
            elif (mark := convert(fields, _Mark, place)).id in edits:
                states[mark.id] = mark.state
            else:
                raise _damaged(place, "it marks a change that is not there")
        if not is_finished:
            warnings.warn(f"{path} ends early: its apply was killed, or it was cut.", stacklevel=1)
        return list(edits.values()), states, is_finished

    def _table_pairs(
        self, edit: _Change, before: bytes | None, own: Mapping[str, Sequence[str]]
    ) -> list[tuple[int, str]]:
        """The journal lists a table's new tags without their images, so the table must tell."""
        path, ids = self.path / edit.name, {x.name: id_ for id_, x in self._images.items()}
        earlier, now = (
            reading.parse(data, path) if data else {}
            for data in (before, path.exists() and collect.read_file(path))
        )
        new = (
            (x, tag) for x in now for tag in collect.lacking((earlier or own).get(x, ()), now[x])
        )
        return [(self._id(ids.get(name, name)), tag) for name, tag in new if tag in edit.tags]

    def _record(self, name: str) -> dict[str, Any]:
        path, version = self.path / f"{name}.json", 2 if name == "source" else 1
        return header(collect.read_file(path), path, name, version) if path.exists() else {}

    def _lines(self, path: Path, kind: str, version: int) -> Iterator[tuple[str, dict[str, Any]]]:
        if not path.exists():
            return
        first, *lines = collect.read_file(path).splitlines() or [b""]
        header(first, path, kind, version)
        for number, line in enumerate(lines, 2):
            if line.strip():
                place = f"Line {number} of {path}"
                try:
                    yield place, convert(json.loads(line), dict[str, Any], place)
                except (json.JSONDecodeError, UnicodeError) as error:
                    raise _damaged(place, "it is cut short or garbled") from error


def model_origin(folder: Path) -> tuple[str, str]:
    """The backbone and weights that an earlier `tagjax fit` noted beside the model, or blanks."""
    if not (path := folder / "origin.json").exists():
        return "", ""
    record = files.parse_record(collect.read_file(path), path, "model origin", 1)
    if record.get("model") != json.loads(collect.read_file(folder / "model.json"))["sha256"]:
        return "", ""
    return convert([record.get(x) or "" for x in ("backbone", "weights")], tuple[str, str], path)


def _moved_to(edit: _Change, root: Path | None, images: Iterable[str]) -> str:
    """For a journal that knows no images: the one other file of the same name and bytes, or ""."""
    names = {str(PurePosixPath(x).with_name(PurePosixPath(edit.name).name)) for x in images}
    there = (x for x in names if root and collect.is_file(root / x))
    found = [x for x in there if root and files.file_digest(root / x) == edit.after]
    return found[0] if len(found) == 1 else ""


def header(data: bytes, path: Path, kind: str, version: int) -> dict[str, Any]:
    """`files.parse_record`, with a remedy for damage."""
    try:
        return files.parse_record(data, path, kind, version)
    except InputError as error:
        raise error if "upgrade" in str(error) else _damaged(path, "it cannot be read") from None


def _inflated(edit: _Change, path: Path) -> bytes | None:
    try:
        return None if edit.before is None else zlib.decompress(base64.b64decode(edit.before))
    except (ValueError, zlib.error) as error:
        raise _damaged(f"The copy of {edit.name} in {path}", error) from error


def convert(value: Any, kind: type[T], place: object) -> T:
    """`msgspec.convert`, with a remedy for damage."""
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise _damaged(place, error) from error


def _damaged(place: object, cause: object) -> InputError:
    return InputError(
        f"{place} is damaged ({cause}), so nothing was changed; restore it from a backup, or "
        "delete it to go on without it."
    )
