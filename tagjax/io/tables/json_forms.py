"""JSON as a `Table`: JSON Lines or a list of rows, COCO's format, and FiftyOne's labels.json."""

import itertools
import json
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tagjax.errors import InputError
from tagjax.io import collect, structures, texts
from tagjax.io.tables import columns
from tagjax.io.tables.table import Edit, Table

SUFFIXES = (".json", ".jsonl", ".ndjson")
_SPACE = re.compile(r"\s*")
_POSITIVE, _NEGATIVE = "pos_category_ids", "neg_category_ids"  # As Detic and LVIS name them.


class _File(NamedTuple):
    text: str
    data: bytes
    path: Path
    spans: list[tuple[int, int]]  # Of its values.

    def line(self, position: int) -> int:
        return self.text.count("\n", 0, position) + 1

    def rewritten(self, changes: dict[int, Callable[[Any], list[Any]]]) -> bytes:
        """The file with some of its values, by their numbers, each replaced by any others."""
        parts, position, newline = list[str](), 0, "\r\n" if "\r\n" in self.text else "\n"
        for number in sorted(changes):
            start, end = self.spans[number]
            old = self.text[start:end]
            new = [structures.to_json(value, old) for value in changes[number](json.loads(old))]
            parts += self.text[position:start], newline.join(new)
            position = end if new else _skip_space(self.text, end)
        return texts.encode_like("".join(parts) + self.text[position:], self.data, self.path)


def parse(text: str, data: bytes, path: Path) -> Table:
    """The table in the `text` of a file."""
    file = _File(text, data, path, [])
    values = list(_values(file))
    if len(values) == 1 and isinstance(whole := values[0], dict):
        try:
            if "images" in whole:
                return Coco(file, whole)
            if isinstance(whole.get("labels"), dict) and whole.keys() <= {"classes", "labels"}:
                return Targets(file, whole["labels"], whole.get("classes") or [], "labels")
            if whole and all(map(columns.is_file_name, whole)):
                return Targets(file, whole, [], "")
        except LookupError as error:
            raise InputError(f"{path} lacks the key, the id or the class {error}.") from error
        except (TypeError, AttributeError, ValueError, RecursionError) as error:
            raise InputError(
                f"The images, labels or classes of {path} are not as COCO's or FiftyOne's."
            ) from error
    return Records(file, values)


class Records(Table):
    """An object for each row, whose keys are the columns."""

    may_lack_tags = True

    def __init__(self, file: _File, values: list[Any]):
        self._file, self._rows, self._starts = file, list[dict[str, Any]](), [0]
        for value in values:
            self._rows += value if isinstance(value, list) else [value]
            self._starts.append(len(self._rows))
        self.suffix = ".json" if values and isinstance(values[0], list) else ".jsonl"
        for row, record in enumerate(self._rows):
            if not isinstance(record, dict):
                raise InputError(
                    f"{file.path}, {self.place(row)}: a row must be an object, as in "
                    '{"image": "a.jpg", "tags": ["sky"]}.'
                )
        keys = dict.fromkeys(itertools.chain.from_iterable(self._rows))
        super().__init__(file.path, list(keys), len(self._rows))

    def _load(self, column: int) -> Sequence[Any]:
        key = self.header[column]
        return [record.get(key) for record in self._rows]

    def place(self, row: int) -> str:
        if len(self._file.spans) != len(self._rows):
            return f"row {row + 1}"
        return f"line {self._file.line(self._file.spans[row][0])}"

    def edited(self, edit: Edit) -> bytes:
        keys, width = [*self.header, *edit.columns], len(self.header)

        def change(first: int) -> Callable[[Any], list[Any]]:
            def changed(value: Any) -> list[Any]:
                rows = [
                    record | {keys[at]: cell for at, cell in cells.items()}
                    for row, record in enumerate(value if type(value) is list else [value], first)
                    for cells in edit.versions(row, width)
                ]
                return [rows] if type(value) is list else rows

            return changed

        spans = enumerate(itertools.pairwise(self._starts))
        return self._file.rewritten(
            {
                number: change(first)
                for number, (first, end) in spans
                if any(edit.versions(row, width) != [{}] for row in range(first, end))
            }
        )


