"""Calibration, on generated images whose true tags and propensities are known."""

import functools

import numpy as np
import pytest
from scipy import stats

import tagjax
from tagjax import types
from tagjax.api import answers
from tagjax.evaluation.open_pairs import calibration_metrics
from tagjax.methods.calibration import likelihood, owner, ranks, relations

COUNT = 1500
SELDOM, CAMERA, TYPO, INDOOR, OUTDOOR, COMMON = 0, 15, 16, 17, 18, 19


@pytest.fixture(scope="module")
def world():
    """Tags 0 to 14 follow five clusters, and are given 30% of the time, but for tag 0."""
    rng = np.random.default_rng(0)
    cluster = np.arange(COUNT) % 5
    features = rng.normal(size=(5, 16))[cluster] + 0.4 * rng.normal(size=(COUNT, 16))
    fits, rates = np.zeros((COUNT, 20), bool), np.full(20, 0.3)
    fits[:, :15] = cluster[:, None] == np.arange(15) // 3
    fits[:, CAMERA], fits[7, TYPO] = rng.random(COUNT) < 0.5, True
    fits[:, INDOOR] = rng.random(COUNT) < 0.5  # The features say nothing of it.
    fits[:, OUTDOOR], fits[:, COMMON] = ~fits[:, INDOOR], cluster < 4
    rates[[SELDOM, CAMERA, TYPO, INDOOR, OUTDOOR]] = 0.15, 1, 1, 0.5, 0.5
    given = fits & (rng.random(fits.shape) < rates)
    return tagjax.fit("blend", features, given), features, fits, given


@functools.cache
def binormal(separation, propensity, count=COUNT):
    """Features that are each tag's own normal draw, the tags that fit, and those that are given."""
    rng = np.random.default_rng(1)
    fits = rng.random((count, 20)) < np.linspace(0.05, 0.4, 20)
    features = separation * fits + rng.normal(size=fits.shape)
    return features, fits, fits & (rng.random(fits.shape) < propensity)


# A method whose score of a tag is its feature, on a scale of no meaning.
FEATURE = lambda features, tags: None, lambda _, features, known: np.exp(features)


def test_confidence_is_that_a_tag_fits_and_not_that_it_is_given(world):
    model, features, fits, _ = world
    confidence = tagjax.score(model, features)
    for tag in (*range(15), COMMON):
        assert confidence[fits[:, tag], tag].mean() > 0.75, tag
        assert confidence[~fits[:, tag], tag].mean() < 0.1, tag


def test_most_missing_tags_are_suggested_and_most_suggestions_fit(world):
    model, _, fits, given = world
    suggested = np.zeros_like(fits)
    for image, tags in enumerate(tagjax.complete(model).tags):
        suggested[image, tags] = True
    assert fits[:, :15][suggested[:, :15]].mean() > 0.95
    assert suggested[:, :15][(fits & ~given)[:, :15]].mean() > 0.9
    assert not suggested[:, [CAMERA, TYPO]].any()


def test_it_tells_which_tags_the_features_predict(world):
    learnable = answers.learnable_tags(world[0])
    assert learnable[CAMERA] < 0.1 and learnable[[*range(15), COMMON]].min() > 0.9


def test_a_tag_that_is_used_once_stays_off_its_neighbours(world):
    model, features, _, given = world
    assert tagjax.score(model, features[[7]], given[[7]] * (np.arange(20) != TYPO))[0, TYPO] < 0.05


def test_a_tag_is_likelier_on_an_image_that_nobody_has_looked_at():
    features, _, given = binormal(3, 0.9)
    model = tagjax.fit(FEATURE, features, given, calibrate=True)
    odds = 1 / (1 / tagjax.score(model, np.full((2, 20), 2), np.eye(20)[:2] * [[0], [1]]) - 1)
    assert np.median(odds[1] / odds[0]) == pytest.approx(0.1, abs=0.04)


@pytest.mark.parametrize(("separation", "propensity"), [(3, 1), (3, 0.9), (3, 0.3), (2, 0.5)])
def test_any_score_gets_the_confidences_of_bayes_rule(separation, propensity):
    features, fits, given = binormal(separation, propensity)
    model = tagjax.fit(FEATURE, features, given, calibrate=True)
    prior = np.linspace(0.05, 0.4, 20)
    odds = stats.norm.pdf(features, separation) / stats.norm.pdf(features) * prior / (1 - prior)
    exact, is_open = 1 - 1 / (1 + odds * (1 - propensity)), ~given & given.any(axis=1)[:, None]
    scores = tagjax.score(model)
    assert answers.completeness(model) == pytest.approx(propensity, abs=0.06)
    assert np.abs(scores - exact)[is_open].mean() < 0.02
    assert calibration_metrics(scores[is_open], fits[is_open])["ECE"] < 0.02


def test_weak_features_do_not_flood_a_complete_collection():
    features, _, given = binormal(1, 1)
    found = tagjax.complete(tagjax.fit(FEATURE, features, given, calibrate=True))
    assert sum(map(len, found.tags)) < 0.06 * given.sum()


