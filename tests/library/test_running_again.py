"""What a second `suggest` takes from the first, and what makes it fit again."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from tagjax.api import fitting, prediction
from tagjax.io.photos import context, folders
from tagjax.library import cache
from tagjax.library.catalogue import opening
from tagjax.library.review import server
from tests.commands import clusters, command, in_tmp_path, status_of, suggested, write_table  # noqa: F401
from tests.helpers import clustered
from tests.libraries import fill
from tests.library.owner import answer
from tests.library.served import Served

SUGGEST = "suggest", "t.jsonl", "--features=t.npy", "--method=jec", "--out=o", "--top=2"


def spy(monkeypatch, module, name):
    """The positional arguments of each call."""
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *x, **y: calls.append(x) or function(*x, **y))
    return calls


@pytest.fixture
def fitted(monkeypatch):
    return spy(monkeypatch, fitting, "fit")


def test_a_run_with_nothing_new_says_and_writes_the_same_without_jax():
    write_table(Path("t.jsonl"), *clusters())
    first, table = command(*SUGGEST, "--ignore_tags=z"), Path("o/suggestions.csv").read_bytes()
    Path("o/suggestions.csv").unlink()
    code = "import sys; sys.modules['jax'] = None; from tagjax import cli; cli.run()"
    done = subprocess.run([sys.executable, "-c", code, *SUGGEST], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == first and "matches no tag" in first.err
    assert Path("o/suggestions.csv").read_bytes() == table


def test_a_first_run_that_embeds_nothing_imports_no_network_library():
    blocked = "sys.modules |= dict.fromkeys(['flax', 'optax', 'requests'])"
    line = [sys.executable, "-c", f"import sys; {blocked}; from tagjax import cli; cli.run()"]
    done = subprocess.run([*line, "suggest", "sample"], capture_output=True, text=True)
    assert "suggestions for" in done.stdout, done.stderr


@pytest.mark.parametrize(
    ("change", "fits"),
    [
        (x, 2)
        for x in ("tags", "features", "--method=tagvote", "--ignore_tags=c0", "a damaged cache")
    ]
    + [("answer", 1), ("--top=1", 1)],
)
def test_only_what_a_model_learns_from_fits_it_again(change, fits, fitted):
    tagged, features = clusters()
    write_table(Path("t.jsonl"), tagged, features)
    command(*SUGGEST)
    before = suggested(Path("o"))
    if change in ("answer", "a damaged cache"):
        answer(Path("t.jsonl"), "no", ["0.jpg"], "c0")
    if change == "a damaged cache":
        next(cache.model_folder("").glob("*/arrays*")).write_text("")
    for name in ("118.jpg", "119.jpg") * (change == "tags"):
        tagged[name] = ["a0"]
    features[:6] += change == "features"
    write_table(Path("t.jsonl"), tagged, features)
    command(*SUGGEST, *[change] * change.startswith("--"))
    assert len(fitted) == fits and (change == "features" or suggested(Path("o")) != before)


def test_a_few_new_images_are_scored_alone_and_review_then_fits_nothing(fitted, monkeypatch):
    tagged, features = clusters()
    write_table(Path("t.jsonl"), tagged, features)
    command(*SUGGEST, "--method=blend")
    before, completed = suggested(Path("o")), spy(monkeypatch, prediction, "complete")
    new = {"new 0.jpg": [], "new 1.jpg": ["a1"]}
    write_table(Path("t.jsonl"), new | tagged, np.vstack([clustered(2, seed=1)[0], features]))
    assert status_of("t.jsonl")["changed"]["new"] == 2
    command("suggest", "t.jsonl", "--out=o", "--top=2")
    after = suggested(Path("o"))
    assert sorted(after.pop("new 1.jpg")) == ["b1", "c1"] and after.pop("new 0.jpg")[0][1] == "0"
    assert after == before and not completed

    with opening.opened(Path("o")) as library, server.serving(library, 0) as (address, _):
        served = Served(Path(), Path("o"), address)
        assert served.tag("a0")["ranked"][120] > 0.5
        served.post("step", {"id": "1", "kind": "no", "ids": [121], "tags": ["a0"]})
        assert served.tag("a0")["answers"] == {120: "no"}
    assert len(fitted) == 1


def test_only_changed_files_are_read_and_status_says_what_changed(photos, monkeypatch):
    def save(row, camera):
        exif = Image.Exif()
        exif[ExifTags.Base.Model] = camera
        Image.new("RGB", (12, 8), (20 * row, 150, 250)).save(photos / f"{row}.jpg", exif=exif)

    monkeypatch.setattr(cache, "SETTLED_AFTER", 0)
    fill(photos, {f"{row}.txt": "sea, sky" for row in range(5)})
    for row in range(10):
        save(row, "Canon")
    command("suggest", photos, "--method=most_frequent")
    cameras, tags = (
        spy(monkeypatch, context, "camera_fields"),
        spy(monkeypatch, folders, "read_tags"),
    )
    assert not any(status_of(photos)["changed"].values()) and not cameras and not tags
    save(7, "Nikon")
    save(10, "Nikon")
    fill(photos, {"0.txt": "sea"})
    (photos / "8.jpg").rename(photos / "eight.jpg")
    (photos / "9.jpg").unlink()
    assert "1 new, 1 moved, 1 retagged, 1 missing" in command("status", photos).out
    assert {photo.stem for photo, *_ in cameras} == {"0", "7", "10", "eight"}
    assert {photo.stem for photo, *_ in tags} == {"0", "7", "10", "eight"}
