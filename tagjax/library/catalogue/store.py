"""The catalogue's typed queries."""

import collections
import json
import time
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from tagjax.library.catalogue.database import Database
from tagjax.library.catalogue.records import (
    Added,
    Change,
    ChangeState,
    Facts,
    History,
    Image,
    Memory,
    Run,
    Seen,
    Step,
    Suggestion,
    Written,
)

_Contents = tuple[tuple[str, ...], dict[str, Any], tuple[str, ...], tuple[str, ...], Memory, str]
_AMONG = "IN (SELECT value FROM json_each(?))"


class Catalogue(Database):
    """One library's catalogue. Each method that writes is a transaction, or joins the open one."""

    def facts(self) -> Facts:
        """What it says of itself."""
        fields = (f'"{name}":{value}' for name, value in self.read("SELECT * FROM facts"))
        return self._decode(f"{{{','.join(fields)}}}", Facts)

    def note(self, **facts: Any) -> None:
        """Sets some fields of the facts. It writes nothing if they are so already."""
        known = self.facts()
        if rows := [(name, x) for name, x in facts.items() if x != getattr(known, name)]:
            encoded = ((name, json.dumps(msgspec.to_builtins(x))) for name, x in rows)
            self.write("INSERT OR REPLACE INTO facts VALUES (?, ?)", encoded)

    def revision(self) -> tuple[int, int]:
        """`Facts.edition`, and the number of the last step."""
        return self.read(
            "SELECT ifnull((SELECT value + 0 FROM facts WHERE name = 'edition'), 0), "
            "ifnull((SELECT max(number) FROM steps), 0)"
        )[0]

    def next_edition(self) -> None:
        """Tells any open review that it must read the files and all the steps again."""
        with self.transaction():
            self.note(edition=self.revision()[0] + 1)

    def images(self) -> list[Image]:
        """Every image that it has ever seen."""
        images = []
        for id_, name, digest, stamp, here, *rest, text in self.read("SELECT * FROM images"):
            contents = self._decode(text, _Contents)
            images.append(Image(id_, _text(name), digest, stamp, bool(here), *rest, *contents))
        return images

    def put_images(self, images: Iterable[Image]) -> None:
        """Adds images, or replaces those with the same ids."""
        rows = []
        for id_, name, *rest in map(msgspec.structs.astuple, images):
            rows.append((id_, _blob(name), *rest[:5], json.dumps(rest[5:])))
        # Not REPLACE, which would search the whole journal for each row that it deletes.
        self.write(
            "INSERT INTO images VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT (id) DO UPDATE "
            "SET (name, digest, stamp, is_present, fingerprint, files_stamp, contents) "
            "= (?2, ?3, ?4, ?5, ?6, ?7, ?8)",
            rows,
        )

    def listed(self) -> list[tuple[str, int, float]]:
        """Each name in an export, its image, and since when, the earliest first."""
        rows = self.read("SELECT name, image, time FROM listed ORDER BY time")
        return [(_text(name), image, since) for name, image, since in rows]

    def add_listed(self, rows: Iterable[tuple[str, int, float]]) -> None:
        """Notes what some names mean from some time on."""
        values = ((_blob(name), since, image) for name, image, since in rows)
        self.write("INSERT OR REPLACE INTO listed VALUES (?, ?, ?)", values)

    def steps(self, after: int = 0, until: int = 1 << 62) -> list[Step]:
        """The steps with these numbers, in the order in which they hold."""
        query = "SELECT step, checksum, number, time FROM steps WHERE number > ? AND number <= ?"
        rows = sorted(self.read(query, after, until), key=lambda row: (row[3], row[2]))
        for data, checksum, number, _ in rows:
            if not isinstance(data, bytes) or zlib.crc32(data) != checksum:
                raise self.damaged(f"answer {number} has changed")
        return msgspec.json.decode(b"[%b]" % b",".join(x[0] for x in rows), type=list[Step])

    def add_steps(self, steps: Sequence[Step]) -> None:
        """Adds the steps that it lacks. One with no time is the latest, whatever the clock says."""
        if not steps:
            return
        with self.transaction():
            now = max(time.time(), self.read("SELECT ifnull(max(time), 0) FROM steps")[0][0])
            timed = (step if step.time else replace(step, time=now) for step in steps)
            rows = ((x.id, x.time, data := msgspec.json.encode(x), zlib.crc32(data)) for x in timed)
            self.write("INSERT OR IGNORE INTO steps VALUES (NULL, ?, ?, ?, ?)", rows)

    def step_ids(self, start: str) -> set[str]:
        """The ids that start so."""
        return {x for (x,) in self.read("SELECT id FROM steps WHERE id GLOB ?", f"{start}*")}

    def remove_steps(self, ids: Iterable[str]) -> None:
        """Deletes steps that turned out not to have happened."""
        with self.transaction():
            self.write("DELETE FROM steps WHERE id = ?", ((x,) for x in ids))
            self.next_edition()

    def runs(self) -> list[Run]:
        """The runs that have a change which is not undone, the latest first."""
        live = "SELECT 1 FROM changes WHERE run = runs.id AND state != 'undone'"
        query = f"SELECT * FROM runs WHERE EXISTS ({live}) ORDER BY time DESC, rowid DESC"
        return list(map(Run._make, self.read(query)))

    def put_run(self, run: Run) -> None:
        """Adds a run, or sets its state."""
        statement = "INSERT INTO runs VALUES (?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET state = ?"
        self.write(statement, [(*run, run.state)])

    def changes(self, runs: Iterable[str] = (), ids: Iterable[str] = ()) -> list[Change]:
        """The changes of these runs and those with these ids, in the order that they were made."""
        where, wanted = f"run {_AMONG} OR id {_AMONG}", (json.dumps([*x]) for x in (runs, ids))
        values, added = list(wanted), collections.defaultdict(list)
        query = f"SELECT added.* FROM added JOIN changes ON change = id WHERE {where}"
        for change, *fields in self.read(f"{query} ORDER BY added.rowid", *values):
            added[change].append(Added(*fields))
        columns = "id, run, kind, name, image, image_name, before, after, state"
        rows = self.read(f"SELECT {columns} FROM changes WHERE {where} ORDER BY number", *values)
        return [
            Change(id_, run, kind, _text(name), image, _text(was), old, new, state, (*added[id_],))
            for id_, run, kind, name, image, was, old, new, state in rows
        ]

    def add_changes(self, changes: Sequence[Change]) -> None:
        """Adds the changes that it lacks."""
        with self.transaction():
            known = {x.id for x in self.changes(ids=(x.id for x in changes))}
            new = [x for x in changes if x.id not in known]
            files = ((x.id, x.run, x.kind, _blob(x.name), x.image) for x in new)
            edits = ((_blob(x.image_name), x.after, x.state, x.before) for x in new)
            rows = (file + edit for file, edit in zip(files, edits, strict=True))
            self.write("INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
            tags = ((x.id, *each) for x in new for each in x.added)
            self.write("INSERT INTO added VALUES (?, ?, ?, ?)", tags)

    def mark(self, states: Mapping[str, ChangeState]) -> None:
        """Sets the states of some changes, by their ids."""
        if states:
            with self.transaction():
                rows = ((state, id_) for id_, state in states.items())
                self.write("UPDATE changes SET state = ? WHERE id = ?", rows)
                self.next_edition()

    def states(self) -> dict[int, dict[str, str]]:
        """For each image, the states of the changes to its files that are not undone."""
        found = collections.defaultdict[int, dict[str, str]](dict)
        query = "SELECT image, id, state FROM changes WHERE state != 'undone' ORDER BY number"
        for image, id_, state in self.read(query):
            found[image][id_] = state
        return found

    def earlier(self, name: str, before: bytes | None) -> bytes | None:
        """What a change kept of the file `name`, inflated, or None if it made the file."""
        try:
            return None if before is None else zlib.decompress(before)
        except (zlib.error, TypeError) as error:
            raise self.damaged(f"its copy of {name} has changed") from error

    def verify(self) -> None:
        self.steps()
        for name, before in self.read("SELECT name, before FROM changes WHERE state != 'undone'"):
            self.earlier(_text(name), before)

    def move_tables(self, old: str, new: str) -> None:
        """Notes that the folder of some completed tables has moved."""
        rows = self.read("SELECT id, name FROM changes WHERE image IS NULL")
        paths = ((id_, Path(_text(name))) for id_, name in rows)
        moved = [(_blob(str(Path(new, x.name))), id_) for id_, x in paths if x.parent == Path(old)]
        self.write("UPDATE changes SET name = ? WHERE id = ?", moved)

    def written(self) -> list[Written]:
        """The tags of every change that is not undone, the earliest first."""
        rows = self.read(
            "SELECT added.image, tag, origin, change, changes.state, "
            "iif(changes.image IS NULL, name, x''), runs.state = 'finished' "
            "FROM added JOIN changes ON change = changes.id JOIN runs ON run = runs.id "
            "WHERE changes.state != 'undone' ORDER BY runs.time, added.rowid"
        )
        return [Written._make((*row[:5], _text(row[5]), row[6])) for row in rows]

    def suggestions(self) -> list[Suggestion]:
        """The stored suggestions, each image's best first. Some may have been answered since."""
        return list(map(Suggestion._make, self.read("SELECT * FROM suggestions ORDER BY rowid")))

    def put_suggestions(self, images: Iterable[int], rows: Iterable[Suggestion]) -> None:
        """Replaces the suggestions for some images."""
        with self.transaction():
            self.write("DELETE FROM suggestions WHERE image = ?", ((x,) for x in images))
            self.write("INSERT INTO suggestions VALUES (?, ?, ?)", rows)

    def doubts(self) -> list[Suggestion]:
        """The doubtful tags, the least likely first."""
        return list(map(Suggestion._make, self.read("SELECT * FROM doubts ORDER BY rowid")))

    def put_doubts(self, rows: Iterable[Suggestion]) -> None:
        """Replaces the doubtful tags."""
        with self.transaction():
            self.read("DELETE FROM doubts")
            self.write("INSERT INTO doubts VALUES (?, ?, ?)", rows)

    def seen(self) -> dict[int, Seen]:
        """The images that the suggestions are for."""
        return {x[0]: Seen(_text(x[1]), *x[2:]) for x in self.read("SELECT * FROM seen")}

    def put_seen(self, seen: Mapping[int, Seen]) -> None:
        """Replaces them."""
        with self.transaction():
            self.read("DELETE FROM seen")
            rows = ((image, _blob(x.name), *x[1:]) for image, x in seen.items())
            self.write("INSERT INTO seen VALUES (?, ?, ?, ?, ?)", rows)

    def history(self) -> History:
        """All that it can hand on to another catalogue."""
        with self.transaction():
            runs = list(map(Run._make, self.read("SELECT * FROM runs ORDER BY rowid")))
            changes, settings = self.changes(run.id for run in runs), self.facts().settings
            steps, listed = self.steps(), self.listed()
            return History(
                self.images(), steps, runs, changes, settings, listed, self.suggestions()
            )

    def _decode(self, text: str, kind: Any) -> Any:
        try:
            if "\\ud" in text:  # It may be half of a pair, from a name that is not Unicode.
                return msgspec.convert(json.loads(text), kind)
            return msgspec.json.decode(text, type=kind)
        except (ValueError, TypeError, msgspec.MsgspecError) as error:
            raise self.damaged(error) from error


def _blob(name: str) -> bytes:
    return name.encode(errors="surrogatepass")


def _text(name: bytes) -> str:
    return name.decode(errors="surrogatepass")