def test_a_stated_propensity_is_taken_as_it_is():
    features, fits, given = binormal(1.5, 0.5)
    fit = functools.partial(tagjax.fit, FEATURE, features, given, calibrate=True)
    missing = [
        tagjax.score(fit(propensity=c))[~given & given.any(axis=1)[:, None]].sum()
        for c in (0.5, 0.9)
    ]
    np.testing.assert_allclose(missing, given.sum() * np.array([0.9, 0.1]), rtol=0.15)
    for how, message in (({"propensity": 0.5}, "calibrate=True"), ({"calibrate": 1}, "True or")):
        with pytest.raises(tagjax.InputError, match=message):
            tagjax.fit("jec", features, fits, **how)
    with pytest.raises(tagjax.InputError, match="propensity must be"):
        tagjax.fit("blend", features, fits, propensity=90)


def test_wrong_tags_are_doubtful_and_a_clean_collection_has_few():
    features, fits, given = binormal(4, 0.9)
    wrong = ~fits & (np.random.default_rng(2).random(fits.shape) < 0.015)
    model = tagjax.fit(FEATURE, features, given | wrong, calibrate=True)
    images, tags, confidences = tagjax.doubtful(model)
    assert (np.diff(confidences) >= 0).all() and confidences.max() < 0.5
    assert wrong[images, tags].sum() > 0.7 * wrong.sum() and wrong[images, tags].mean() > 0.85
    confirmed = tagjax.update(model, images[:1], tags[:1], [True])
    assert len(tagjax.doubtful(confirmed)[0]) == len(images) - 1
    assert len(tagjax.doubtful(tagjax.fit(FEATURE, features, given, calibrate=True))[0]) < 20


def test_a_method_gains_nothing_by_remembering_a_tag_or_by_reading_it():
    def remember(features, tags):
        return {row.tobytes(): x for row, x in zip(features, tags.toarray(), strict=True)}

    def cheat(seen, features, known):
        recalled = np.array([seen.get(row.tobytes(), 0 * row) for row in features])
        return np.exp(features) + 1000 * (recalled + known.toarray())

    features, _, given = binormal(3, 0.5)
    models = (tagjax.fit(x, features, given, calibrate=True) for x in ((remember, cheat), FEATURE))
    np.testing.assert_array_equal(*map(tagjax.score, models))


@pytest.mark.parametrize("method", [pytest.param("lsr", marks=pytest.mark.slow), "lr", "tagvote"])
def test_a_built_in_method_gets_confidences_and_learns_from_answers(method, world, tmp_path):
    _, features, fits, given = (x[:300] if isinstance(x, np.ndarray) else x for x in world)
    model = tagjax.fit(method, features, given, calibrate=True)
    scores, is_open = tagjax.score(model)[:, :15], ~given[:, :15]
    assert calibration_metrics(scores[is_open], fits[:, :15][is_open])["Brier"] < 0.05
    images, tags = tagjax.ask(model, 6, tags=[3])
    tagjax.save(tagjax.update(model, images, tags, [False] * 6), tmp_path)
    assert tagjax.score(tagjax.load(tmp_path))[:, 3].sum() < 0.9 * scores[:, 3].sum()


def test_a_known_tag_rules_out_one_that_it_never_meets_whatever_the_image_looks_like():
    features, fits, _ = binormal(4, 1, 232)
    fits = np.column_stack([fits[:, :19], fits[:, 18] == 0])  # The last two: indoor and outdoor.
    features = np.column_stack([features[:, :19], -features[:, 18]])
    model = tagjax.fit(FEATURE, features, fits * (np.arange(232) % 2)[:, None], calibrate=True)
    outdoors = features[[features[:, 19].argmax()] * 2]
    unknown, indoor = tagjax.score(model, outdoors, np.eye(20)[[18, 18]] * [[0], [1]])[:, 19]
    assert unknown > 0.9 and indoor < 0.05


def test_a_child_implies_its_parents():
    names = ["Animals", "animals|Birds", "Animals|Birds|Gull", "Animals and more"]
    tags = types.as_tags(np.eye(4)[np.arange(200) % 4])
    found = relations.fit(tags, names, 200)
    raised = relations.raise_parents(found, tags[[2, 3]], np.float32([[0] * 4, [0, 0.2, 0.7, 0]]))
    np.testing.assert_allclose(raised, [[1, 1, 0, 0], [0.7, 0.7, 0.7, 0]])
    assert relations.excluded(found, tags[[0]])[0].round().tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize("dispersion", [0.001, 0.75])
def test_the_owner_is_recovered_from_the_numbers_of_tags(dispersion):
    counts = stats.nbinom.rvs(1 / dispersion, 1 / (1 + 2 * dispersion), size=9000, random_state=0)
    found = owner.fit(types.as_tags(np.arange(50) < counts[:, None]))
    assert found.dispersion == pytest.approx(dispersion, abs=0.05)
    assert found.passed_over == pytest.approx(np.sum(counts == 0), rel=0.1)


def test_the_bins_hold_what_the_binormal_model_draws():
    rng = np.random.default_rng(0)
    fits = rng.random((1, 200_000)) < 0.5  # The 51st prior, at the 6th separation.
    uses = ranks.of(2 * fits + rng.normal(size=fits.shape), types.as_tags(fits)).uses[0]
    np.testing.assert_allclose(uses / fits.sum(), likelihood._bin_shares()[50, 5], atol=2e-3)


def test_tied_scores_share_their_ranks():
    found = ranks.of(np.zeros((1, 50)), types.as_tags(np.arange(50)[None] < 10))
    np.testing.assert_allclose(found.uses[0], 10 * ranks.WIDTHS, atol=1e-6)
    pooled = ranks.pool_ties(found.scores, np.eye(ranks.BINS)[[20]])
    np.testing.assert_allclose(pooled, ranks.WIDTHS[20])
