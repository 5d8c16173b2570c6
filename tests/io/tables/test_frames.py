"""Frames, Hugging Face data sets and Parquet, in and out."""

import contextlib
import io
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from PIL import Image
from pyarrow import parquet

import tagjax
from tests.commands import in_tmp_path  # noqa: F401
from tests.io.tables.test_writing import retagged, workbook
from tests.libraries import fill, tags_of

pytestmark = pytest.mark.filterwarnings("ignore:Passed over", "ignore:Every tag")
# Columns, and what "a-p a+q b+r" makes of them.
LAYOUTS = {
    "lists": ({"tags": [["p"], None, ["q", "p"]]}, {"tags": [["q"], ["r"], ["q", "p"]]}),
    "text": ({"tags": ["p", None, "q;p"]}, {"tags": ["q", "r", "q;p"]}),
    "marks": (
        {"q": [False, False, True], "p": [1, 0, 1]},
        {"q": [True, False, True], "p": [0, 0, 1], "r": [False, True, False]},
    ),
}


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, datasets.Dataset.from_dict])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_frame_comes_back_as_its_own_kind(make, layout):
    others = {"width": [1.5, 2.5, 3.5], "image": ["a", "b", "c"], "vector": [[0.5]] * 3}
    before, after, same = (make(others | LAYOUTS[layout][x]) for x in (0, 1, 0))
    found = retagged(before, "a-p a+q b+r")
    assert type(found) is type(before)
    for got, expected in ((found, after), (before, same)):
        if make is pd.DataFrame:
            pd.testing.assert_frame_equal(got, expected)
        elif isinstance(got, datasets.Dataset):
            assert (got.features, got[:]) == (expected.features, expected[:])
        else:
            assert got.equals(expected) and got.schema == expected.schema


def test_pandas_keeps_its_index_and_its_dtypes():
    frame = pd.DataFrame({"label": pd.Categorical(["p", "q"]), "n": np.int8([3, 4])}, ["a", "b"])
    found = retagged(frame, "b+r")
    assert found.index.tolist() == ["a", "b", "b"] and found.label.tolist() == ["p", "q", "r"]
    assert found.dtypes.astype(str).tolist() == ["category", "int8"]


def test_a_multi_hot_vector_stays_one():
    frame = pd.DataFrame({"image": ["a", "b"], "labels": list(np.float32([[0, 0, 1], [1, 0, 0]]))})
    assert tagjax.read(frame).vocabulary == ("0", "1", "2")
    found = retagged(frame, "a+1").labels[0]
    assert found.tolist() == [0, 1, 1] and found.dtype == np.float32


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl", "t.json", "t.parquet"])
def test_a_frame_can_be_written_to_a_file(name):
    fill(Path(), {"images/x/a.png": b"A", "images/b.jpg": b"B"})
    frame = pd.DataFrame({"id": ["a", "b"], "tags": [("p", "q, r"), ()], "n": [1, -2]})
    retagged(frame, "b+p", name, image_root="images")
    found = tagjax.read(name, image_root="images")
    assert found.tags.toarray().tolist() == [[1, 1], [1, 0]]
    assert found.open("images/x/a.png").read() == b"A"


def dataset(labels, feature):
    images = [Image.new("RGB", (4, 3), (n, 0, 0)) for n in range(len(labels))]
    features = datasets.Features({"image": datasets.Image(), "labels": feature})
    return datasets.Dataset.from_dict({"image": images, "labels": labels}, features)


def test_a_data_set_has_its_class_names_its_images_and_its_splits():
    classes = datasets.List(datasets.ClassLabel(names=["z", "unused", "p;q"]))
    parts = {
        "train": dataset([[2], [], [0]], classes).select([2, 0]),
        "test": dataset([[0]], classes),
    }
    photos = tagjax.read(datasets.DatasetDict(parts))
    assert photos.vocabulary == ("z", "unused", "p;q") and photos.test.tolist() == [0, 0, 1]
    assert Image.open(photos.open(photos.images[0])).getpixel((0, 0)) == (2, 0, 0)
    found = retagged(datasets.DatasetDict(parts), "a+p;q b+new")
    assert found["train"]["labels"] == [[0, 2], [2, 3]] and found["test"][:] == parts["test"][:]
    assert found["train"].features["labels"].feature.names == ["z", "unused", "p;q", "new"]


def test_a_single_class_can_be_swapped_but_not_joined():
    single = dataset([0, -1], datasets.ClassLabel(names=["p", "q"]))
    assert retagged(single, "a-p a+q b+p")["labels"] == [1, 0]
    with pytest.raises(tagjax.InputError, match="row 0: the image would have two tags"):
        retagged(single, "a+q")


def test_a_data_sets_parquet_file_is_one_again():
    before = dataset([[1], [0]], datasets.List(datasets.ClassLabel(names=["q", "p"])))
    parquet.write_table(before.data.table, "t.parquet", compression="zstd")
    assert tags_of(Path("t.parquet")) == {"0": {"p"}, "1": {"q"}}
    retagged("t.parquet", "a+q", "new.parquet")
    after = datasets.Dataset(parquet.read_table("new.parquet"))
    assert after.features == before.features and after["labels"] == [[1, 0], [0]]
    assert after[1]["image"] == before[1]["image"]
    assert parquet.read_metadata("new.parquet").row_group(0).column(0).compression == "ZSTD"


@pytest.mark.parametrize("name", ["t.parquet", "t.xlsx"])
def test_a_damaged_binary_table_is_read_or_refused(name):
    pd.DataFrame({"image": ["a", "b"], "tags": [["p"], ["q"]]}).to_parquet(file := io.BytesIO())
    data = workbook(("image", "tags"), ("a", "p")) if name == "t.xlsx" else file.getvalue()
    random, read = np.random.default_rng(0), 0
    for _ in range(40):
        damaged = bytearray(data)
        damaged[random.integers(len(data))] ^= 1 << int(random.integers(8))
        Path(name).write_bytes(damaged)
        with contextlib.suppress(tagjax.InputError):
            retagged(name, "a+r", f"new_{name}")
            read += 1
    assert 0 < read < 40
