"""From a frame to a model and back, with what a notebook shows on the way."""

import base64
import io
import pickle

import lxml.html
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import tagjax
from tagjax import types
from tests.commands import read_csv
from tests.helpers import clustered

FEATURES, TAGS = clustered()
NAMES = [f"<b>{tag}" for tag in range(20)]


@pytest.fixture(scope="module")
def photos():
    frame = pd.DataFrame(TAGS.astype(int), columns=NAMES)
    frame.iloc[0, 0], frame.iloc[1, 0] = 0, 1  # A missing tag, and a wrong one.
    frame["image"] = [Image.new("RGB", (9, 6), (2 * row, 0, 0)) for row in range(len(frame))]
    return tagjax.read(frame.assign(split=["train"] * 114 + ["test"] * 6))


@pytest.fixture(scope="module")
def model(photos):
    return tagjax.fit("blend", FEATURES, photos)


def test_a_test_split_is_not_learnt_from(photos, model):
    assert model.vocabulary == tuple(NAMES) and not model.tags[photos.test].nnz
    assert (model.tags[~photos.test] != photos.tags[~photos.test]).nnz == 0


def test_suggestions_are_a_pair_a_matrix_and_a_frame(photos, model):
    tags, scores = found = tagjax.complete(model, top=2, rows=[5, 0])
    assert found.matrix().shape == (2, 20) and found.matrix().nnz == 4
    assert found.matrix()[1, tags[1]].toarray().tolist() == scores[1].tolist()
    assert found.frame().iloc[2].tolist() == [photos.images[0], NAMES[0], scores[1][0]]
    assert tagjax.predict(model, FEATURES[:2], top=1).frame().image.tolist() == [0, 1]
    features = types.from_backbone(FEATURES, None, photos)
    assert tagjax.predict(model, features, top=1).frame().image.tolist() == list(photos.images)
    assert pickle.loads(pickle.dumps((found, model)))[0].matrix().shape == (2, 20)


def test_the_list_of_changes_says_how_sure_and_who(photos, model, tmp_path):
    tags = photos.tags.toarray()
    tags[0, 0], tags[1, 0], tags[2, 19] = 1, 0, 1
    tagjax.write(photos, tags, tmp_path / "t.parquet", model=tagjax.update(model, [2], [19], [1]))
    added, removed, answered = rows = read_csv(tmp_path / "t.changes.csv")
    assert [row[2::2] for row in rows] == [
        ["added", "unattended"],
        ["removed", "unattended"],
        ["added", "person"],
    ]
    assert float(removed[3]) < 0.5 < float(added[3]) < float(answered[3]) == 1
    written = tagjax.read(tmp_path / "t.parquet")
    assert (written.tags.toarray() == tags).all() and written.load("1") == photos.load("1")


def test_suggestions_are_added_to_the_tags(photos, model):
    with pytest.warns(UserWarning, match="test split"):
        found = tagjax.write(photos, tagjax.complete(model, top=5))[NAMES].to_numpy()
    np.testing.assert_array_equal((found - photos.tags.toarray()).sum(axis=1), 5 * ~photos.test)
    found = tagjax.write(photos, tagjax.complete(model, top=1, rows=[6, 0]))[NAMES].to_numpy()
    assert (found - photos.tags.toarray()).nonzero()[0].tolist() == [0, 6]


def test_a_notebook_shows_thumbnails_and_tags_as_text(photos, model):
    for value in (photos, model, tagjax.complete(model, top=1)):
        page = lxml.html.fromstring(value._repr_html_())
        first = page.find(".//img")
        pixels = Image.open(io.BytesIO(base64.b64decode(first.get("src").partition(",")[2])))
        assert pixels.getpixel((0, 0))[0] == pytest.approx(2 * int(first.get("alt")), abs=6)
        assert "<b>18" in page.text_content()
    assert "Image 0" in tagjax.predict(model, FEATURES[:1], top=1)._repr_html_()
