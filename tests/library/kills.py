"""Kills commands on a generated library, renames its folders, and checks every file and answer.

python -m tests.library.kills [KILLS]

Each run is a forked child that imports an earlier release's DIR, answers, applies to sidecars or
into the JPEGs, renames a tag, or undoes. It gets SIGKILL just before a randomly chosen write,
rename, deletion or SQL statement that writes, or a moment after that, which also lands inside
SQLite's commits.
"""

import base64
import collections
import hashlib
import io
import json
import os
import random
import signal
import sqlite3
import sys
import tempfile
import traceback
import warnings
import zlib
from pathlib import Path

from PIL import Image

from tagjax import types
from tagjax.io.photos import fingerprints, folders
from tagjax.library import cache
from tagjax.library.catalogue import opening
from tagjax.library.writing import upkeep
from tagjax.library.writing.formats import keyword_lists
from tests.libraries import tags_of
from tests.library import owner

_FOLDERS, _IMAGES = 4, 4
_MARK = ".number"  # A hidden file in each folder, by which the checks know it under any name.
_MOST_WRITES = {"import": 140, "answer": 110, "apply": 200, "undo": 120}  # About a whole run's.
_MOST_WRITES |= {"embed": 220, "rename": 70}


class Library:
    """Folders whose images have the same names. The last two are copies of one another.

    Image 0 has a sidecar, 1 has a keyword inside it, and 2 has a RAW file. Each is suggested a tag
    for its folder and `sky`. In its DIR, the second release rejected `sky` for image 3 of the even
    folders, and applied `old` to each image 0.
    """

    def __init__(self, work, chance):
        self.photos, self.out, self._chance = work / "photos", work / "review", chance
        self.answers, self._log = {}, work / "acknowledged"
        for number in range(_FOLDERS):
            (folder := self.photos / f"trip {number}").mkdir(parents=True)
            (folder / _MARK).write_text(str(number))
            (folder / "0.jpg.xmp").write_bytes(keyword_lists.add(b"", "", [f"own {number}"])[0])
            (folder / "2.nef").write_bytes(b"sensor")
            for index in range(_IMAGES):
                data, colour = io.BytesIO(), (60 * min(number, _FOLDERS - 2), 60 * index, 0)
                inside = keyword_lists.add(b"", "", ["inside"])[0] if index == 1 else b""
                Image.new("RGB", (8, 8), colour).save(data, "JPEG", xmp=inside)
                (folder / f"{index}.jpg").write_bytes(data.getvalue())
        self.files_before, self.tags_before = self.files(), self.tags()
        self.tags_after = self.tags_before | self._write_dir()

    def _write_dir(self):
        """Returns the tags that it applies or suggests."""
        images, rows, rejected, journal, tags = [], ["image,tag,confidence"], [], [], set()
        for name, _ in folders.walk(self.photos, []):
            path, (number, file) = self.photos / name, self._place(name)
            digest = cache.digest_of(cache.take_fingerprint(path))
            images.append(
                [name, name, digest, cache.stamp(path).rsplit(" ", 1)[0], name, [], False]
            )
            rows += [f"{name},{tag},0.5000" for tag in (f"new {number}", "sky")]
            tags |= {(number, file, f"new {number}"), (number, file, "sky")}
            if file == "3.jpg" and number in "02":
                rejected.append([name, "sky"])
                tags.remove((number, file, "sky"))
                self.answers[number, file, "sky"] = "no"
            if file == "0.jpg":
                before = (sidecar := Path(f"{path}.xmp")).read_bytes()
                sidecar.write_bytes(after := keyword_lists.add(before, "", ["old"])[0])
                change = {"id": number, "kind": "xmp", "name": f"{name}.xmp", "tags": ["old"]}
                change["before"] = base64.b64encode(zlib.compress(before)).decode()
                change |= {"after": hashlib.sha256(after).hexdigest(), "digest": digest}
                journal += [
                    change | {"image_id": name, "image": name},
                    {"id": number, "state": "done"},
                ]
                tags.add((number, file, "old"))

        def write(name, kind, version, fields, *lines):
            header = {"format": f"tagjax {kind}", "format_version": version} | fields
            (self.out / name).write_text("\n".join(map(json.dumps, [header, *lines])))

        (self.out / "journal").mkdir(parents=True)
        (self.out / "suggestions.csv").write_text("\n".join(rows) + "\n")
        write("source.json", "source", 2, {"source": str(self.photos), "folder": str(self.out)})
        write("images.json", "images", 1, {"images": images})
        write("rejected.json", "rejected", 1, {"rejected": rejected})
        write("journal/1.jsonl", "journal", 2, {}, *journal, {"finished": True})
        self._log.touch()
        return tags

    def step(self, name):
        """Runs one of the steps of `_MOST_WRITES`."""
        if name == "answer":
            for image, _ in self._chance.sample(folders.walk(self.photos, []), 3):
                owner.answer(self.out, "no", [image], tag := self._chance.randbytes(4).hex())
                with self._log.open("a") as file:
                    file.write(json.dumps([*self._place(image), tag]) + "\n")
        elif name == "embed":
            owner.apply(self.out, to="embedded")
        elif name == "rename":
            to = self._chance.choice([None, "embedded"])
            with opening.opened(self.out) as library:
                if "inside" in library.spellings:
                    upkeep.rename(library, {"inside": "within"}, to=to)
        else:
            {"import": owner.answers, "apply": owner.apply, "undo": owner.undo}[name](self.out)

    def files(self):
        """The bytes of each file, by its folder's number and its name."""
        paths = (path for path in self.photos.rglob("*") if path.is_file())
        return {self._place(path): path.read_bytes() for path in paths}

    def tags(self):
        """Each tag by its first name, with its image's folder's number and name."""
        collection = folders.read_folder(self.photos)
        assert not collection.problems, collection.problems
        rows = zip(collection.images, types.names(collection), strict=True)
        return {
            (*self._place(x), tag.replace("within", "inside")) for x, tags in rows for tag in tags
        }

    def rename(self):
        """Gives a folder a new name, perhaps further down, and half the time its old one away."""
        first, second = self._chance.sample(sorted(x.parent for x in self.photos.rglob(_MARK)), 2)
        name = self._chance.choice(["", "2024/", "old/best/"]) + self._chance.randbytes(4).hex()
        (self.photos / name).parent.mkdir(parents=True, exist_ok=True)
        first.rename(self.photos / name)
        if self._chance.random() < 0.5:
            second.rename(first)

    def check_files(self):
        """No file is gone, no pixel has changed, and each has its own tags and no other's."""
        now = self.files()
        for place, data in self.files_before.items():
            is_same = fingerprints.take(now[place]).pixels == fingerprints.take(data).pixels
            assert is_same or place[1].endswith(".xmp")
        assert self.tags_before <= self.tags() <= self.tags_after

    def check_answers(self):
        """Every answer that was acknowledged is there, on its own image."""
        self.answers |= {(*json.loads(x),): "no" for x in self._log.read_text().splitlines()}
        found = {(*self._place(x), tag): y for (x, tag), y in owner.answers(self.out).items()}
        kinds = {kind for place, kind in found.items() if place[2] != "inside"}  # It is renamed.
        assert self.answers.items() <= found.items() and kinds == {"no"}, found

    def _place(self, name):
        path = self.photos / name
        return path.with_name(_MARK).read_text(), path.name


