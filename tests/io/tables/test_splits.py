"""Splits and confirmed negatives in a table, and two tables in one vocabulary."""

import json

import pytest

import tagjax
from tagjax.config import experiment, row


@pytest.fixture
def read(tmp_path):
    def read(text, name="tags.csv", **arguments):
        (tmp_path / name).write_text(text)
        return tagjax.read(tmp_path / name, **arguments)

    return read


def pairs(collection, tags):
    found = zip(*tags.nonzero(), strict=True)
    return {(collection.images[i], collection.vocabulary[j]) for i, j in found}


@pytest.mark.parametrize(
    "text",
    [
        "image,tags,split\na,sea,train\nb,sky,TEST\nc,sea,train",
        "image,Subset,tag\na,training,sea\nb,test,sky\nc,training,sea",
        "image,sea,sky,is_test\na,1,0,0\nb,0,1,1\nc,1,0,0",
        "image,sea,sky,is_train\na,1,0,True\nb,0,1,False\nc,1,0,True",
    ],
)
def test_a_split_column_is_the_split_and_no_tag(read, text):
    found = read(text)
    assert found.vocabulary == ("sea", "sky") and found.test.tolist() == [False, True, False]


def test_json_rows_have_a_split_and_absent_tags(read):
    rows = [
        {"image": "a", "tags": ["sea"], "absent": ["sky"], "split": "val"},
        {"image": "b", "tags": ["sky"], "split": "test"},
    ]
    found = read("\n".join(map(json.dumps, rows)), "tags.jsonl")
    assert found.validation.tolist() == [True, False] and found.test.tolist() == [False, True]
    assert pairs(found, found.absent) == {("a", "sky")}


@pytest.mark.parametrize(
    ("rows", "cause", "test"),
    [
        ("a,sea,A\nb,sky,B", "'A', not train", []),
        ("a,sea,extra\nb,sky,Test2017", "'extra', not train|for train", [False, True]),
        ("a,x,test\na,y,train", "both for", [True]),
    ],
)
def test_an_unclear_split_is_reported_and_keeps_its_test_images(read, rows, cause, test):
    with pytest.warns(UserWarning, match=cause):
        found = read(f"image,tags,split\n{rows}").test
    assert ([] if found is None else found.tolist()) == test


@pytest.mark.parametrize(
    "text",
    [
        "image,sea,sky\na,1,-1\nb,0,1",
        "image,tags,absent\na,sea,sky\nb,sky,",
        "image,tag,present\na,sea,1\na,sky,0\nb,sky,1",
        "ImageID,Label,Confidence\na,sea,1\na,sky,0\nb,sky,1",
    ],
)
def test_confirmed_negatives_are_absent(read, text):
    found = read(text)
    assert pairs(found, found.tags) == {("a", "sea"), ("b", "sky")}
    assert pairs(found, found.absent) == {("a", "sky")}


def test_minus_one_is_zero_in_a_table_that_has_no_other(read):
    assert read("image,sea,sky\na,1,-1\nb,-1,1").absent is None


def test_a_table_is_read_in_anothers_vocabulary(read):
    with pytest.warns(UserWarning, match="not in the vocabulary: sun"):
        found = read("image,tags\na,Sky;sun", vocabulary=["sky", "sea"])
    assert found.tags.toarray().tolist() == [[1, 0]]


def test_two_tables_are_one_experiment(tmp_path):
    (tmp_path / "train.csv").write_text("image,tags\na,sea;sky\nb,sky\nc,sky;sun")
    (tmp_path / "test.csv").write_text("image,tags\nd,Sky\ne,sky;cloud")
    rows, test = [row("most_frequent", top=1)], tmp_path / "test.csv"
    config = experiment(tmp_path / "train.csv", rows, test_source=test, protocol="annotation")
    results = tagjax.run(config, tmp_path / "run")
    assert results["sizes"] == {"fitted": 3, "measured": 2}
    assert results["metrics"]["most_frequent"]["R"] == 0.5
