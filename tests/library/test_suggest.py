"""`tagjax suggest` and `tagjax fit`, on generated collections."""

import json
import os
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from PIL import Image

import tagjax
from tagjax import backbones, types
from tagjax.io.photos import images
from tagjax.io.storage.feature_cache import FeatureCache
from tagjax.library import cache, tag_lists
from tagjax.library.catalogue.records import Limits
from tagjax.library.learning import scoring
from tests.api.test_embedding import TINY, write_gain
from tests.commands import (  # noqa: F401
    CHEAP,
    clusters,
    command,
    in_tmp_path,
    read_csv,
    status_of,
    suggested,
    write_table,
)
from tests.helpers import FIXTURES

TABLE = "t.jsonl", "--features=t.npy", "--method=jec"


@pytest.fixture
def table(tmp_path):
    write_table(tmp_path / "t.jsonl", *clusters())


@pytest.fixture
def tiny(photo_folder, tmp_path, monkeypatch):
    """The flags for a backbone that sees the mean colour, and two images to find tags for."""
    monkeypatch.setitem(backbones.BACKBONES, "tiny", TINY)
    write_gain(tmp_path, 1)
    for name in ("8.txt", "9.txt"):
        (photo_folder / name).unlink()
    return "--backbone=tiny", f"--weights={tmp_path}", "--method=jec"


@pytest.fixture
def touched(monkeypatch):
    """Gives the images that were decoded, and those that were read whole, since it last did."""
    decoded, read = [], []
    decode, take = images.decode, cache.take_fingerprint
    monkeypatch.setattr(images, "decode", lambda *args: decoded.append(args[1]) or decode(*args))
    monkeypatch.setattr(
        cache, "take_fingerprint", lambda path: read.append(path.name) or take(path)
    )
    monkeypatch.setattr(cache, "SETTLED_AFTER", 0)

    def since():
        names = sorted(decoded), sorted(name for name in read if name.endswith(".png"))
        decoded.clear()
        read.clear()
        return names

    return since


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_suggest_apply_and_undo_leave_the_folder_as_it_was(photo_folder, tiny):
    before = contents(photo_folder)
    done = command("suggest", photo_folder, "--out=o", "--top=2", *tiny)
    assert contents(photo_folder) == before
    assert "20 suggestions for 10 of 10 images" in done.out and "8 tagged images" in done.err
    found = suggested(Path("o"))
    assert sorted(found["8.png"]) == ["red", "warm"] and sorted(found["9.png"]) == ["blue", "cold"]
    command("apply", "o", "--all")
    assert '"8.png", "tags": ["red", "warm"]' in command("tags", photo_folder).out
    command("undo", "o")
    assert contents(photo_folder) == before


def test_the_default_method_needs_no_images_and_says_how_sure_it_is(table):
    done = command("suggest", "t.jsonl", "--features=t.npy", "--out=o", "--min_confidence=0.5")
    rows = read_csv(Path("o/suggestions.csv"))
    assert all(0.5 <= float(confidence) <= 1 for _, _, confidence in rows)
    assert {(f"{i}.jpg", f"a{i % 6}") for i in range(114, 120)} <= {tuple(row[:2]) for row in rows}
    assert all(int(image[:-4]) % 6 == int(tag[1]) for image, tag, _ in rows)
    assert not done.err


def test_broken_images_are_listed_and_a_second_run_reads_none(photo_folder, tiny, touched):
    (photo_folder / "5.png").write_bytes(b"not an image")
    shutil.copy(photo_folder / "5.png", photo_folder / "copy.png")
    first = command("suggest", photo_folder, "--out=o", *tiny)
    assert touched()[0] == [f"{i}.png" for i in range(10)]  # Once, for features and thumbnail.
    assert "Skipped: 5.png" in first.err and "Skipped: copy.png" in first.err
    assert suggested(Path("o")).keys() == {"8.png", "9.png"}

    second = command("suggest", photo_folder, "--out=p", *tiny)
    assert touched() == ([], []) and second.err.count("Skipped: ") == 2
    assert suggested(Path("o")) == suggested(Path("p"))


def test_a_change_is_noticed_even_if_size_and_date_stay(photo_folder, tiny, touched):
    path = photo_folder / "8.png"
    Image.new("RGB", (36, 24), "red").save(path, "BMP")
    command("suggest", photo_folder, "--out=o", "--top=2", *tiny)
    touched()
    status = path.stat()
    Image.new("RGB", (36, 24), "blue").save(path, "BMP")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    command("suggest", photo_folder, "--out=o", "--top=2", *tiny)
    assert [set(names) for names in touched()] == [{"8.png"}, {"8.png"}]
    assert sorted(suggested(Path("o"))["8.png"]) == ["blue", "cold"]