def is_killed(library, step, chance):
    """Runs a step in a child that dies after some of its writes. False if it finished first."""
    writes, delay = chance.randrange(_MOST_WRITES[step]), chance.choice([0, chance.random() / 500])

    def count():
        nonlocal writes
        if (writes := writes - 1) == -1:  # An unhandled SIGALRM ends a process as SIGKILL does.
            signal.setitimer(signal.ITIMER_REAL, delay) if delay else os.kill(os.getpid(), 9)

    def audit(event, arguments):
        is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if is_write or event in ("os.rename", "os.remove"):
            count()

    def connect(*arguments, connect=sqlite3.connect, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(lambda x: x.startswith(("INS", "UPD", "COM")) and count())
        return connection

    if not (child := os.fork()):
        try:
            sys.addaudithook(audit)
            sqlite3.connect = connect
            library.step(step)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL, -signal.SIGALRM), status
    return status != 0


def run(work, kills, seed=0):
    """Rounds of up to eight kills, after each of which the library must be whole again."""
    chance, counts = random.Random(seed), collections.Counter()
    warnings.filterwarnings("ignore", "Imported")
    while sum(counts[step] for step in _MOST_WRITES) < kills:
        counts["rounds"] += 1
        folder = work / str(counts["rounds"])
        os.environ["TAGJAX_CACHE_DIR"] = os.environ["TAGJAX_CATALOGUE_DIR"] = str(folder / "own")
        library = Library(folder, chance)
        for step in ["import", "import", *chance.choices([*_MOST_WRITES][1:], k=6)]:
            if sum(counts[each] for each in _MOST_WRITES) < kills:
                if step == "undo" and chance.random() < 0.7:
                    owner.apply(library.out)  # So that most undos have much to do.
                counts[step] += is_killed(library, step, chance)
                library.rename()
                counts["renames"] += 1
                library.check_files()
        library.check_answers()
        if chance.random() < 0.5:
            assert all("older than" in x for x in owner.apply(library.out).problems)
            assert {x for x in library.tags_after - library.tags() if x[2] != "old"} == set()
        while "nothing" not in (report := owner.undo(library.out)).lines[0]:
            assert not report.problems, report.problems
        assert library.files() == library.files_before
        assert owner.shown(library.out) == tags_of(library.photos)  # None counts as deleted.
        library.check_answers()
    return dict(counts)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        print(json.dumps(run(Path(work).resolve(), int(sys.argv[1]) if sys.argv[1:] else 500)))
