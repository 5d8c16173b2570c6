import tracemalloc

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import ElasticNet, Lasso
from sklearn.preprocessing import normalize

import tagjax
from tagjax import types
from tagjax.evaluation import completion_metrics, hide_tags, protocols
from tagjax.methods.contract import Query
from tagjax.methods.lsr import variants
from tests import generated
from tests.helpers import clustered
from tests.peers import image_peers, tag_peers

FEATURES, TAGS = clustered()
KNOWN = hide_tags(TAGS)[0]
POOL, IMAGES = 30, 36  # Against the peers, images POOL..IMAGES - 1 are the queries.
PENALTIES = {"lam": 1.5, "mu": 0.3, "omega": 1.0, "nu": 0.5}


def score(method, rows=slice(100, None), **options):
    model = tagjax.fit(method, FEATURES[:100], KNOWN[:100], **options)
    return tagjax.score(model, FEATURES[rows], KNOWN[rows])


@pytest.fixture
def solves(monkeypatch):
    """The arguments and result of each call to the image solver."""
    calls, solve = [], variants.reconstruct

    def spy(*arguments, **options):
        calls.append((arguments, solve(*arguments, **options)))
        return calls[-1][1]

    monkeypatch.setattr(variants, "reconstruct", spy)
    return calls


@pytest.mark.parametrize("method", ["lsr", "lsr_img", "lsr_img_feat", "lsr_img_tvec", "pi_lsr"])
def test_an_image_is_never_its_own_neighbour_but_its_duplicate_is(method, solves):
    features, tags = FEATURES[:30].copy(), TAGS[:30].copy()
    features[2], tags[0] = features[1], 0  # The unlabelled row shifts the pool by one.
    model = tagjax.fit(method, features, tags)
    solves.clear()
    tagjax.complete(model, rows=range(1, 30))
    neighbors = solves[0][0][4]
    assert neighbors.shape == (29, 28) and not (neighbors == np.arange(29)[:, None]).any()
    assert neighbors[:2, 0].tolist() == [1, 0]


def test_a_fitted_image_with_no_known_tag_is_solved_once_by_equation_2_without_itself(solves):
    model = tagjax.fit("lsr_img", FEATURES[:30], TAGS[:30])
    known = TAGS[:4] * np.float32([1, 0, 1, 0])[:, None]
    query = Query({"features": FEATURES[:4]}, types.as_tags(known), np.array([0, 1, -1, -1]))
    variants.LSR_IMG.score(model.state, model.options, query)
    neighbors, penalties = ([call[0][i] for call in solves] for i in (4, 5))
    assert [rows.shape for rows in neighbors] == [(1, 29), (1, 29), (1, 30), (1, 30)]
    assert 1 not in neighbors[1] and len(set(neighbors[1][0])) == 29
    assert [each.mu > 0 for each in penalties] == [True, False, True, False]


@pytest.fixture(scope="module")
def peer_weights():
    """Clarabel's alpha and beta [images, 2, POOL] for the first images, over the pool's others.

    The features are prepared by scikit-learn: PCA, then rows at LSR's default length of 4.
    """
    features = 4 * normalize(PCA().fit(FEATURES[:POOL]).transform(FEATURES[:IMAGES]))
    tags, weights = KNOWN.toarray(), np.zeros((IMAGES, 2, POOL))
    for image in range(IMAGES):
        others = np.flatnonzero(np.arange(POOL) != image)
        problem = image_peers.Problem.of(
            features[image], tags[image], features[others], tags[others], **PENALTIES
        )
        weights[image][:, others] = image_peers.minimizer(problem)[:2]
    return weights


def score_on_pool(method, **options):
    model = tagjax.fit(method, FEATURES[:POOL], KNOWN[:POOL], tol=1e-7, **PENALTIES, **options)
    return tagjax.score(model, FEATURES[POOL:IMAGES], KNOWN[POOL:IMAGES])