class Coco(Table):
    """An image's tags are the categories of its boxes and its positive ones, less its negative.

    A copy keeps the boxes. Every image gains its positive categories, and one that loses a tag
    that it has a box for gains that as a negative one.
    """

    suffix = ".json"

    def __init__(self, file: _File, whole: dict[str, Any]):
        self._file, images = file, whole["images"]
        self._names = {each["id"]: each["name"] for each in whole.get("categories", ())}
        self._boxed: dict[Any, dict[Any, None]] = {each["id"]: {} for each in images}
        for each in whole.get("annotations", ()):
            for part in each.get("segments_info", [each]):
                self._boxed[each["image_id"]][part["category_id"]] = None
        names, tags, absent = [each["file_name"] for each in images], [], []
        if not all(isinstance(name, str) for name in (*self._names.values(), *names)):
            raise TypeError
        for each in images:
            ids, denied = (
                [*self._boxed[each["id"]], *each.get(_POSITIVE, ())],
                each.get(_NEGATIVE, ()),
            )
            tags.append([self._names[x] for x in dict.fromkeys(ids) if x not in denied])
            absent.append([self._names[x] for x in denied])
        prefix = _coco_folder(file.path, [*names, ""][0])
        cells = [prefix + name for name in names], tags, absent
        super().__init__(file.path, ("image", "tags", "absent"), len(images), cells)
        self.classes[1] = list(self._names.values())

    def edited(self, edit: Edit) -> bytes:
        def changed(whole: dict[str, Any]) -> list[Any]:
            ids = {name: id_ for id_, name in reversed(self._names.items())}
            for row, image in enumerate(whole["images"]):
                tags, absent = (
                    edit.changed.get(row, {}).get(x, self.cells(x)[row]) for x in (1, 2)
                )
                for name in (name for name in tags if name not in ids):
                    ids[name] = (
                        max([0, *(x for x in (*self._names, *ids.values()) if type(x) is int)]) + 1
                    )
                    whole.setdefault("categories", []).append({"id": ids[name], "name": name})
                image[_POSITIVE] = [ids[name] for name in tags]
                lost = [x for x in self._boxed[image["id"]] if self._names[x] not in tags]
                if lost or _NEGATIVE in image:
                    image[_NEGATIVE] = [*dict.fromkeys([*(ids[name] for name in absent), *lost])]
            return [whole]

        return self._file.rewritten({0: changed})


class Targets(Table):
    """An object from each image to its labels, which may be indices into `classes`.

    It is the file itself, or stands under `key`. FiftyOne keeps the images in data/, by their ids.
    """

    suffix = ".json"

    def __init__(self, file: _File, targets: dict[str, Any], classes: list[str], key: str):
        self._file, self._key = file, key
        if not (isinstance(classes, list) and all(isinstance(name, str) for name in classes)):
            raise TypeError
        self._is_single = not any(isinstance(x, list) for x in targets.values())
        names = dict(enumerate(classes))
        self._is_coded = False

        def decode(label: Any) -> Any:
            self._is_coded |= (is_code := bool(names) and type(label) is int)
            return names[label] if is_code else label

        listed = (x if isinstance(x, list) else [] if x is None else [x] for x in targets.values())
        cells = list(targets), [[_relabelled(x, decode) for x in each] for each in listed]
        super().__init__(file.path, ("image", "tags"), len(targets), cells)
        self.classes = {1: classes} if classes else {}
        if key and (file.path.parent / "data").is_dir():
            self.image_root = file.path.parent / "data"

    def edited(self, edit: Edit) -> bytes:
        def changed(whole: dict[str, Any]) -> list[Any]:
            def encode(label: Any) -> Any:
                if self.classes and label not in whole["classes"]:
                    whole["classes"].append(label)
                return whole["classes"].index(label) if self._is_coded else label

            for row, cells in edit.changed.items():
                labels: Any = [_relabelled(item, encode) for item in cells[1]]
                labels = [*labels, None][0] if self._is_single and len(labels) < 2 else labels
                (whole[self._key] if self._key else whole)[self.cells(0)[row]] = labels
            return [whole]

        return self._file.rewritten({0: changed})


def _relabelled(item: Any, change: Callable[[Any], Any]) -> Any:
    """A label, or an object with a label and such as its confidence."""
    return item | {"label": change(item["label"])} if isinstance(item, dict) else change(item)


def _values(file: _File) -> Iterator[Any]:
    """Each value of a file, whose span it notes."""

    def without_outlines(record: dict[str, Any]) -> dict[str, Any]:
        record.pop("segmentation", None)
        return record

    text, end = file.text, 0
    is_coco = '"segmentation"' in text and '"annotations"' in text  # Outlines are most of one.
    decoder = json.JSONDecoder(object_hook=without_outlines if is_coco else None)
    while (start := _skip_space(text, end)) < len(text):
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            line = file.line(getattr(error, "pos", start))
            cause = "it nests too deep" if isinstance(error, RecursionError) else "this is not JSON"
            raise InputError(
                f"{file.path}, line {line}: {cause} ({getattr(error, 'msg', error)})."
            ) from error
        file.spans.append((start, end))
        yield value


def _skip_space(text: str, position: int) -> int:
    return _SPACE.match(text, position).end()  # type: ignore[union-attr]


def _coco_folder(path: Path, first: str) -> str:
    """COCO keeps the images of `annotations/instances_val2017.json` in `val2017`."""
    split = path.name.partition(".")[0].rpartition("_")[2]
    places = (
        "",
        "images/",
        "data/",
        f"{split}/",
        f"../{split}/",
        f"../images/{split}/",
        "../images/",
    )
    return next((at for at in places if collect.is_file(path.parent / (at + first))), "")
