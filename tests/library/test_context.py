"""The commands on a generated library of trips, whose files have EXIF."""

import numpy as np
import pytest
from PIL import ExifTags, Image

from tagjax.api import embedding
from tagjax.io import files
from tagjax.library.catalogue import finding
from tests.commands import command, in_tmp_path, suggested  # noqa: F401
from tests.helpers import clustered
from tests.library.owner import answer
from tests.library.test_evaluate import rows_of

FEATURES = clustered(120)[0]


@pytest.fixture(autouse=True)
def library(tmp_path, monkeypatch):
    """Image i is of trip i // 24 and subject i % 6. Trip 4, from a phone, is in a folder apart."""
    for i in range(120):
        trip, exif = i // 24, Image.Exif()
        exif[ExifTags.Base.Model] = "NIKON D90" if trip < 2 else "Canon" if trip < 4 else "Phone"
        exif[ExifTags.Base.DateTime] = f"2020:0{trip + 1}:01 12:00:{i % 24:02}"
        path = tmp_path / ("new" if trip == 4 else f"library/{trip}") / f"{i:03}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        image = Image.new("RGB", (12, 8), (i, 150, 250))
        image.convert("L" if i % 7 == 0 else "RGB").save(path, exif=exif)
        if trip < 4 and i % 24 < 19:
            tags = [f"s{i % 6}", f"place{trip}", *["nikon"] * (trip < 2), *["bw"] * (i % 7 == 0)]
            path.with_suffix(".txt").write_text(", ".join(tags))
    noisy = FEATURES + np.random.default_rng(0).normal(0, 0.8, FEATURES.shape)
    monkeypatch.setattr(
        embedding, "embed", lambda found, *_, **__: noisy[[int(x[-7:-4]) for x in found.images]]
    )


def test_untagged_photos_of_a_trip_get_its_tags(tmp_path):
    command("suggest", "library", "--out=out")
    found = suggested(tmp_path / "out")
    assert {"place0", "nikon", "bw"} == {x for x in found["0/021.png"] if x[0] != "s"}
    assert {"place3"} == {x for x in found["3/095.png"] if x[0] != "s"}


def test_one_command_tags_a_new_folder_from_the_library(tmp_path):
    command("suggest", "new", "--learn_from=library", "--out=out")
    found = suggested(tmp_path / "out")
    assert not {tag for tags in found.values() for tag in tags if tag[0] in "pn"}
    assert [name for name, tags in found.items() if "bw" in tags] == [
        f"{i:03}.png" for i in (98, 105, 112, 119)
    ]
    assert sum(f"s{int(name[:3]) % 6}" in tags for name, tags in found.items()) >= 20
    both = "--learn_from=library", "--model=out/model"
    assert "--learn_from" in command("suggest", "new", *both, "--out=out", status=2).err


def test_another_librarys_answers_count(tmp_path):
    answer(tmp_path / "library", "ignore", (), "bw")
    answer(tmp_path / "library", "merge", (), "s1", "s0")
    command("suggest", "new", "--learn_from=library", "--out=out")
    tags = {tag for tags in suggested(tmp_path / "out").values() for tag in tags}
    assert "s0" in tags and not tags & {"bw", "s1"}


def test_a_saved_model_holds_no_path_and_the_caches_are_private(tmp_path):
    command("fit", "library", "--model=m")
    saved = b"".join(path.read_bytes() for path in (tmp_path / "m").iterdir())
    assert not any(text in saved for text in (bytes(tmp_path), b"021.png", b"latitude"))
    command("suggest", "library")
    private = [*files.cache_folder().rglob("*.sqlite"), files.cache_folder() / "models"]
    private += finding.data_folder().glob("[!.]*.sqlite*")
    assert len(private) > 4 and not any(path.stat().st_mode & 0o077 for path in private)


def test_evaluate_measures_a_new_trip_and_says_what_explains_each_tag():
    out = command("evaluate", "library", "--method=blend", "--by_tag").out
    assert "76 new trip" in out
    (place,), (nikon,), (subject,) = (rows_of(out, tag) for tag in ("place0", "nikon", "s0"))
    assert place[-2:] == ["0%", "by event"] and place[-3] != "0%"
    assert (nikon[-1], subject[-1]) == ("by gear", "yes") and subject[-2] != "0%"