def test_a_renamed_folder_is_not_read_again(photo_folder, tiny, touched):
    command("suggest", photo_folder, "--out=o", *tiny)
    touched()
    command("suggest", photo_folder.rename("renamed"), "--out=p", *tiny)
    assert touched() == ([], [])


def test_a_file_that_has_just_been_written_gets_no_stamp(photo_folder, monkeypatch):
    monkeypatch.setattr(cache, "SETTLED_AFTER", 3600)
    path = photo_folder / "0.png"
    assert cache.fingerprint_keys(path, cache.stamp(path)) == []


def test_an_interrupted_run_keeps_its_work(photo_folder, tiny, touched, monkeypatch):
    put = FeatureCache.put

    def put_and_stop(*arguments):
        put(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(FeatureCache, "put", put_and_stop)
        command("suggest", photo_folder, "--out=o", *tiny, status=130)
    touched()
    command("suggest", photo_folder, "--out=o", *tiny)
    assert len(touched()[0]) == 10 - TINY.batch_size


def test_results_inside_the_source_are_not_read_back(photo_folder):
    before = command("tags", photo_folder).out
    for out in (photo_folder / "review", photo_folder):
        command("suggest", photo_folder, f"--out={out}", CHEAP)
        assert command("tags", photo_folder).out == before


def test_a_rejected_tag_makes_way_for_the_next(table):
    command("suggest", *TABLE, "--out=o", "--top=2")
    best, second = suggested(Path("o"))["0.jpg"]
    Path("r.csv").write_text(f"image,tag,confidence,decision\n0.jpg,{best.upper()},1,reject\n")
    command("apply", "o", "--accepted=r.csv")
    command("suggest", *TABLE, "--out=o", "--top=2")
    found = suggested(Path("o"))
    assert best == "c0" and found["0.jpg"][0] == second and best not in found["0.jpg"]
    assert {len(tags) for tags in found.values()} == {2}


def test_ignored_tags_are_not_suggested(table):
    done = command(
        "suggest", *TABLE, "--out=o", "--top=3", "--ignore_tags=C?", "--ignore_tags=a0,z"
    )
    tags = {tag for tags in suggested(Path("o")).values() for tag in tags}
    assert "b0" in tags and not any(tag[0] == "c" or tag == "a0" for tag in tags)
    assert "'z', which matches no tag" in done.err


@pytest.mark.parametrize(
    ("lists", "expected"),
    [
        (["19??, ÉTÉ"], {"1999", "été"}),
        (["people"], {"people|anna", "anna"}),
        (["People|*"], {"people|anna", "anna"}),
        (["anna"], {"people|anna", "anna"}),
        (["Paris, France"], {"paris, france"}),
        (['"Paris, France",c++', "[x]"], {"paris, france", "c++", "[x]"}),
    ],
)
def test_how_tags_are_named(lists, expected):
    vocabulary = ["1999", "19990", "Été", "People|Anna", "Anna", "Hanna", "Paris, France", "Paris"]
    assert tag_lists.ignored(lists, [*vocabulary, "C++", "[x]", "x"]) == expected


def test_a_path_is_suggested_without_its_redundant_leaf(photo_folder, tiny):
    for i in range(0, 8, 2):
        (photo_folder / f"{i}.txt").write_text("Colours|red, red, warm")
    command("suggest", photo_folder, "--out=o", "--top=3", *tiny)
    found = suggested(Path("o"))["8.png"]
    assert "Colours|red" in found and "red" not in found


def test_a_threshold_replaces_the_methods_own_and_rankings_are_rescaled():
    def predict(top):
        return types.Suggestions([np.arange(4)[: top or 1]], [np.array(scores)[: top or 1]])

    def select(is_calibrated, *limits):
        return dict(*scoring.select(predict, is_calibrated, Limits(*limits), [()]))

    scores = [0.9, 0.4, 0.2, 0.1]
    assert [*select(True, None, 0.2)] == [0, 1, 2] and [*select(True, 2, 0.2)] == [0, 1]
    scores = [3, 1, 0, -1]
    assert select(False, 4) == {0: 1, 1: 0.5, 2: 0.25, 3: 0}


def test_a_tag_that_is_out_of_place_is_listed_and_kept(tmp_path):
    tagged, features = clusters()
    tagged["7.jpg"].append("a4")
    for row in range(0, 120, 5):  # It cannot be seen, so it is never out of place.
        tagged[f"{row}.jpg"].append("2019")
    write_table(tmp_path / "t.jsonl", tagged, features)
    assert "1 doubtful tag:" in command("suggest", *TABLE, "--method=", "--out=o").out
    assert read_csv(Path("o/doubtful.csv")) == [["7.jpg", "a4", mock.ANY]]
    command("apply", "o", "--accepted=o/doubtful.csv", status=2)
    command("apply", "o", "--all")
    assert "a4" in json.loads(Path("o/completed.jsonl").read_text().splitlines()[7])["tags"]


def test_a_saved_model_brings_its_backbone(photo_folder, tiny):
    command("fit", photo_folder, "--model=m", *tiny)
    shutil.rmtree(photo_folder)
    Path("new").mkdir()
    Image.new("RGB", (30, 20), (20, 20, 230)).save("new/sea.png")
    Path("new/sea.txt").write_text("BLUE, holiday")
    other = "suggest", "new", "--model=m", "--out=o"
    command(*other, "--top=1", tiny[1])
    assert suggested(Path("o")) == {"sea.png": ["cold"]}
    assert "with tiny" in command(*other, "--backbone=resnet18", status=2).err
    assert "with jec" in command(*other, "--method=lsr", status=2).err
    tagjax.save(tagjax.fit("jec", np.eye(3), np.eye(3)), "m")
    assert "does not name its backbone" in command(*other, status=2).err


def test_a_saved_model_writes_the_other_collections_spelling(table, tmp_path):
    command("fit", *TABLE, "--model=m")
    features = clusters(seed=1)[1][:2]
    write_table(tmp_path / "u.jsonl", {"x.jpg": ["B0", "unknown"], "y.jpg": ["A0"]}, features)
    other = "suggest", "u.jsonl", "--model=m", "--out=o", "--top=1"
    command(*other, "--features=u.npy", "--ignore_tags=c?")
    assert suggested(Path("o"))["x.jpg"] == ["A0"]
    assert "--features" in command(*other, "--features=", status=2).err


def test_a_table_that_a_person_has_edited_is_never_replaced(table):
    command("suggest", *TABLE, "--out=o", "--top=1")
    path = Path("o/suggestions.csv")
    path.write_text(edited := "".join(path.read_text().splitlines(keepends=True)[:3]))
    done = command("suggest", "t.jsonl", "--out=o", "--top=2")
    assert path.read_text() == edited and "has been edited" in done.err
    assert len(read_csv(Path("o/suggestions.new.csv"))) == 240
    assert "--accepted=" in command("apply", "o", "--all", status=2).err
    assert "Added 2 tags" in command("apply", "o", f"--accepted={path}").out


def test_flags_are_remembered_until_they_are_emptied(photo_folder, tiny):
    command("suggest", photo_folder, *tiny, "--ignore_tags=red", "--propensity=0.9")
    command("suggest", photo_folder, "--out=o", "--top=2")
    settings = status_of(photo_folder)["settings"]
    assert (settings["backbone"], settings["propensity"]) == ("tiny", 0.9)
    assert suggested(Path("o"))["8.png"][0] == "warm" and "red" not in suggested(Path("o"))["8.png"]
    command("suggest", photo_folder, "--method=jce", status=2)
    command("suggest", photo_folder, "--out=o", "--top=2", "--ignore_tags=", "--propensity=")
    assert sorted(suggested(Path("o"))["8.png"]) == ["red", "warm"]
    assert status_of(photo_folder)["settings"].keys() == {"backbone", "weights", "method"}


def test_features_of_zeros_are_refused(table):
    np.save("t.npy", np.zeros((120, 4)))
    assert "is zero" in command("suggest", *TABLE, status=2).err


def test_a_new_tag_is_found_by_its_name(tmp_path, monkeypatch):
    tagged, features = clusters()
    features -= features.mean(axis=0)
    tagged = {image: [tag for tag in tags if tag[1] != "5"] for image, tags in tagged.items()}
    write_table(tmp_path / "t.jsonl", tagged, features)
    monkeypatch.setitem(backbones.BACKBONES, "tiny", TINY._replace(width=16, text=object()))

    def embed_words(words, *_, **__):  # A generated text side: a name is its cluster's centre.
        return np.array([features[int(word[-1]) :: 6].mean(axis=0) for word in words])

    monkeypatch.setattr("tagjax.library.learning.features.embed_words", embed_words)
    flags = "--features=t.npy", "--backbone=tiny", "--new_tags=Animals|fox 5,A0", "--top=1"
    command("suggest", "t.jsonl", "--out=o", *flags)
    foxes = {image for image, tags in suggested(Path("o")).items() if "Animals|fox 5" in tags}
    assert foxes >= {f"{i}.jpg" for i in range(5, 120, 6)}


def test_a_model_of_an_earlier_release_still_names_its_backbone():
    model = shutil.copytree(FIXTURES / "command_v1" / "model", "m")
    np.save("f.npy", np.load(FIXTURES / "cache_v1" / "expected.npy"))
    given = "suggest", FIXTURES / "cache_v1", f"--model={model}", "--features=f.npy", "--out=o"
    assert "with dinov2_small" in command(*given, "--backbone=resnet18", status=2).err
    command(*given, "--top=1")
    assert suggested(Path("o")) == {"gradient.png": ["gradient"]}
    Path("m/origin.json").write_text("{")
    assert "origin.json" in command(*given, status=2).err
