"""Lists of keywords, and the table of towns."""

import numpy as np
import pytest

import tagjax
from tagjax import InputError, types
from tagjax.api import meanings, words
from tagjax.io import gazetteer, vocabularies
from tagjax.io.vocabularies import Keyword
from tests.helpers import starter_word

LIGHTROOM = "[WHAT]\n\t{things}\n\tAnimals\n\t\tDog\n\t\t\t{Hound}\n\t\tÉlan\n"
LIGHTROOM += "\n\tsky\nR&B, live\nsky\nSKY\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(("indent", "ending"), [("\t", "\n"), ("  ", "\r\n"), ("\t", "\r")])
def test_a_lightroom_list(tmp_path, encoding, indent, ending):
    text = LIGHTROOM.replace("\t", indent).replace("\n", ending)
    (tmp_path / "k.txt").write_bytes(text.encode(encoding))
    assert vocabularies.read(tmp_path / "k.txt") == [
        Keyword("WHAT|Animals"),
        Keyword("WHAT|Animals|Dog", ("Hound",)),
        *map(Keyword, ["WHAT|Animals|Élan", "WHAT|sky", "R&B, live", "sky"]),
    ]


@pytest.mark.parametrize(
    ("text", "cause"), [("[A]\n", "0 keywords"), ("a\nb||c", "Line 2"), ("dog\t3", "columns")]
)
def test_a_bad_list_is_named(tmp_path, text, cause):
    (tmp_path / "k.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        vocabularies.read(tmp_path / "k.txt")


@pytest.mark.parametrize("backbone", ["siglip_base", "siglip2_base"])
def test_the_starter_has_an_embedding_for_each_word_and_no_word_twice(backbone):
    starter = vocabularies.starter()
    assert len(starter) == len(meanings.starter_words(backbone)) > 950
    stems = [word for keyword in starter for word in keyword.words]
    assert len(stems) == len(set(stems))


def test_a_parent_gives_a_word_its_sense_and_an_underscore_is_a_space():
    assert words._phrases("Birds | Black_crane") == words._phrases("Life|Birds|Black crane")
    assert words._phrases("plant_life") == {"plant life": 1}


@pytest.mark.slow
def test_a_parent_moves_a_word_its_way_and_the_shipped_embeddings_are_siglip_2s():
    *cranes, last = tagjax.embed_words(
        ["Animals|Crane", "Machines|Crane", "peeling_paint"], "siglip2_base"
    )
    bird, machine = np.array(cranes) @ (starter_word("Heron") - starter_word("Excavator"))
    assert bird > machine + 0.02
    np.testing.assert_allclose(last, starter_word("Peeling paint"), atol=1e-3)


def test_a_position_is_named_as_far_as_is_sure():
    expected = {
        (48.8584, 2.2945): ("France", "Île-de-France", "Paris"),
        (-33.857, 151.215): ("Australia", "New South Wales", "Sydney"),
        (56.66, -5.0): ("United Kingdom", "Scotland"),  # Glen Coe, which has no town.
        (43.08, -79.074): (),  # Niagara Falls, and the Matterhorn, are on borders.
        (45.976, 7.658): (),
        (40, -40): (),
    }
    assert gazetteer.locate(types.on_globe(*np.transpose([*expected]))) == [*expected.values()]


def test_towns_that_are_left_out_seldom_get_a_wrong_country_or_region():
    names, points, people = gazetteer.towns()
    is_kept = np.arange(len(names)) % 50 > 0
    rest = [x for row, x in enumerate(names) if row % 50], points[is_kept], people[is_kept]
    found = gazetteer.locate(points[~is_kept], gazetteer.Towns(*rest))
    for depth, least, most in ((1, 0.9, 0.005), (2, 0.7, 0.015)):
        pairs = zip(found, names[::50], strict=True)
        wrong = [
            ours[:depth] != true[:depth] for ours, true in pairs if len(ours) >= depth and true[1]
        ]
        assert len(wrong) > least * len(found) and np.mean(wrong) < most
