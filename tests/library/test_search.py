"""`tagjax search`, and the proposals of synonyms."""

import json

import numpy as np
import pytest
from PIL import Image

from tagjax import backbones, types
from tagjax.io import wordnet
from tagjax.library.learning import synonyms
from tests.api.test_embedding import TINY, write_gain
from tests.commands import clusters, command, in_tmp_path, write_table  # noqa: F401


def search(*arguments):
    lines = [json.loads(line) for line in command("search", *arguments).out.splitlines()]
    assert [x["score"] for x in lines] == sorted((x["score"] for x in lines), reverse=True)
    return [int(line["image"][:-4]) for line in lines]


def test_a_tag_finds_its_images_and_then_those_like_them(tmp_path):
    write_table(tmp_path / "t.jsonl", *clusters())
    assert search("t.jsonl", "A2", "--features=t.npy") == list(range(2, 120, 6))
    assert search("t.jsonl", "--features=t.npy", "--top=2", "a2", "c2") == [8, 14]
    like = search("t.jsonl", "--features=t.npy", "--like=3.jpg", "--like=./9.jpg", "--top=18")
    assert sorted(like) == list(range(15, 120, 6))


def test_a_level_of_a_hierarchy_is_found_and_a_near_spelling_is_named(tmp_path):
    tagged, features = clusters()
    names = {"a0": "Animals|Dog", "a1": "Animals|Birds|Gull", "a2": "Animalsque"}
    tagged = {image: [names.get(tag, tag) for tag in tags] for image, tags in tagged.items()}
    write_table(tmp_path / "t.jsonl", tagged, features)
    for words, subjects in {"animals": {0, 1}, "dog": {0}, "Animals|Birds": {1}}.items():
        found = search("t.jsonl", words, "--features=t.npy", f"--top={19 * len(subjects)}")
        assert sorted(found) == [row for row in range(114) if row % 6 in subjects]
    assert (
        "'Animals|Dog'?" in command("search", "t.jsonl", "dogs", "--features=t.npy", status=2).err
    )


def test_words_are_matched_by_a_backbone_with_a_text_side(tmp_path, monkeypatch):
    tagged, features = clusters()
    features -= features.mean(axis=0)
    write_table(tmp_path / "t.jsonl", dict.fromkeys(tagged, ()), features)
    monkeypatch.setitem(backbones.BACKBONES, "tiny", TINY._replace(width=16, text=object()))
    monkeypatch.setattr(
        "tagjax.library.learning.search.embed_words", lambda *_, **__: features[[4]]
    )
    found = search("t.jsonl", "a", "red", "fox", "--features=t.npy", "--backbone=tiny")
    assert sorted(found) == list(range(4, 120, 6))


def test_an_example_may_be_any_image_file(photo_folder, tmp_path, monkeypatch):
    monkeypatch.setitem(backbones.BACKBONES, "tiny", TINY)
    write_gain(tmp_path, 1)
    Image.new("RGB", (30, 20), (20, 20, 230)).save("sea.png")
    flags = "--backbone=tiny", f"--weights={tmp_path}"
    assert sorted(search("photos", "--like=sea.png", "--top=5", *flags)) == [1, 3, 5, 7, 9]
    assert sorted(search("photos", "--like=photos/0.png", "--top=4", *flags)) == [2, 4, 6, 8]


@pytest.mark.parametrize(
    ("rare", "frequent", "reason"),
    [
        ("ocan", "ocean", "typo"),
        ("flwoer", "flower", "typo"),
        ("dof", "Depth of Field", "abbreviation"),
        ("cafe", "café", "spelling"),
        ("newyork", "New York", "spelling"),
        ("cities", "city", "spelling"),
        ("2018", "2019", None),
        ("f1.4", "f14", None),
        ("cat", "car", None),
        ("gull", "mull", None),
        ("fawn", "dawn", None),
        ("duck", "dusk", None),
        ("mountein", "mountain", "typo"),
        ("People|Paris", "Places|Paris", None),
    ],
)
def test_merges_are_proposed_by_name(rare, frequent, reason):
    tags = types.as_tags(np.eye(2)[[0] + [1] * 9])
    assert synonyms.propose([rare, frequent], tags, None) == ([(0, 1, reason)] if reason else [])


def test_images_tell_synonyms_from_near_spellings():
    subjects = np.repeat([0, 0, 1, 2], [10, 20, 5, 30])
    tags = types.as_tags(np.repeat(np.eye(4), [10, 20, 5, 30], axis=0))
    found = synonyms.propose(["puppy", "dog", "coat", "boat"], tags, np.eye(3)[subjects])
    assert found == [(0, 1, "synonym")]


def test_a_word_in_the_dictionary_is_no_typo():
    if not (words := wordnet.find()):
        pytest.skip("needs WordNet")
    tags = types.as_tags(np.eye(2)[[0] + [1] * 9])
    assert not synonyms.propose(["bride", "bridge"], tags, None, words)
    assert synonyms.propose(["oxean", "ocean"], tags, None, words) == [(0, 1, "typo")]
