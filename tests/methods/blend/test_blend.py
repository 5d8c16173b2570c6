"""blend: nothing leaks, it is stable, and it copes with little."""

import functools

import jax
import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge

import tagjax
from tagjax import types
from tagjax.evaluation import completion_metrics, hide_tags, ranking_metrics
from tagjax.methods.blend import base_scorers, cooccurrence
from tagjax.methods.blend.options import Options
from tagjax.methods.contract import Query, Training
from tests.helpers import as_lists, clustered

FEATURES, TAGS = clustered()
NEW_FEATURES, NEW_TAGS = clustered(18, seed=1)
WORDS = np.random.default_rng(5).normal(size=(20, 16)).astype(np.float32)
FORMS = pytest.mark.parametrize(
    "form", [{}, {"exact_up_to": 1, "anchors": 30}], ids=["exact", "anchored"]
)
fitted = functools.cache(lambda: tagjax.fit("blend", FEATURES, TAGS))


@FORMS
def test_no_base_score_of_an_image_depends_on_its_training_tags(form):
    options, known = Options(**form), TAGS[[7]].copy()
    known[0, 5:] = 0

    def scores(tags):
        training = Training({"x": FEATURES}, types.as_tags(tags), (), 0, WORDS)
        query = Query({"x": FEATURES[[7]]}, types.as_tags(known), np.array([7]))
        scorers = base_scorers.fit(training, options, np.arange(120))
        # A tag's number of uses, and its weights of names against examples, are of all the images.
        found = base_scorers.score(scorers, query)._replace(has_examples=None)
        return jax.tree.leaves(found._replace(visual=found.visual._replace(smooth=None)))

    other = TAGS.copy()
    other[7] = known[0] + np.eye(20)[[11, 19]].sum(axis=0)
    before, after = scores(TAGS), scores(other)
    assert len(before) == (12 if form else 11)
    for ours, theirs in zip(before, after, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=3e-3)


def test_a_left_out_score_is_that_of_a_fit_without_the_image():
    training = Training({"x": FEATURES}, types.as_tags(TAGS), (), 0)
    scorers = base_scorers.fit(training, Options(), np.arange(120))
    ours = base_scorers.score(scorers, training.left_out(np.array([7]))).visual.fine
    units = scorers.visual.kernel.anchors
    peer = KernelRidge(alpha=0.4, kernel="rbf", gamma=1)
    peer.fit(np.delete(units, 7, 0), np.delete(TAGS, 7, 0))
    np.testing.assert_allclose(ours, peer.predict(units[[7]]), atol=1e-4)


@pytest.mark.parametrize("known", [[7], [8], [7, 30, 60], []], ids=str)
@pytest.mark.parametrize("is_fitted", [True, False])
def test_cooccurrence_is_the_count_without_the_image_and_the_tag(known, is_fitted, monkeypatch):
    monkeypatch.setattr(cooccurrence, "_DENSE_COUNTS", 40)
    has, own = TAGS[known].any(axis=0), is_fitted * TAGS[7]
    tags, *rows = map(types.as_tags, (TAGS, [TAGS[0], has], [TAGS[0], own]))
    ours = cooccurrence.score((tags.T @ tags).tocsr(), TAGS.sum(axis=0), 120, *rows)
    rest = np.delete(TAGS, [7] * is_fitted, 0)
    for t in range(20):
        others = [rest[:, u] for u in np.flatnonzero(has) if u != t]
        conditional = [u @ rest[:, t] / (u.sum() + 2) for u in others]
        ratios = [(u @ rest[:, t] + 1) / (u.sum() * rest[:, t].sum() / 120 + 1) for u in others]
        expected = np.sum([conditional, np.log(ratios)], axis=1) / max(len(others), 1)
        np.testing.assert_allclose([x[1, t] for x in ours], expected, atol=1e-5)


def test_the_kept_scores_of_fitted_images_are_those_that_it_would_compute(monkeypatch):
    tags = np.r_[TAGS, 0 * NEW_TAGS]
    model = tagjax.fit("blend", np.r_[FEATURES, NEW_FEATURES], tags, exact_up_to=1, anchors=30)
    with monkeypatch.context() as patch:
        patch.setattr(base_scorers.visual, "score", None)
        tagjax.score(model, rows=range(120))
    kept = tagjax.score(model, rows=range(137, 0, -3))
    monkeypatch.setattr(base_scorers, "_KEPT_PAIRS", 0)
    np.testing.assert_allclose(kept, tagjax.score(model)[137:0:-3], atol=1e-4)


@FORMS
def test_the_order_of_the_images_does_not_matter(form):
    known, order = hide_tags(TAGS)[0], np.random.default_rng(0).permutation(120)
    ours, shuffled = (
        tagjax.score(tagjax.fit("blend", FEATURES[rows], known[rows], **form), NEW_FEATURES)
        for rows in (slice(None), order)
    )
    np.testing.assert_allclose(ours, shuffled, atol=2e-3)


def test_a_few_more_tags_move_the_confidences_little():
    known, hidden = (part.toarray() for part in hide_tags(TAGS))
    more = known + hidden * (np.arange(120) < 3)[:, None]
    before, after = (
        tagjax.score(tagjax.fit("blend", FEATURES, tags), NEW_FEATURES) for tags in (known, more)
    )
    assert 0 < np.abs(after - before).mean() < 0.01


