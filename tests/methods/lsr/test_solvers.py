import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import Lasso

import tagjax
from tagjax import lsr
from tagjax.api import runtime
from tagjax.methods.lsr import options, tag_solver
from tests import generated
from tests.peers import image_peers, tag_peers

K = 30


def images(seed=0, dim=40, offset=0.0, density=0.2, count=5):
    """solve_images' arrays. Image 0 has no tags, and the pool has a duplicate and a bare row."""
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(count + 60, 4)) @ rng.normal(size=(4, dim))
    features += rng.normal(size=features.shape)
    features = offset + 4 * features / np.linalg.norm(features, axis=1, keepdims=True)
    tags = (rng.random((count + 60, 24)) < density).astype(np.float32)
    tags[0] = tags[-1] = 0
    features[-2] = features[-3]
    neighbors = np.stack([np.r_[rng.permutation(57)[: K - 3], 57:60] for _ in range(count)])
    return features[:count], tags[:count], features[count:], tags[count:], neighbors


def peer_problems(arrays, **penalties):
    features, tags, pool, pool_tags, neighbors = arrays
    return [
        image_peers.Problem.of(f, t, pool[rows], pool_tags[rows], **penalties)
        for f, t, rows in zip(features, tags, neighbors, strict=True)
    ]


@pytest.mark.parametrize(
    ("data", "penalties"),
    [
        ({}, {}),
        ({}, {"mu": 0.0, "nu": 0.0}),
        ({}, {"mu": 1.0, "nu": 0.0}),
        ({}, {"lam": 0.0, "omega": 0.0}),
        ({}, {"nu": 100.0}),
        ({}, {"mu": 20.0, "omega": 0.5}),
        ({"dim": 6}, {"lam": 0.1}),
        ({"offset": 2.0}, {}),
        ({"density": 0.8}, {}),
        ({"density": 0.0}, {}),
    ],
    ids=str,
)
def test_equation_4_reaches_clarabels_optimum(data, penalties):
    arrays = images(**data)
    solved = lsr.solve_images(*arrays, **penalties)
    assert solved.converged.all() and solved.alpha.dtype == np.float32
    for problem, alpha, beta in zip(peer_problems(arrays, **penalties), *solved[:2], strict=True):
        optimum = image_peers.clarabel(problem)[0]
        assert problem.objective(alpha, beta) <= optimum * (1 + 1e-4)


def test_tags_that_no_neighbour_has_are_left_out_of_a_large_vocabulary():
    features, tags, pool, pool_tags, neighbors = images()
    spread = np.eye(600, dtype=np.float32)[::25]
    wide = lsr.solve_images(features, tags @ spread, pool, pool_tags @ spread, neighbors)
    np.testing.assert_allclose(wide.beta, lsr.solve_images(*images()).beta, atol=2e-3)


def test_large_penalties_give_exact_zeros():
    solved = lsr.solve_images(*images(), lam=1e4)
    assert solved.converged.all() and not solved.alpha.any()
    assert lsr.solve_tags(images()[3], xi=1e5).gamma.nnz == 0


def test_a_solve_that_is_cut_short_says_so():
    for solved in (
        lsr.solve_images(*images(), max_steps=2),
        lsr.solve_tags(images()[3], max_steps=2),
    ):
        assert not solved.converged.any()
        assert (solved.steps == 2).all() and (solved.residual > options.TOL).all()


def test_an_overflow_in_one_image_leaves_the_others_alone():
    arrays = images()
    clean = lsr.solve_images(*arrays)
    arrays[0][2] *= 1e30
    solved = lsr.solve_images(*arrays)
    assert solved.converged.tolist() == [True, True, False, True, True]
    np.testing.assert_array_equal(solved.alpha[3], clean.alpha[3])


def test_an_image_gets_the_same_weights_alone_and_among_others_of_any_shape():
    features, tags, pool, pool_tags, neighbors = images(count=11)
    pool_tags[:20] = 1
    neighbors[::2] = np.arange(30, 60)  # These images need less padding than the others.
    neighbors[1::2] = np.arange(30)
    arrays = features, tags, pool, pool_tags, neighbors
    alone = [
        lsr.solve_images(features[[i]], tags[[i]], pool, pool_tags, neighbors[[i]]) for i in (3, 10)
    ]
    whole = lsr.solve_images(*arrays)
    np.testing.assert_array_equal(whole.beta[[3, 10]], [one.beta[0] for one in alone])


