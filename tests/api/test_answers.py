"""`absent`, `ask` and `update`."""

import dataclasses
import functools

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import tagjax
from tagjax.api import answers, columns
from tagjax.methods.calibration import answers as correction
from tests.helpers import as_lists, clustered
from tests.methods.test_contract import SMALL

FEATURES, TRUTH = clustered()
NEW_FEATURES, _ = clustered(18, seed=1)
CLUSTER = np.arange(120) % 6
# Half of cluster 0 lacks tag 0, and half of cluster 1 lacks tag 3.
LACKING = np.arange(0, 120, 12), np.arange(1, 120, 12)
TAGS = TRUTH.copy()
TAGS[LACKING[0], 0] = TAGS[LACKING[1], 3] = 0
fitted = functools.cache(lambda: tagjax.fit("blend", FEATURES, TAGS, propensity=0.5))


def suggested(model, tag):
    return [image for image, tags in enumerate(tagjax.complete(model).tags) if tag in tags]


def test_a_no_counts_against_that_tag_on_similar_images_alone():
    before = tagjax.score(fitted())
    model = tagjax.update(fitted(), LACKING[0][:4], [0] * 4, [False] * 4)
    after = tagjax.score(model)
    assert len(suggested(fitted(), 0)) > 6 and suggested(model, 0) == []
    assert (after[LACKING[0][:4], 0] == 0).all()
    np.testing.assert_array_equal(after[:, 1:], before[:, 1:])
    assert tagjax.score(model, NEW_FEATURES)[0, 0] < tagjax.score(fitted(), NEW_FEATURES)[0, 0] / 2
    np.testing.assert_array_equal(tagjax.score(fitted()), before)


def test_a_yes_shortens_the_queue_and_a_later_answer_replaces_an_earlier():
    model = tagjax.update(fitted(), LACKING[1][:4], [3] * 4, [False] * 4)
    model = tagjax.update(model, LACKING[1][:4], [3] * 4, [True] * 4)
    assert suggested(model, 3) == LACKING[1][4:].tolist()
    direct = tagjax.update(fitted(), LACKING[1][:4], [3] * 4, [True] * 4)
    np.testing.assert_allclose(tagjax.score(model), tagjax.score(direct), atol=1e-5)
    np.testing.assert_allclose(
        answers.tag_confidences(model, 3), tagjax.score(model)[:, 3], atol=1e-5
    )


@pytest.mark.filterwarnings("ignore:RIA cannot leave an image out")
@pytest.mark.parametrize("method", ["blend", "lsr", "ria"])
def test_an_absent_tag_is_never_suggested_and_the_next_takes_its_place(method):
    absent = (1 - TAGS) * (np.arange(20) % 3 == 0)
    model = tagjax.fit(method, FEATURES, TAGS, absent=absent, **SMALL.get(method, {}))
    for tags, closed in zip(tagjax.complete(model, top=3).tags, absent + TAGS, strict=True):
        assert len(tags) == 3 and not closed[tags].any()


def test_a_table_that_rules_out_all_the_rest_still_tags_new_images():
    model = tagjax.fit("blend", FEATURES, TRUTH, absent=1 - TRUTH)
    scores, fits = tagjax.score(model, NEW_FEATURES)[:, :18], TRUTH[:18, :18] > 0
    assert scores[fits].min() > 0.8 and scores[~fits].max() < 0.2


def test_ask_needs_no_room_for_every_pair(monkeypatch):
    expected = tagjax.ask(fitted(), 4, tags=[3])
    monkeypatch.setattr(columns, "_KEPT_PAIRS", 2 * 120)
    model = dataclasses.replace(fitted(), cache={})
    assert len(tagjax.ask(model, 4)[0]) == 4
    np.testing.assert_array_equal(tagjax.ask(model, 4, tags=[3]), expected)
    assert len(model.cache["columns"]) == 2


