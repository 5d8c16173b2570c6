"""Confidences from names, on generated images in the space of the starter's real embeddings."""

import numpy as np
import pytest
from scipy import special, stats

import tagjax
from tagjax import types
from tagjax.api import answers, meanings
from tagjax.methods.calibration import names
from tests.helpers import as_lists, pictures_of, starter_word

SUBJECTS = ["Mountain", "Dog", "Pizza"]
WORDS = np.array([starter_word(word) for word in SUBJECTS])
EVERYDAY = meanings.everyday_words(WORDS)


def untagged(features, words=WORDS):
    return tagjax.fit("blend", features, np.zeros((len(features), 3)), SUBJECTS, words=words)


def test_a_logit_is_a_line_in_the_standard_score_among_everyday_words():
    images = pictures_of(SUBJECTS * 2)
    slope, intercept = np.transpose([names.AMONG_WORDS, names.NARROW, names.NARROW])
    words, everyday = (
        x / np.linalg.norm(x, axis=1, keepdims=True) for x in (WORDS, EVERYDAY.words)
    )
    expected = slope * stats.zmap(images @ words.T, images @ everyday.T, axis=1) + intercept
    np.testing.assert_allclose(tagjax.score(untagged(images)), special.expit(expected), atol=1e-4)


@pytest.mark.parametrize("count", [1, 30])
def test_a_name_is_found_when_it_fits_every_image(count):
    assert as_lists(tagjax.complete(untagged(pictures_of(["Mountain"] * count)))) == [[0]] * count


def test_the_words_of_an_unknown_network_are_judged_among_the_images():
    turn = stats.ortho_group.rvs(WORDS.shape[1], random_state=0)
    model = untagged(pictures_of([*SUBJECTS, "Rose", "Tram", "Piano"] * 5) @ turn, WORDS @ turn)
    assert model.names.spread is None
    assert as_lists(tagjax.complete(model)) == [[0], [1], [2], [], [], []] * 5


def test_an_added_tag_is_as_if_it_had_been_there_and_is_saved(tmp_path):
    images = pictures_of(SUBJECTS * 4)
    two = tagjax.fit("blend", images, np.zeros((12, 2)), SUBJECTS[:2], words=WORDS[:2])
    tagjax.save(answers.add_tags(two, SUBJECTS[2:], WORDS[2:]), tmp_path)
    expected = tagjax.score(untagged(images))
    np.testing.assert_allclose(tagjax.score(tagjax.load(tmp_path)), expected, atol=1e-5)


def test_a_name_gives_way_to_uses_and_at_once_if_they_belie_it():
    images = pictures_of(SUBJECTS * 100)
    alone = names.fit(WORDS[[1] * 6], EVERYDAY, images)
    tags = np.zeros((300, 6))
    for tag, uses in enumerate((0, 1, 10, 100)):
        tags[1 : 3 * uses : 3, tag] = 1
    tags[1:30:3, 4] = tags[2:30:3, 5] = 1  # Under a word that is not everyday, and on pizzas.
    weights = names.weigh(alone, images, types.as_tags(tags), np.arange(6) != 4, 0).weights
    assert weights[0] == 1 > weights[1] > 0.95 and 0.7 > weights[2] > 0.4 and weights[3] < 0.02
    assert weights[4] < 0.1 and weights[5] < 0.05


def test_one_use_does_not_silence_a_name():
    images, tags = pictures_of(SUBJECTS * 10), np.zeros((30, 3))
    tags[0, 0] = tags[1, 1] = 1
    with pytest.warns(UserWarning, match="fixed formula"):
        model = tagjax.fit("blend", images, tags, SUBJECTS, words=WORDS)
    assert as_lists(tagjax.complete(model))[2:] == ([[0], [1], [2]] * 10)[2:]
