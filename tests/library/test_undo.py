"""Undoing, kills and full disks never lose a file or a tag."""

import contextlib
import errno
import itertools
import os
import shutil
from unittest import mock

import pytest

import tagjax
from tagjax.library.catalogue import finding, opening
from tagjax.library.writing import apply as applying
from tagjax.library.writing import journal, user_files
from tests.commands import command, status_of
from tests.libraries import (
    fill,
    picture,
    sidecar,
    snapshot,
    subjects,
    tags_of,
)
from tests.library.owner import answer, apply, undo


def test_undo_takes_only_our_tags_from_a_file_that_has_changed(suggest, photos):
    files = {
        "a.jpg": b"",
        "a.xmp": sidecar("darktable"),
        "b.jpg": picture(xmp=subjects("own").encode()),
        "c.jpg": b"",
        "c.xmp": subjects("sky"),
    }
    out = suggest(files, {"a.jpg": ["new", "sky"], "b.jpg": ["new", "own"], "c.jpg": ["new"]})
    apply(out)
    (photos / "a.xmp").write_bytes((photos / "a.xmp").read_bytes().replace(b"803f", b"0040"))
    fill(photos, {"b.xmp": subjects("own", "NEW", "mine")})
    (photos / "c.xmp").unlink()
    lines, problems, unfinished = undo(out)
    assert "2 files changed since" in lines[2] and "c.xmp" in problems[0] and not unfinished
    assert (photos / "a.xmp").read_bytes() == sidecar("darktable").replace(b"803f", b"0040")
    assert (photos / "b.xmp").read_text() == subjects("own", "mine")


def test_undo_can_be_tried_again(suggest, photos):
    out = suggest({"a.jpg": b"", "d/b.jpg": b""}, {"a.jpg": ["new"], "d/b.jpg": ["new"]})
    apply(out)
    (photos / "d").rename(photos.parent / "away")
    assert "1 file could not be found" in command("undo", out).err
    (photos.parent / "away").rename(photos / "d")
    fill(photos, {"a.jpg.xmp": subjects("new")})  # The owner's own, by now.
    assert undo(out).problems == [] and tags_of(photos) == {"a.jpg": {"new"}, "d/b.jpg": set()}


def test_a_deleted_photo_or_dir_does_not_stand_in_the_way(suggest, photos):
    out = suggest({"a.jpg": b"1", "b.jpg": b"2"}, {"a.jpg": ["first"]})
    apply(out)
    apply(suggest({}, {"a.jpg": ["second"], "b.jpg": ["second"]}))
    shutil.rmtree(out)
    for name in ("b.jpg", "b.jpg.xmp"):
        (photos / name).unlink()
    assert "a.jpg.xmp: second\nWould revert 1 file" in command("undo", photos, "--dry_run").out
    assert "Cannot find b.jpg.xmp" in command("undo", photos).err
    assert tags_of(photos) == {"a.jpg": {"first"}}
    assert not command("undo", photos).err and snapshot(photos) == {"a.jpg": b"1"}
    assert "nothing to undo" in command("undo", photos).out


def test_a_file_that_cannot_be_written_keeps_its_apply_the_last(suggest, photos):
    out = suggest({"a.jpg": b"", "a.xmp": subjects("sky")}, {"a.jpg": ["new"]})
    before = snapshot(photos)
    apply(out)
    (photos / "a.xmp").chmod(0o444)
    assert "undo again" in command("undo", out, status=1).err and status_of(out)["applies"] == 1
    (photos / "a.xmp").chmod(0o644)
    assert undo(out).problems == [] and snapshot(photos) == before


@pytest.fixture
def mixed(suggest, photos, monkeypatch):
    """Suggestions that change one sidecar and make another, and the library before and after."""
    monkeypatch.setattr(finding, "data_folder", lambda: photos.parent / "catalogues")
    out = suggest(
        {"a.jpg": b"1", "a.xmp": sidecar("lightroom"), "b.jpg": b"2"},
        {"a.jpg": ["new"], "b.jpg": ["new"]},
    )
    before = snapshot(photos)
    apply(out)
    after = snapshot(photos)
    undo(out)
    return out, before, after


