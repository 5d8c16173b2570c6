"""Stemming and filtering by WordNet, and its synonyms."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import tagjax
from tagjax import types
from tagjax.config import experiment, row
from tagjax.io import raw_tags, wordnet
from tagjax.library.learning import synonyms
from tagjax.runner.data import Data


@pytest.fixture
def words():
    return wordnet.find() or pytest.skip("needs WordNet")


def test_tags_get_their_base_forms(words):
    expected = {
        **{"Clouds": "cloud", "geese": "goose", "cities": "city", "benches": "bench"},
        **{"eyes": "eye", "eye": "eye", "stairs": "stairs", "news": "news", "new": "new"},
        **{"grass": "grass", "building": "building", "build": "build", "jumped": "jump"},
        **{"Polar Bears": "polar bear", "abandoned": "abandoned", "d80": None, "abigfave": None},
    }
    stem = raw_tags.stemmer(words, list(expected))
    assert {tag: stem(tag) for tag in expected} == expected


def test_a_config_prepares_the_source_and_its_truth_alike(words, tmp_path):
    given = "a,dogs;d80;sky\nb,dog;Dogs\nc,dogs;tree\nd,dog;sky\ne,dog\nf,d80\ng,sky"
    (tmp_path / "given.csv").write_text(f"image,tags\n{given}")
    (tmp_path / "truth.csv").write_text("image,tags\na,dogs\nf,dogs\ng,dogs")
    settings = {"protocol": "real", "truth": tmp_path / "truth.csv", "wordnet": True, "min_uses": 2}
    data = Data(experiment(tmp_path / "given.csv", [row("lsr_tag")], **settings))
    assert data.collection.vocabulary == ("dog", "sky")
    assert types.frequencies(data.collection.tags).tolist() == [5, 3]
    assert data.trial(0, "test").truth.toarray().tolist() == [[1, 0], [1, 0]]


def test_a_missing_or_damaged_wordnet_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("WNSEARCHDIR", str(tmp_path))
    config = experiment("sample", [row("lsr_tag")], wordnet=True)
    with pytest.raises(tagjax.InputError, match="apt install wordnet-base"):
        Data(config)
    (tmp_path / "index.noun").write_text("dog n")
    with pytest.raises(tagjax.InputError, match="damaged"):
        Data(config)


def test_nltks_zip_is_read(tmp_path):
    (folder := tmp_path / "wordnet").mkdir()
    for part in ("noun", "verb", "adj", "adv"):
        (folder / f"index.{part}").write_text("  1 Licence\nox n 2 1 @ 2 0 0001 0002  \n")
        (folder / f"{part}.exc").write_text("oxen ox\n")
    nouns = wordnet._read(Path(shutil.make_archive(folder, "zip", tmp_path, "wordnet")))["noun"]
    assert nouns.senses == {"ox": ["0001", "0002"]} and nouns.bases("oxen") == ["ox"]


def test_a_rarer_sense_is_a_synonym_only_if_the_images_agree(words):
    names = ["automobiles", "car", "machine", "sea", "ocean"]
    counts = [5, 20, 5, 9, 8]
    tags = types.as_tags(np.repeat(np.eye(5), counts, axis=0))
    assert synonyms.propose(names, tags, None, words) == [(0, 1, "wordnet")]
    points = np.repeat(np.eye(3)[[0, 0, 1, 2, 2]], counts, axis=0)
    assert synonyms.propose(names, tags, points, words) == [(0, 1, "wordnet"), (4, 3, "wordnet")]