def test_equation_5(peer_weights):
    alpha, beta = peer_weights[POOL:].swapaxes(0, 1)
    assert np.abs((alpha - beta) @ KNOWN[:POOL]).max() > 0.1  # So rho matters.
    expected = (0.3 * alpha + 0.7 * beta) @ KNOWN[:POOL]
    np.testing.assert_allclose(score_on_pool("lsr_img", rho=0.3), expected, atol=2e-3)


def test_equation_1_merges_halves_scaled_by_their_largest_training_value(peer_weights):
    by_image = peer_weights[:, 0] @ KNOWN[:POOL]
    gamma = tag_peers.weighted_loop(Lasso, KNOWN[:POOL], range(20), xi=1.0, tol=1e-10)
    by_tag = KNOWN[:IMAGES] @ np.column_stack(list(gamma))
    by_image, by_tag = (half[POOL:] / half[:POOL].max() for half in (by_image, by_tag))
    assert np.abs(by_image - by_tag).max() > 0.1  # So delta matters.
    merged = score_on_pool("lsr", delta=0.6, rho=1.0, xi=1.0)
    np.testing.assert_allclose(merged, 0.6 * by_image + 0.4 * by_tag, atol=2e-3)


@pytest.mark.parametrize("method", ["lsr_img_feat", "lsr_img"])  # With no known tags, they agree.
def test_ridge_makes_equation_2_an_elastic_net(method):
    features = 4 * normalize(PCA().fit(FEATURES[:POOL]).transform(FEATURES[:IMAGES]))
    lam, ridge, dim = 1.5, 20.0, features.shape[1]
    strength = lam / 2 + ridge
    peer = ElasticNet(strength / dim, l1_ratio=lam / 2 / strength, fit_intercept=False, tol=1e-6)
    alpha = peer.fit(features[:POOL].T, features[POOL:].T).coef_
    model = tagjax.fit(method, FEATURES[:POOL], KNOWN[:POOL], lam=lam, ridge=ridge, tol=1e-7)
    scores = tagjax.score(model, FEATURES[POOL:IMAGES])
    np.testing.assert_allclose(scores, alpha @ KNOWN[:POOL], atol=2e-3)


def test_lsr_img_feat_ignores_the_images_own_tags():
    model = tagjax.fit("lsr_img_feat", FEATURES[:100], KNOWN[:100])
    np.testing.assert_allclose(
        tagjax.score(model, FEATURES[100:]), score("lsr_img_feat"), atol=1e-5
    )


def test_pi_lsr_learns_a_tag_from_the_other_queries():
    known = KNOWN[102::6].toarray()  # Three images of one cluster.
    known[1:, 19] = 1
    for method in ("lsr", "pi_lsr"):
        model = tagjax.fit(method, FEATURES[:12], KNOWN[:12])
        assert (tagjax.score(model, FEATURES[102::6], known)[0, 19] > 0.05) == (method == "pi_lsr")


def test_a_solve_that_is_cut_short_warns():
    with pytest.warns(tagjax.ConvergenceWarning, match="20 of 20 images"):
        score("lsr_img", max_steps=1)


@pytest.mark.slow
def test_tags_stay_sparse():
    tags = generated.long_tailed_tags(images=40_000, tags=1000)
    features = np.random.default_rng(0).normal(size=(40_000, 4))
    tracemalloc.start()
    tagjax.complete(tagjax.fit("lsr", features, tags, k=10, xi=200.0), top=1, rows=range(2000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40_000 * 1000 * 4 / 2


def test_lsr_tag_reproduces_the_paper(real_data):
    real_data("corel5k")
    corel, runs = tagjax.read("corel5k"), []
    for seed in range(10):
        trial = protocols.completion(corel, "test", seed, 0.4, False)
        model = tagjax.fit("lsr_tag", None, trial.train_tags, xi=5.0)
        runs.append(completion_metrics(tagjax.predict(model, None, trial.known, 2), trial.truth))
    assert (len(trial.train), len(trial.query)) == (4425, 492)
    assert hide_tags(corel.tags)[1].nnz / 4917 == pytest.approx(1.4, abs=0.02)
    means = np.mean([list(run.values()) for run in runs], axis=0)
    np.testing.assert_allclose(means, [0.28, 0.41, 0.49], atol=0.03)
