"""The catalogue's file: its format, its backups, and damage to it."""

import contextlib
import shutil
import sqlite3
from pathlib import Path

import pytest
from msgspec.structs import replace

from tagjax.io import files
from tagjax.library.catalogue import database, opening
from tests.commands import command, in_tmp_path, status_of  # noqa: F401
from tests.libraries import FIXTURES, snapshot, subjects
from tests.library.owner import answer, answers, apply, catalogue_of


def run_sql(path, statement):
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


def edit(change):
    return lambda path: path.write_bytes(change(path.read_bytes()))


@pytest.fixture
def before(suggest, photos):
    """The files before an apply. There is an answer too."""
    out = suggest({"a.jpg": b"1", "a.xmp": subjects("sky"), "b.jpg": b"2"}, {"b.jpg": ["sea"]})
    answer(out, "yes", ["a.jpg"], "harbour")
    files = snapshot(photos)
    apply(out)
    return files


@pytest.mark.parametrize(
    "damage",
    [
        Path.unlink,
        edit(lambda data: b""),
        edit(lambda data: data[: len(data) // 2]),
        edit(lambda data: b"garbage" + data[7:]),
        edit(lambda data: data[:8192] + b"\xff" * 8192 + data[16384:]),
        edit(lambda data: data.replace(b'"kind":"yes"', b'"kind":"no" ')),
        lambda path: run_sql(path, "UPDATE changes SET before = x'00' WHERE before NOT NULL"),
    ],
    ids=["lost", "empty", "cut", "header", "pages", "answer", "journal"],
)
def test_damage_is_named_nothing_is_changed_and_the_backup_mends_it(before, photos, damage):
    path, applied = catalogue_of(photos), snapshot(photos)
    backup = database.backups(path)[0]
    damage(path)
    for _ in range(2):
        error = command("undo", photos, status=2).err
        assert f"{path} is damaged" in error and str(backup) in error and error.count("\n") == 1
    assert snapshot(photos) == applied
    shutil.copy(backup, path)
    assert answers(photos) == {("a.jpg", "harbour"): "yes"}
    command("undo", photos)
    assert snapshot(photos) == before


def test_a_dir_tells_when_its_catalogue_and_the_backups_are_gone(before, photos):
    shutil.rmtree((path := catalogue_of(photos)).parent)
    assert f"Cannot find {path}" in command("apply", "out").err


def test_a_moved_dir_takes_its_completed_table_along(suggest, photos):
    out = suggest({"t.csv": "image,tags\na.jpg,\n"}, {"a.jpg": ["sea"]}, photos / "t.csv")
    apply(out)
    assert "Restored 2 files" in command("undo", out.rename("moved")).out
    assert not Path("moved/completed.csv").exists()


def test_recording_an_image_costs_no_more_with_a_long_journal(before, photos):
    with opening.opened(photos) as library:
        catalogue, ticks = library.catalogue, []
        (change, *_) = catalogue.changes(run.id for run in catalogue.runs())
        catalogue.add_changes([replace(change, id=str(number)) for number in range(2000)])
        catalogue._connection.set_progress_handler(lambda: ticks.append(1), 1000)
        catalogue.put_images(library.images)
        assert not ticks  # Fewer than 1,000 of SQLite's instructions.


def test_the_backups_roll_only_when_something_has_changed(before, photos):
    latest, earlier = database.backups(catalogue_of(photos))
    kept = latest.read_bytes()
    answer(photos, "no", ["b.jpg"], "sky")
    command("status", photos)
    assert earlier.read_bytes() == kept != latest.read_bytes()


def test_no_database_uses_wal_which_a_network_share_cannot_hold(before, photos):
    paths = [catalogue_of(photos), *files.cache_folder().rglob("*.sqlite")]
    assert len(paths) > 1 and {run_sql(x, "PRAGMA journal_mode")[0] for x in paths} == {("delete",)}


def test_a_later_format_or_another_programs_file_is_left_alone(before, photos):
    run_sql("other.db", "CREATE TABLE albums (name)")
    other = Path("other.db").read_bytes()
    assert "not a tagjax" in command("status", photos, "--catalogue=other.db", status=2).err
    assert Path("other.db").read_bytes() == other
    run_sql(catalogue_of(photos), "PRAGMA user_version = 99")
    assert "upgrade tagjax" in command("status", photos, status=2).err


def test_a_catalogue_of_version_1_opens(tmp_path):
    shutil.copytree(FIXTURES / "catalogue_v1", tmp_path, dirs_exist_ok=True)
    status = status_of("photos", "--catalogue=catalogue.sqlite")
    assert status["written"] == {"person": 1, "bulk": 0, "unattended": 1}
    assert status["settings"] == {"ignore_tags": ["19??"]} and status["suggestions"] == 1
    assert answers(Path("photos")) == {("a.jpg", "café"): "yes", ("b.jpg", "ocean"): "no"}
    command("undo", "out")
    original = {"a.jpg": b"1", "a.xmp": subjects("sky").encode(), "b.jpg": b"2"}
    assert snapshot(Path("photos")) == original