def test_ask_gives_each_open_pair_once_until_none_is_left():
    model = tagjax.update(fitted(), [0, 1], [0, 0], [True, False])
    images, tags = tagjax.ask(model, 1000, tags=[0, 3])
    is_open = (TAGS == 0) & np.isin(np.arange(20), [0, 3])
    is_open[[0, 1], 0] = False
    assert sorted(zip(images, tags, strict=True)) == list(zip(*is_open.nonzero(), strict=True))
    images, tags = tagjax.ask(model, 12, tags=range(18))
    assert len(set(zip(images, tags, strict=True))) == 12 and not TAGS[images, tags].any()
    assert len(set(tags)) > 1 and [len(x) for x in tagjax.ask(model, 0)] == [0, 0]


def test_a_tag_is_taught_from_nothing():
    model = tagjax.fit("blend", FEATURES, np.zeros((120, 0)), [])
    assert as_lists(tagjax.complete(model, top=2)) == [[]] * 120
    model = tagjax.update(answers.add_tags(model, ["dog"]), [2, 8, 14], [0] * 3, [True] * 3)
    images, tags = tagjax.ask(model, 10)
    assert len(set(CLUSTER[images])) > 2
    model = tagjax.update(model, images, tags, CLUSTER[images] == 2)
    assert set(suggested(model, 0)) == set(np.flatnonzero(CLUSTER == 2)) - {2, 8, 14, *images}
    assert len(tagjax.explain(model, tagjax.complete(model).tags)) == 120


def test_an_added_tag_is_ranked_by_its_name_and_changes_no_other():
    tagjax.ask(fitted(), 1)
    word = FEATURES[CLUSTER == 4].mean(axis=0) - FEATURES.mean(axis=0)
    model = answers.add_tags(fitted(), ["dog"], word[None])
    scores = tagjax.score(model)
    assert set(CLUSTER[np.argsort(-scores[:, 20])[:20]]) == {4}
    np.testing.assert_allclose(answers.tag_confidences(model, 20), scores[:, 20], atol=1e-6)
    np.testing.assert_array_equal(scores[:, :20], tagjax.score(fitted()))


@pytest.mark.parametrize("features", [FEATURES, None], ids=["features", "tags alone"])
def test_a_saved_model_keeps_its_answers(features, tmp_path):
    model = answers.add_tags(tagjax.fit("blend", features, TAGS), ["dog"])
    model = tagjax.update(model, [0, 5], [0, 20], [False, True])
    tagjax.save(model, tmp_path)
    ours, loaded = (tagjax.update(m, [12], [0], [False]) for m in (model, tagjax.load(tmp_path)))
    np.testing.assert_allclose(tagjax.score(ours), tagjax.score(loaded), atol=1e-6)
    assert tagjax.score(loaded)[[0, 5], [0, 20]].tolist() == [0, 1]


def test_the_correction_is_a_penalised_logistic_regression():
    rng = np.random.default_rng(0)
    x, prior = rng.normal(size=(40, 16)) / 4, correction.deviations(3, 16)
    fits = x[:, 0] + 0.1 * rng.normal(size=40) > 0
    design = np.column_stack([x, np.ones((40, 2))]) * prior  # A confidence of a half is no offset.
    peer = LogisticRegression(C=1, fit_intercept=False, tol=1e-9).fit(design, fits)
    ours = correction.fit(x, np.full(40, 0.5), fits, np.ones(40), prior).mean
    np.testing.assert_allclose(ours, peer.coef_[0] * prior, atol=2e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tagjax.update(fitted(), [120], [0], [True]), r"images .* 0\.\.119"),
        (lambda: tagjax.update(fitted(), [0], [-1], [True]), r"tags .* 0\.\.19"),
        (lambda: tagjax.update(fitted(), [0], [0], ["no"]), "booleans"),
        (lambda: tagjax.update(fitted(), [0, 1], [0], [True]), "images has 2, tags has 1"),
        (lambda: tagjax.ask(fitted(), 3, tags=["sky"]), "list of indices"),
        (lambda: tagjax.ask(tagjax.fit("most_frequent", None, TAGS), 3), "calibrate=True"),
        (lambda: tagjax.fit("blend", FEATURES, TAGS, absent=TAGS), "both in tags and in absent"),
        (lambda: tagjax.fit("blend", FEATURES, TAGS, absent=TAGS[:3]), "absent has shape"),
        (lambda: tagjax.fit("blend", None, 0 * TAGS), "No image has a tag"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(tagjax.InputError, match=message):
        call()
