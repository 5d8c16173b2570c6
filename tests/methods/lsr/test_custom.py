"""A changed equation: an edit of its function, or a researcher's own term or prox."""

import functools

import cvxpy as cp
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

import tagjax
from tagjax import lsr
from tagjax.methods.lsr import objectives
from tests.helpers import clustered

FEATURES, TAGS = clustered()
TAGS = np.float32(TAGS)
PAPERS = {"lam": 2.0, "mu": 0.2, "omega": 2.0, "nu": 1.0}


def problem(k):
    """Image k over the k before it, as `fit` prepares it. Each test compiles for its own k."""
    scaled = np.float32(4 * normalize(PCA().fit(FEATURES[:k]).transform(FEATURES[: k + 1])))
    return scaled[k], TAGS[k], scaled[:k], TAGS[:k]


def clarabel(k, lam, extra=lambda *_: 0, error=cp.sum_squares, constraints=lambda *_: []):
    features, tags, atoms, atom_tags = problem(k)
    alpha, beta = cp.Variable(k), cp.Variable(k)
    groups = sum(cp.norm2(beta[np.flatnonzero(tag)]) for tag in atom_tags.T if tag.any())
    by_tags = cp.sum_squares(cp.multiply(np.exp(tags), tags - beta @ atom_tags)) + 2 * groups
    cost = error(features - alpha @ atoms) + lam * cp.norm1(alpha) + 0.2 * by_tags
    cost += cp.sum_squares(alpha - beta) + extra(alpha, beta)
    limits = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-10)
    cp.Problem(cp.Minimize(cost), constraints(alpha, beta)).solve(cp.CLARABEL, **limits)
    return np.stack([alpha.value, beta.value])


def assert_all_three_solve(k, peer, **own):
    """`solve_image`, its derivative in lam, and `fit` agree with the peer's problem."""

    def solve(lam):
        return jnp.stack(lsr.solve_image(*problem(k), lam, **own)[:2])

    ours, slopes = jax.jit(lambda lam: jax.jvp(solve, (lam,), (1.0,)))(2.0)
    theirs, differences = peer(2.0), (peer(2.002) - peer(1.998)) / 0.004
    assert np.abs(theirs - clarabel(k, 2.0)).max() > 0.02  # The change matters.
    np.testing.assert_allclose(ours, theirs, atol=1e-3)
    assert np.linalg.norm(slopes - differences) < 0.02 * np.linalg.norm(differences)
    model = tagjax.fit("lsr", FEATURES[:k], TAGS[:k], delta=1.0, tol=1e-7, **PAPERS, **own)
    scores = tagjax.score(model, FEATURES[[k]], TAGS[[k]])
    np.testing.assert_allclose(scores[0], theirs.mean(axis=0) @ TAGS[:k], atol=3e-3)


pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


def test_an_edit_of_equation_4_moves_the_solution_its_gradient_and_fit(monkeypatch):
    """A term more, a heavier norm, and an error that is neither quadratic nor the Gram matrix's."""
    published = objectives.image_objective

    def feature_objective(alpha, features, atoms, lam, terms):
        error = jnp.abs(features - alpha @ atoms)
        huber = jnp.where(error < 0.3, error**2, 0.6 * error - 0.09).sum()
        return huber + 0.5 * lam * terms.lasso(alpha)

    def image_objective(alpha, *arguments, **terms):
        return published(alpha, *arguments, **terms) + 20 * jnp.sum(alpha**2)

    monkeypatch.setattr(objectives, "feature_objective", feature_objective)
    monkeypatch.setattr(objectives, "image_objective", image_objective)
    ridge, huber = lambda a, _: 20 * cp.sum_squares(a), lambda x: cp.sum(cp.huber(x, 0.3))
    assert_all_three_solve(21, lambda lam: clarabel(21, lam / 2, ridge, huber))


def test_an_own_term_and_prox_reach_the_solution_its_gradient_and_fit():
    def extra(alpha, beta):
        return 9 * jnp.sum((alpha + 0.1) ** 4) + 3 * beta.sum()

    def nonnegative(point, step, penalty):
        return jax.nn.relu(penalty(jax.nn.relu(point), step))

    def peer(lam, **constraints):
        return clarabel(
            22, lam, lambda a, b: 9 * cp.sum((a + 0.1) ** 4) + 3 * cp.sum(b), **constraints
        )

    assert peer(2.0).min() < -0.01  # So the constraint binds.
    constrained = functools.partial(peer, constraints=lambda a, b: [a >= 0, b >= 0])
    assert_all_three_solve(22, constrained, extra=extra, prox=nonnegative)


def test_a_prox_without_the_penalty_replaces_it_and_both_may_close_over_arrays():
    features, _, atoms, _ = arrays = problem(22)

    def alpha(limit):
        def box(point, step):
            return tuple(row.clip(-limit, limit) for row in point)

        def extra(alpha, _):
            return 10 * limit * jnp.sum(alpha**2)

        return lsr.solve_image(*arrays, mu=0.0, nu=0.0, prox=box, extra=extra).alpha

    def peer(limit):
        x = cp.Variable(22)
        cost = cp.sum_squares(features - x @ atoms) + 10 * limit * cp.sum_squares(x)
        cp.Problem(cp.Minimize(cost), [cp.abs(x) <= limit]).solve(cp.CLARABEL)
        return x.value

    ours, slopes = jax.jit(jax.jacrev(lambda limit: (alpha(limit),) * 2, has_aux=True))(0.1)[::-1]
    np.testing.assert_allclose(ours, peer(0.1), atol=1e-3)
    np.testing.assert_allclose(slopes, (peer(0.1001) - peer(0.0999)) / 2e-4, atol=0.02)


@pytest.mark.parametrize("power", [2, 4], ids=["by co-occurrence", "as written"])
def test_an_edit_of_equation_6_moves_both_of_its_solvers(monkeypatch, power):
    monkeypatch.setattr(objectives, "tag_loss", lambda t, r: (1 + 2 * t) * (t - r) ** power)
    tags = TAGS[:, : 9 + power]
    x, column = cp.Variable(tags.shape[1] - 1), tags[:, 0]
    cost = (1 + 2 * column) @ (column - tags[:, 1:] @ x) ** power + cp.norm1(x)
    cp.Problem(cp.Minimize(cost)).solve(cp.CLARABEL)
    found = lsr.solve_tags(tags, 1.0, tol=1e-6), lsr.solve_tag(column, tags[:, 1:], 1.0)
    assert found[0].converged.all() and np.abs(x.value).max() > 0.1
    for gamma in found[0].gamma.toarray()[1:, 0], found[1].gamma:
        np.testing.assert_allclose(gamma, x.value, atol=5e-3)


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ({"extra": lambda alpha, beta: alpha**2}, "extra must return one number"),
        ({"prox": lambda point, step: point[0]}, "prox must return alpha and beta"),
        ({"extra": 20}, "extra must be a function"),
    ],
)
def test_a_mistake_is_named(own, message):
    with pytest.raises(tagjax.InputError, match=message):
        lsr.solve_image(*problem(22), **own)
