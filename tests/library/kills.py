"""Kills `apply` and `undo` on a generated library, renames its folders, and checks every file.

python -m tests.library.kills [KILLS]

Each run is a forked child, which sends itself SIGKILL just before a randomly chosen one of its
writes, renames and deletions.
"""

import collections
import io
import json
import os
import random
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PIL import Image

from tagjax.io.photos import folders, xmp_edits
from tagjax.library import applied, identities, journal, record, suggestions
from tagjax.library.apply import apply
from tagjax.library.undo import undo

_KILLS, _FOLDERS, _IMAGES = 200, 4, 4
_MARK = ".number"  # A hidden file in each folder, by which the checks know it under any name.
_MOST_WRITES = {apply: 90, undo: 60}  # A little over those of a whole run.


class Library:
    """Folders whose images have the same names. The last two are copies of one another.

    Image 0 has a sidecar, 1 has a keyword inside it, and 2 has a RAW file. Each is suggested a tag
    for its folder and `sky`, which was rejected for image 3 of the even folders.
    """

    def __init__(self, work: Path, chance: random.Random) -> None:
        self.photos, self.out, self._chance = work / "photos", work / "review", chance
        rows, rejected = [], []
        for number in range(_FOLDERS):
            (folder := self.photos / f"trip {number}").mkdir(parents=True)
            (folder / _MARK).write_text(str(number))
            (folder / "0.jpg.xmp").write_bytes(xmp_edits.add(b"", "", [f"own {number}"])[0])
            (folder / "2.nef").write_bytes(b"sensor")
            for index in range(_IMAGES):
                data, colour = io.BytesIO(), (60 * min(number, _FOLDERS - 2), 60 * index, 0)
                inside = xmp_edits.add(b"", "", ["inside"])[0] if index == 1 else b""
                Image.new("RGB", (8, 8), colour).save(data, "JPEG", xmp=inside)
                (folder / f"{index}.jpg").write_bytes(data.getvalue())
                name = f"{folder.name}/{index}.jpg"
                rows += [suggestions.Row(name, tag, 0.5) for tag in (f"new {number}", "sky")]
            rejected += [] if number % 2 else [(f"{folder.name}/3.jpg", "sky")]
        suggestions.write(self.out, self.photos, rows)
        known = identities.follow(self.out, self.photos, folders.image_names(self.photos))
        record.append(self.out, [record.new_step("no", rejected)], known)
        self.files_before, self.tags_before = self.files(), self.tags()
        self.tags_after = self.tags_before | {
            (*self._place(image), tag) for image, tag, _ in rows if (image, tag) not in rejected
        }

    def files(self) -> dict[tuple[str, str], bytes]:
        """The bytes of each file, by its folder's number and its name."""
        paths = (path for path in self.photos.rglob("*") if path.is_file())
        return {self._place(path): path.read_bytes() for path in paths}

    def tags(self) -> set[tuple[str, str, str]]:
        """Each tag, with its image's folder's number and name."""
        collection = folders.read_folder(self.photos)
        assert not collection.problems, collection.problems
        return {(*self._place(image), tag) for image, tag in applied.known_pairs(collection)}

    def rename(self) -> None:
        """Gives a folder a new name, perhaps further down, and half the time its old one away."""
        first, second = self._chance.sample(sorted(x.parent for x in self.photos.rglob(_MARK)), 2)
        name = self._chance.choice(["", "2024/", "old/best/"]) + self._chance.randbytes(4).hex()
        (self.photos / name).parent.mkdir(parents=True, exist_ok=True)
        first.rename(self.photos / name)
        if self._chance.random() < 0.5:
            second.rename(first)

    def check_nothing_is_lost(self) -> None:
        """No file is gone, no image has changed, and each has its own tags and no other's."""
        files = self.files()
        assert all(
            files[x] == data or x[1].endswith(".xmp") for x, data in self.files_before.items()
        )
        assert self.tags_before <= self.tags() <= self.tags_after

    def _place(self, name: Path | str) -> tuple[str, str]:
        path = self.photos / name
        return path.with_name(_MARK).read_text(), path.name


def is_killed(step: Callable[[Path], object], folder: Path, writes: int) -> bool:
    """Runs `step` in a child that dies after so many writes. False if it had finished by then."""

    def count(event: str, arguments: tuple[Any, ...]) -> None:
        nonlocal writes
        is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (is_write or event in ("os.rename", "os.remove")) and (writes := writes - 1) < 0:
            os.kill(os.getpid(), signal.SIGKILL)

    if not (child := os.fork()):
        try:
            sys.addaudithook(count)
            step(folder)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL), status
    return status != 0


def run(work: Path, kills: int, seed: int = 0) -> dict[str, int]:
    """Rounds of up to four kills, after each of which the library must be whole again."""
    chance, counts = random.Random(seed), collections.Counter[str]()
    os.environ["TAGJAX_CACHE_DIR"] = str(work / "cache")
    while (left := kills - counts["apply"] - counts["undo"]) > 0:
        counts["rounds"] += 1
        library = Library(work / str(counts["rounds"]), chance)
        for step in [apply, *chance.choices([apply, undo, undo], k=3)][:left]:
            if step is undo and chance.random() < 0.7:
                apply(library.out)  # So that most undos have much to do.
            writes = chance.randrange(_MOST_WRITES[step])
            counts[step.__name__] += is_killed(step, library.out, writes)
            library.rename()
            counts["renames"] += 1
            library.check_nothing_is_lost()
        if chance.random() < 0.5:
            assert not apply(library.out).problems and library.tags() == library.tags_after
            library.rename()
            counts["renames"] += 1
        while journal.last(library.out):
            assert not (problems := undo(library.out).problems), problems
        assert library.files() == library.files_before
    return dict(counts)


def main(kills: int) -> None:
    with tempfile.TemporaryDirectory() as work:
        result = run(Path(work), kills)
    print(json.dumps(result))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else _KILLS)
