import threading

import cvxpy as cp
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

from tagjax import types
from tagjax.numerics import batching, neighbors, prox
from tagjax.numerics.projection import fit_projection, project
from tagjax.numerics.ranking import best_tags
from tagjax.numerics.sparse import bucket, multiply, to_runs

rng = np.random.default_rng(0)


def test_the_prox_of_overlapping_groups_matches_cvxpy():
    groups = [[0, 1, 2], [2, 3], [3, 4, 0], [5], [1, 3, 5]]
    point = np.array([2.0, -1.0, 0.7, 0.3, -3.0, 0.1], np.float32)
    x = cp.Variable(6)
    cp.Problem(
        cp.Minimize(cp.sum_squares(x - point) + 0.8 * sum(cp.norm(x[g]) for g in groups))
    ).solve()

    member = jnp.array([i for group in groups for i in group])
    group = jnp.repeat(jnp.arange(5), jnp.array([len(g) for g in groups]))
    listed = prox.Groups(member, group, jnp.ones(len(member)), 5)
    dual, rates = jnp.zeros(len(member)), prox.dual_steps(listed, 6)
    for _ in range(5):
        ours, _, gap, dual = prox.shrink_groups(
            point, jnp.float32(0.5), 0.8, listed, rates, dual, 0
        )
    np.testing.assert_allclose(ours, x.value, atol=2e-4)
    assert abs(gap) < 1e-5


def test_runs_multiply_as_scipy_does():
    matrix = rng.normal(size=(50, 50)) * (rng.random((50, 50)) < np.linspace(0, 1, 50)[:, None])
    dense = rng.normal(size=(50, 7)).astype(np.float32)
    product = multiply(to_runs(sparse.csr_array(matrix)), jnp.asarray(dense))
    np.testing.assert_allclose(product, matrix @ dense, atol=1e-4)


@given(st.integers(1, 10**9))
def test_a_bucket_pads_by_a_quarter_at_most(size):
    assert size <= bucket(size) <= 1.25 * size


@pytest.mark.parametrize("block", [7, 1000])
def test_neighbours_are_exact_and_leave_out_the_query(monkeypatch, block):
    monkeypatch.setattr(neighbors, "_POOL_BLOCK", block)
    pool = rng.normal(size=(150, 5)).astype(np.float32)
    distances = cdist(pool, pool)
    np.fill_diagonal(distances, np.inf)
    found = neighbors.nearest(pool, pool, 10, exclude=np.arange(150))
    np.testing.assert_array_equal(found, np.argsort(distances)[:, :10])


@pytest.mark.parametrize("shape", [(60, 12), (9, 30)])
def test_projection_matches_scikit_learn(shape):
    features = {"x": (5 + rng.normal(size=shape)).astype(np.float32)}
    ours = project(fit_projection(features, 6), features)
    theirs = PCA(6).fit_transform(features["x"].astype(float))
    theirs /= np.linalg.norm(theirs, axis=1, keepdims=True)
    np.testing.assert_allclose(ours @ ours.T, theirs @ theirs.T, atol=1e-4)


def test_blocks_share_the_dimensions_and_count_equally_whatever_their_units():
    blocks = types.as_blocks({"a": rng.normal(size=(50, 2)), "b": rng.normal(size=(50, 20))})
    scaled = blocks | {"a": 1000 * blocks["a"]}
    plain, other = (project(fit_projection(b, 10), b) for b in (blocks, scaled))
    assert plain.shape == (50, 10)
    np.testing.assert_allclose(plain @ plain.T, other @ other.T, atol=1e-4)


def test_ranking_skips_known_tags_and_breaks_ties_by_index():
    scores = np.array([[9.0, 1, 5, 5], [1, 2, 3, 4]])
    found = best_tags(scores, types.as_tags([[1, 0, 0, 0], [1, 1, 0, 1]]), 2)
    assert [tags.tolist() for tags in found.tags] == [[2, 3], [2]]
    assert [values.tolist() for values in found.scores] == [[5, 5], [3]]


@pytest.mark.parametrize(("quick", "last_is_here"), [(60, True), (0, False)])
def test_parallel_map_runs_quick_calls_on_this_thread(quick, last_is_here):
    found = list(batching.parallel_map(lambda x: (x, threading.get_ident()), range(99), 2, quick))
    assert [x for x, _ in found] == list(range(99))
    assert (found[-1][1] == threading.get_ident()) == last_is_here


def test_parallel_map_keeps_order_and_reads_only_a_little_ahead():
    source = iter(range(1000))
    results = batching.parallel_map(lambda x: -x, source)
    assert [next(results) for _ in range(5)] == [0, -1, -2, -3, -4]
    assert next(source) < 50


@given(st.integers(0, 1000), st.sampled_from([0, 0.3, 5]))
def test_the_spiked_threshold_is_the_minimiser(seed, length):
    rng = np.random.default_rng(seed)
    point, spike, step = 3 * rng.normal(size=12), length * rng.normal(1, size=12), rng.random(12)
    arrays = map(jnp.asarray, (point, step + 0.1, 0.7, spike, 0.0))
    x = np.asarray(_spiked_threshold(*arrays)[0], float)
    slope = (x - point) / (step + 0.1) + spike * (spike @ x)
    np.testing.assert_allclose(slope[x != 0], -0.7 * np.sign(x[x != 0]), atol=0.05)
    assert (np.abs(slope[x == 0]) < 0.75).all()


_spiked_threshold = jax.jit(prox.spiked_threshold)
