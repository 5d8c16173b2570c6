"""From the cells that stand for a table's images to their names and their bytes."""

import collections
import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from tagjax.errors import InputError
from tagjax.io import collect
from tagjax.io.layouts import Layout
from tagjax.io.photos import folders
from tagjax.io.tables import columns
from tagjax.io.tables.table import Picture, Table


def read(
    table: Table, column: int, layout: Layout, problems: list[str]
) -> tuple[list[str], Callable[[str], bytes]]:
    """Each row's image, by its path from the table's folder, and the function that loads one.

    Images that the table holds itself have their own names if those differ, or else their rows'.
    """
    cells, names = table.cells(column), list(table.texts(column))
    if not table.is_plain(column):
        if odd := [row for row, cell in enumerate(cells) if not isinstance(cell, Picture)]:
            raise InputError(f"{table.name}, {table.place(odd[0])}: the cell holds no image.")
        names = names if len({*names, ""}) > len(names) else list(map(str, range(len(names))))
        return names, functools.partial(_load_held, dict(zip(names, cells, strict=True)))
    if not all(names):
        raise InputError(
            f"{table.name}, {table.place(names.index(''))}: the image's name is empty; "
            "--image_column names another column."
        )
    for row, (spelt, is_quoted) in table.spellings(column):
        names[row] = _unpadded(spelt, is_quoted, table.folder)
    if "\\" in "".join(names):
        names = [name.replace("\\", "/") for name in names]
    if root := Path(layout.image_root).expanduser() if layout.image_root else table.image_root:
        names = _under(root, names, table, problems)
    return names, functools.partial(_load_file, table.folder.absolute())


def _load_held(pictures: dict[str, Picture], name: str) -> bytes:
    return pictures[name].load()


def _load_file(folder: Path, name: str) -> bytes:
    if not collect.is_file(path := folder / name) and not ("/" in name and "." in path.name):
        raise InputError(f"There is no file {path}; name the images' folder with --image_root.")
    return collect.read_file(path)


def _unpadded(spelt: str, is_quoted: bool, folder: Path) -> str:
    """Spaces around a name are padding, unless the file has them in its name.

    Where neither file exists, a space that opens a quoted name is taken to be meant.
    """
    bare = (spelt := spelt.replace("\\", "/")).strip()
    is_meant = is_quoted and spelt.endswith(bare) and not collect.is_file(folder / bare)
    return spelt if is_meant or collect.is_file(folder / spelt) else bare


def _under(root: Path, ids: Sequence[str], table: Table, problems: list[str]) -> list[str]:
    """The files that `ids` mean. An id may lack its suffix, its folders and its leading zeros."""
    if not root.is_dir():
        raise InputError(f"--image_root must be a folder, and {root} is none.")
    base, root = table.folder.absolute(), root.absolute()
    if not root.is_relative_to(base):  # ".." leads out of the folder that a link points to.
        base, root = base.resolve(), root.resolve()
    prefix = (Path(os.path.relpath(root, base)).as_posix() + "/").removeprefix("./")
    found = {x: x for x in dict.fromkeys(ids) if collect.is_file(root / x)}
    if rest := [x for x in dict.fromkeys(ids) if x not in found]:
        index = collections.defaultdict(list)
        for name, _ in folders.walk(root, []):
            file = name.rpartition("/")[2]
            stem = file.rpartition(".")[0]
            index[file].append(name)
            index[stem].append(name)
            if stem.isdecimal():
                index[f"/{int(stem)}"].append(name)
        for id_ in rest:
            folder, _, file = id_.rpartition("/")
            named = index.get(file) or (index.get(f"/{file}", []) if file.isdecimal() else [])
            ending = f"/{folder.removeprefix('./')}" if folder not in ("", ".") else ""
            matches = [
                x for x in named if not ending or (root / x).parent.as_posix().endswith(ending)
            ]
            if len(matches) > 1:
                raise InputError(
                    f"In {table.name}, {id_!r} could be {root / matches[0]} or "
                    f"{root / matches[1]}; give its folder and suffix, or a narrower --image_root."
                )
            found |= dict.fromkeys([id_] * len(matches), *matches)
    if missing := [x for x in rest if x not in found]:
        hint = "" if columns.is_file_name(missing[0]) else ", with any suffix"
        problems.append(
            f"{len(missing):,} of the images of {table.name} are not under {root}{hint}, such as "
            f"{missing[0]!r}."
        )
    return [x if os.path.isabs(x := found.get(id_, id_)) else prefix + x for id_ in ids]  # noqa: PTH117