def test_it_picks_the_number_of_tags_which_may_be_none():
    whole = NEW_TAGS.copy()
    whole[:, 18] = 1
    assert as_lists(tagjax.predict(fitted(), NEW_FEATURES, whole)) == [[]] * 18
    found = tagjax.predict(fitted(), NEW_FEATURES)
    assert [set(tags) - {18} for tags in found.tags] == [
        set(np.flatnonzero(r[:18])) for r in NEW_TAGS
    ]
    assert {len(tags) for tags in tagjax.predict(fitted(), NEW_FEATURES, max_tags=2).tags} == {2}


def test_a_tag_that_no_image_has_is_found_by_its_name():
    centres = np.array([FEATURES[cluster::6].mean(axis=0) - 3 for cluster in range(6)])
    words = np.vstack([np.repeat(centres, 3, axis=0), 0 * centres[0], centres[4]]) + 0.2 * WORDS
    named, plain = (tagjax.fit("blend", FEATURES - 3, TAGS, words=w) for w in (words, None))
    suggested = [19 in tags for tags in tagjax.predict(named, NEW_FEATURES - 3).tags]
    assert suggested == [i % 6 == 4 for i in range(18)]
    assert tagjax.score(plain, NEW_FEATURES - 3)[:, 19].max() < 0.05


def test_names_and_examples_together_are_as_good_as_the_better_of_them_for_each_tag():
    """Tags 0 to 3 have telling names and a few uses; tags 4 to 7 have useless names and many."""
    rng = np.random.default_rng(0)
    fits, axes = rng.random((500, 8)) < 0.2, rng.normal(size=(8, 200))
    features = fits @ axes + 5 * rng.normal(size=(500, 200))
    words = np.vstack([axes[:4], rng.normal(size=(4, 200))])
    given = fits & (rng.random(fits.shape) < np.repeat([0.1, 0.7], 4))
    both, examples = (
        tagjax.score(tagjax.fit("blend", features, given, words=x)) for x in (words, None)
    )
    for tags, alone in ((slice(4), features @ words.T), (slice(4, 8), examples)):
        ours, best = (
            ranking_metrics(x[:, tags], fits[:, tags], ~given[:, tags])["mAP"]
            for x in (both, alone)
        )
        assert ours > best - 0.04


def test_it_works_from_tags_alone():
    known, hidden = hide_tags(NEW_TAGS)
    found = tagjax.predict(tagjax.fit("blend", None, TAGS), None, known, top=2)
    assert completion_metrics(found, hidden)["AR@2"] > 0.9


def test_with_too_little_it_says_so_and_uses_a_fixed_formula():
    with pytest.warns(UserWarning, match="needs 20 tagged images to learn from, and has 12"):
        model = tagjax.fit("blend", FEATURES[:12], TAGS[:12])
    assert completion_metrics(tagjax.predict(model, NEW_FEATURES, top=1), NEW_TAGS, 1)["AP@1"] > 0.7


@pytest.mark.parametrize(
    "options",
    [{"learn": False}, {"ridge": False}, {"ridge": False, "votes": False}, {"cooccurrence": False}],
    ids=str,
)
def test_it_completes_with_parts_switched_off(options):
    known, hidden = hide_tags(NEW_TAGS)
    found = tagjax.predict(tagjax.fit("blend", FEATURES, TAGS, **options), NEW_FEATURES, known, 2)
    assert completion_metrics(found, hidden)["AR@2"] > 0.8


def test_explain_names_the_images_and_tags_that_support_a_suggestion():
    points = np.array([[9, 9], [1, 0], [1, 0.1], [1, 0.5], [-1, 0], [-1, -0.2], [1, 0.05]])
    tags = [[0, 0, 0], [1, 0, 1], [1, 1, 0], [1, 1, 0], [0, 1, 0], [0, 0, 1], [0, 0, 1]]
    model = tagjax.fit("jec", points, tags)
    ((reason,),) = tagjax.explain(model, [[1]], rows=[1], most=2)
    assert reason.images.tolist() == [2, 3] and reason.tags.tolist() == [0]
    ((own,),) = tagjax.explain(model, [[2]], rows=[1])
    assert own.images.tolist() == [6, 5]
    (new,), nothing = tagjax.explain(model, [[1], []], [[-1, 0], [0, 0]])
    assert new.images[0] == 4 and not len(new.tags) and nothing == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tagjax.fit("lsr", FEATURES, TAGS, words=WORDS), "does not use words"),
        (lambda: tagjax.fit("blend", None, TAGS, words=WORDS), "one array of features"),
        (lambda: tagjax.fit("blend", FEATURES, TAGS, words=WORDS[:3]), "words has 3"),
        (lambda: tagjax.fit("blend", FEATURES, TAGS, votes="no"), "True or False"),
        (lambda: tagjax.explain(fitted(), [[20]], rows=[0]), r"indices in 0\.\.19"),
        (lambda: tagjax.explain(fitted(), [[1]]), "tags has 1, input has 120"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(tagjax.InputError, match=message):
        call()