def crashes(step, out, monkeypatch):
    """Lays out the files as a kill would leave them at each call that reaches the disk."""
    states = []

    def watched(call):
        def run(*arguments, **options):
            states.append(snapshot(out.parent))
            result = call(*arguments, **options)
            states.append(snapshot(out.parent))
            return result

        return run

    with monkeypatch.context() as patch:
        for name in ("fsync", "replace", "unlink", "utime"):
            patch.setattr(os, name, watched(getattr(os, name)))
        step(out)
    states = [state for state, _ in itertools.groupby(states)]
    assert len(states) > 4
    for state in states:
        shutil.rmtree(out.parent)
        yield fill(out.parent, state)


@pytest.mark.parametrize(("killed", "then"), [(apply, []), (apply, [apply]), (undo, [])])
def test_a_kill_at_any_point_loses_nothing(mixed, photos, monkeypatch, killed, then):
    out, before, after = mixed
    if killed is undo:
        apply(out)
    for _ in crashes(killed, out, monkeypatch):
        now = snapshot(photos)
        assert all(now.get(name) in (before.get(name), after[name]) for name in after)
        for step in then:
            assert step(out).problems == [] and snapshot(photos) == after
        assert undo(out).problems == [] and snapshot(photos) == before


def test_a_tag_that_a_killed_undo_took_out_does_not_count_as_deleted(mixed, photos, monkeypatch):
    out, before, after = mixed
    apply(out)
    for _ in crashes(undo, out, monkeypatch):
        with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
            patch.setattr(user_files.Draft, "commit", mock.Mock(side_effect=KeyboardInterrupt))
            apply(out)
        assert apply(out).problems == [] and snapshot(photos).items() >= after.items()
        while status_of(out)["applies"]:
            assert undo(out).problems == []
        assert snapshot(photos) == before


def test_undo_spares_a_tag_that_a_killed_apply_never_wrote(mixed, photos, monkeypatch):
    out, _, _ = mixed

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(user_files.Draft, "commit", mock.Mock(side_effect=KeyboardInterrupt))
        apply(out)
    fill(photos, {"a.xmp": subjects("new")})
    undo(out)
    assert tags_of(photos)["a.jpg"] == {"new"}


@pytest.mark.parametrize("room", range(1, 3))
def test_a_full_disk_stops_with_every_file_whole(mixed, photos, monkeypatch, room):
    out, before, after = mixed
    calls = itertools.count(1)

    def fsync(_):
        if next(calls) >= room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(tagjax.InputError, match="No space"):
        patch.setattr(os, "fsync", fsync)
        apply(out)
    assert all(data in (before.get(name), after[name]) for name, data in snapshot(photos).items())
    assert undo(out).problems == [] and snapshot(photos) == before


def test_a_managers_write_in_the_meantime_is_not_overwritten(mixed, photos, monkeypatch):
    monkeypatch.setattr(shutil, "copystat", lambda *_: fill(photos, {"a.xmp": subjects("mine")}))
    assert "another program" in apply(mixed[0]).problems[0]
    assert tags_of(photos) == {"a.jpg": {"mine"}, "b.jpg": {"new"}}


def test_a_full_disk_under_the_catalogue_stops_before_any_file_changes(mixed, photos):
    out, before, _ = mixed
    answer(out, "yes", ["a.jpg"], "long " * 5000)
    with opening.opened(out) as library:
        library.catalogue.read("PRAGMA max_page_count = 1")  # It can grow no more.
        with pytest.raises(tagjax.InputError, match=r"disk is full; stopped after 0 files"):
            applying.apply(library)
    assert snapshot(photos) == before


def test_two_applies_do_not_run_at_once(mixed, photos):
    with opening.opened(photos) as library, journal.locked(library):
        assert "at work" in command("apply", mixed[0], "--all", status=2).err
