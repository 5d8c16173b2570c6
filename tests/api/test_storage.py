import json
import os

import numpy as np
import pytest

import tagjax
from tagjax import types
from tagjax.io.storage import model_files
from tests.helpers import FIXTURES, clustered

FEATURES, TAGS = clustered(12)


@pytest.fixture
def folder(tmp_path):
    names = ["<b>", "=1+1", "東京", *map(str, range(17))]
    tagjax.save(tagjax.fit("most_frequent", None, TAGS, names), tmp_path)
    return tmp_path


SAVED = sorted(FIXTURES.glob("model_v*"))
OLD_BLENDS = [path for path in SAVED if path.match("model_v[12]_blend*")]


@pytest.mark.parametrize("saved", sorted({*SAVED} - {*OLD_BLENDS}), ids=lambda path: path.name)
def test_models_of_every_format_version_still_open(saved):
    scores = tagjax.score(tagjax.load(saved), FEATURES + 0.1, TAGS * (np.arange(20) % 3 == 0))
    np.testing.assert_allclose(scores, np.load(saved / "expected.npy"), atol=5e-3)


@pytest.mark.parametrize("saved", OLD_BLENDS, ids=lambda path: path.name)
def test_an_earlier_blend_is_fitted_again_on_all_that_it_held(saved):
    (header, arrays), model = model_files.read(saved), tagjax.load(saved)
    np.testing.assert_array_equal(model.features["features"], arrays["model/features/features"])
    np.testing.assert_array_equal(model.tags.indices, arrays["model/tags/indices"])
    assert bool(model.state.scorers.visual.names) == any("names/words" in x for x in arrays)
    assert (model.calibration.context is not None) == ("context" in header)
    known = TAGS * (np.arange(20) % 3 == 0)
    scores = tagjax.score(model, FEATURES + 0.1, known), np.load(saved / "expected.npy")
    ours, then = (np.argsort(known - x / 2)[:, :2] for x in scores)
    assert np.mean(np.sort(ours) == np.sort(then)) > 0.9


def test_a_model_of_version_2_keeps_its_answers_and_its_new_tag():
    saved = FIXTURES / "model_v2_blend"
    arrays, scores = model_files.read(saved)[1], tagjax.score(tagjax.load(saved))
    images, tags, fits = (arrays[f"model/answers/{x}"] for x in ("images", "tags", "fits"))
    np.testing.assert_array_equal(scores[images, tags], fits)
    then = np.load(saved / "expected_fitted.npy")
    np.testing.assert_allclose(scores[:, -1], then[:, -1], atol=5e-3)


def test_features_of_another_backbone_are_refused_after_saving_too(tmp_path):
    ours, other = (types.from_backbone(FEATURES, x) for x in ("dinov2_small", "siglip_base"))
    tagjax.save(tagjax.fit("tagvote", ours[:9], TAGS[:9]), tmp_path)
    model = tagjax.load(tmp_path)
    with pytest.raises(tagjax.InputError, match="dinov2_small's features, but was given siglip"):
        tagjax.score(model, other[9:])
    np.testing.assert_array_equal(tagjax.score(model, ours), tagjax.score(model, FEATURES))
    with pytest.raises(tagjax.InputError, match="the words are siglip_base's"):
        tagjax.fit("blend", ours, TAGS, words=other[np.arange(20) % 12])
    with pytest.raises(tagjax.InputError, match="Every feature is zero"):
        tagjax.fit("blend", 0 * FEATURES, TAGS)


def test_saving_again_replaces_the_model_and_nothing_else(folder):
    assert tagjax.load(folder).vocabulary[:3] == ("<b>", "=1+1", "東京")
    (folder / "notes.txt").write_text("mine")
    tagjax.save(tagjax.fit("lsr_tag", None, TAGS, xi=np.float32(1)), folder)
    assert tagjax.load(folder).method == "lsr_tag"
    assert sorted(path.suffix for path in folder.iterdir()) == [".json", ".safetensors", ".txt"]


@pytest.mark.parametrize("failing", [0, 1])
def test_a_full_disk_leaves_the_earlier_model(folder, monkeypatch, failing):
    calls = iter(range(9))

    def fsync(_):
        if next(calls) == failing:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(tagjax.InputError, match="No space left"):
        tagjax.save(tagjax.fit("lsr_tag", None, TAGS), folder)
    assert tagjax.load(folder).method == "most_frequent" and not list(folder.glob(".*"))


def test_someone_elses_model_json_is_not_overwritten(tmp_path):
    (tmp_path / "model.json").write_text('{"layers": 3}')
    with pytest.raises(tagjax.InputError, match="not a tagjax model"):
        tagjax.save(tagjax.fit("most_frequent", None, TAGS), tmp_path)
    assert (tmp_path / "model.json").read_text() == '{"layers": 3}'


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "upgrade tagjax"),
        ({"sha256": "../x"}, "no checksum"),
        ({"method": "lsr"}, "damaged: it lacks"),
        ({"method": "newer"}, "Unknown method"),
        ({"vocabulary": ["a"]}, "vocabulary has 1"),
    ],
)
def test_a_changed_header_is_refused(folder, change, message):
    path = folder / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(tagjax.InputError, match=message):
        tagjax.load(folder)


def test_damaged_or_missing_files_are_refused(folder):
    (arrays,) = folder.glob("*.safetensors")
    arrays.write_bytes(arrays.read_bytes()[:-1] + b"\x55")
    with pytest.raises(tagjax.InputError, match="missing or changed"):
        tagjax.load(folder)
    with pytest.raises(tagjax.InputError, match="There is no model"):
        tagjax.load(folder / "elsewhere")