def test_a_sweep_of_penalties_compiles_nothing():
    arrays = images()
    lsr.solve_images(*arrays), lsr.solve_tags(arrays[3])
    with runtime.compile_times() as compiles:
        lsr.solve_images(*arrays, lam=1, mu=np.float32(0.5), omega=3, nu=0, tol=1e-3, max_steps=9)
        lsr.solve_tags(arrays[3], xi=2, tol=1e-3, max_steps=9)
        assert not compiles
        jax.jit(lambda x: x + 1)(0)
    assert len(compiles) == 1


@pytest.mark.parametrize(
    ("position", "change", "message"),
    [
        (0, lambda a: a * np.nan, "features must be finite"),
        (0, lambda a: a[:, :3], "features has 3, pool_features has 40"),
        (1, lambda a: a[:2], "tags has 2"),
        (3, lambda a: 2 * a, "only 0 and 1"),
        (4, lambda a: a + 1, "must index the pool"),
        (4, lambda a: a / 1, "integers"),
    ],
)
def test_bad_arrays_are_refused(position, change, message):
    arrays = list(images())
    arrays[position] = change(arrays[position])
    with pytest.raises(tagjax.InputError, match=message):
        lsr.solve_images(*arrays)


@pytest.mark.parametrize("xi", [0.5, 5.0])
def test_equation_6_reaches_scikit_learns_optimum(xi):
    tags = generated.long_tailed_tags(images=500, tags=70).toarray()
    tags[:, 1], tags[:, 2] = tags[:, 0], 0  # Twins, and a tag with no images.
    tags, used = sparse.csr_array(tags), np.flatnonzero(tags.any(axis=0))
    solved = lsr.solve_tags(tags, xi)
    gamma = solved.gamma.toarray()
    assert solved.converged.all() and not gamma.diagonal().any() and not gamma[:, 2].any()
    theirs = np.stack(list(tag_peers.weighted_loop(Lasso, tags, used, xi, 1e-9)), axis=1)
    ours, optima = (tag_peers.objectives(tags, g, used, xi) for g in (gamma[:, used], theirs))
    assert (ours <= optima * (1 + 1e-4)).all()


def test_equation_6_by_hand():
    # Tag 0 is on two images and tag 1 on those and two more: 2 e^2 (1 - g)^2 + 2 g^2 + 5 g.
    gamma = lsr.solve_tags([[1, 1], [1, 1], [0, 1], [0, 1]], xi=5.0, tol=1e-9).gamma
    assert gamma[1, 0] == pytest.approx((4 * np.e**2 - 5) / (4 * np.e**2 + 4), abs=1e-4)
    assert tag_solver.solve_tags(np.zeros((3, 2))).converged.all()


@given(st.integers(0, 1000))
def test_objectives_match_the_float64_formulas(seed):
    arrays = features, tags, pool, pool_tags, neighbors = images(seed)
    alpha, beta = np.random.default_rng(seed).normal(size=(2, 5, K))
    ours = jax.jit(jax.vmap(lsr.image_objective))(
        alpha, beta, features, tags, pool[neighbors], pool_tags[neighbors]
    )
    theirs = list(map(image_peers.Problem.objective, peer_problems(arrays), alpha, beta))
    np.testing.assert_allclose(ours, theirs, rtol=1e-5)
    gamma = np.r_[0, alpha[0, :23]]
    expected = tag_peers.objectives(pool_tags, gamma[:, None], [0], 5.0)[0]
    assert lsr.tag_objective(gamma, pool_tags[:, 0], pool_tags) == pytest.approx(expected, 1e-5)


def test_the_gradient_at_zero_is_the_papers():
    features, tags, pool, pool_tags, _ = images()
    zeros = np.zeros(60, np.float32)
    gradient = jax.grad(lsr.image_objective, (0, 1))
    by_alpha, by_beta = gradient(zeros, zeros, features[1], tags[1], pool, pool_tags)
    np.testing.assert_allclose(by_alpha, -2 * pool @ features[1], atol=1e-4)
    np.testing.assert_allclose(by_beta, -2 * 0.2 * np.e**2 * pool_tags @ tags[1], atol=1e-4)
