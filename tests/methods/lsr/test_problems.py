"""The pure solvers: their optima and their derivatives."""

import functools

import cvxpy as cp
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.linear_model import ElasticNet

import tagjax
from tagjax import lsr
from tests.helpers import assert_lowers
from tests.methods.lsr.test_solvers import K, images, peer_problems
from tests.peers import image_peers

ARRAYS = FEATURES, TAGS, POOL, POOL_TAGS, NEIGHBORS = images(density=0.1)
PENALTIES = np.float32([1.5, 0.3, 2.0, 0.5])
RNG = np.random.default_rng(0)
DIRECTION = np.float32(RNG.normal(size=(2, K)))


@jax.jit
@functools.partial(jax.vmap, in_axes=(None, 0, 0, 0, 0))
def solve_and_differentiate(penalties, features, tags, atoms, atom_tags):
    """The solution, and the gradients of its product with `DIRECTION`."""

    def product(penalties, features, atoms):
        solved = lsr.solve_image(features, tags, atoms, atom_tags, *penalties)
        return jnp.sum(DIRECTION * jnp.stack(solved[:2])), solved

    return jax.grad(product, (0, 1, 2), has_aux=True)(penalties, features, atoms)[::-1]


def test_solve_image_reaches_the_drivers_optimum_however_many_tags_the_atoms_have():
    atom_tags = np.r_[POOL_TAGS, RNG.random(POOL_TAGS.shape) < 0.7].astype(np.float32)
    neighbors = NEIGHBORS + 60 * (np.arange(5) % 2)[:, None]
    arrays = FEATURES, TAGS, np.r_[POOL, POOL], atom_tags, neighbors
    ours, _ = solve_and_differentiate(
        PENALTIES, FEATURES, TAGS, POOL[NEIGHBORS], atom_tags[neighbors]
    )
    drivers = lsr.solve_images(*arrays, *PENALTIES)
    assert ours.converged.all()
    problems = peer_problems(
        arrays, **dict(zip(("lam", "mu", "omega", "nu"), PENALTIES, strict=True))
    )
    values = [list(map(image_peers.Problem.objective, problems, *s[:2])) for s in (ours, drivers)]
    np.testing.assert_allclose(*values, rtol=5e-5)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")  # At a tolerance of 1e-12.
@pytest.mark.parametrize("penalties", [PENALTIES, PENALTIES * [1, 0, 1, 0]], ids=["4", "2"])
def test_an_images_gradients_match_finite_differences_of_clarabels_solution(penalties):
    atoms, atom_tags = POOL[NEIGHBORS], POOL_TAGS[NEIGHBORS]
    atoms[:, -2] *= 0.5  # With a duplicate atom, equation 2 has no single solution.
    _, gradients = solve_and_differentiate(np.float32(penalties), FEATURES, TAGS, atoms, atom_tags)
    given, gradients = (penalties, FEATURES[1], atoms[1]), [each[1] for each in gradients]
    assert all(np.isfinite(each).all() for each in gradients)

    def product(penalties, features, atoms):
        problem = image_peers.Problem(features, TAGS[1], atoms.T, atom_tags[1].T, *penalties)
        alpha, beta, _ = image_peers.minimizer(problem, tol=1e-12)
        return DIRECTION[0] @ alpha + DIRECTION[1] @ beta * (penalties[1] > 0)

    moves = [(0, move) for move in np.diag(penalties)[: 4 if penalties[1] else 1]]
    moves += [(i, gradients[i] / np.linalg.norm(gradients[i])) for i in (1, 2)]
    for i, move in moves:
        ends = [
            product(
                *(
                    np.float64(x) + (i == j) * h * np.float64(move if i == j else 0)
                    for j, x in enumerate(given)
                )
            )
            for h in (2e-3, -2e-3)
        ]
        assert np.vdot(gradients[i], move) == pytest.approx((ends[0] - ends[1]) / 4e-3, rel=0.02)


def test_the_solvers_and_their_derivatives_lower_for_a_gpu_and_a_tpu():
    arrays = FEATURES, TAGS, POOL[NEIGHBORS], POOL_TAGS[NEIGHBORS]
    assert_lowers(solve_and_differentiate, PENALTIES, *arrays)
    solve = functools.partial(lsr.solve_tag, POOL_TAGS[:, 0], POOL_TAGS[:, 1:])
    assert_lowers(lsr.group_threshold, DIRECTION[0], 0.4, POOL_TAGS[:K])
    assert_lowers(lambda xi: jax.jvp(solve, (xi,), (1.0,)), 2.0)


def test_a_problem_that_is_not_equation_4_has_not_converged():
    atom_tags = POOL_TAGS[NEIGHBORS] * np.float32([1, 2, 1, 1, 1])[:, None, None]
    solved, _ = solve_and_differentiate(PENALTIES, FEATURES, TAGS, POOL[NEIGHBORS], atom_tags)
    assert solved.converged.tolist() == [True, False, True, True, True]


def test_solve_tag_reaches_the_drivers_optimum_and_has_the_lassos_derivative():
    column, others = POOL_TAGS[:, 0], POOL_TAGS[:, 1:]
    solve = functools.partial(lsr.solve_tag, column, others)
    solved, slopes = jax.jit(lambda xi: jax.jvp(solve, (xi,), (1.0,)))(2.0)
    expected = lsr.solve_tags(POOL_TAGS, 2.0, tol=1e-7).gamma.toarray()[1:, 0]
    assert solved.converged and 3 < np.count_nonzero(expected) < 23
    np.testing.assert_allclose(solved.gamma, expected, atol=2e-3)
    used = np.exp(column)[:, None] * others[:, expected != 0]
    exact = -np.linalg.solve(2 * used.T @ used, np.sign(expected[expected != 0]))
    np.testing.assert_allclose(slopes.gamma[expected != 0], exact, atol=1e-4)
    assert not slopes.gamma[expected == 0].any()


def test_an_own_penalty_matches_scikit_learn_in_optimum_and_gradient():
    features, atoms = FEATURES[1], POOL[:K]

    def product(l1, l2, scale):
        solved = lsr.proximal_gradient(
            lambda x: lsr.feature_objective(x["w"], scale * features, scale * atoms, lam=0.0),
            lambda x, step: {"w": jax.nn.relu(x["w"] - step * l1) / (1 + 2 * step * l2)},
            {"w": np.zeros(K)},
        )
        return DIRECTION[0] @ solved.x["w"], solved

    def theirs(l1, l2):
        options = {"positive": True, "fit_intercept": False, "tol": 1e-12}
        peer = ElasticNet((l1 + 2 * l2) / 80, l1_ratio=l1 / (l1 + 2 * l2), **options)
        return peer.fit(atoms.T, features).coef_

    differences = [
        DIRECTION[0] @ (theirs(1 + a, 3 + b) - theirs(1 - a, 3 - b)) / 2e-4
        for a, b in 1e-4 * np.eye(2)
    ]
    differentiate = jax.jit(jax.grad(product, (0, 1), has_aux=True))
    for scale in (1.0, 1e3, 1e-3):  # No step size is given, so the scale must not matter.
        gradient, solved = differentiate(scale**2, 3 * scale**2, scale)
        assert solved.converged and solved.steps < 100
        np.testing.assert_allclose(solved.x["w"], theirs(1, 3), atol=5e-4)
        np.testing.assert_allclose(np.array(gradient) * scale**2, differences, rtol=0.02)
    assert not np.any(differentiate(1e4, 3.0, 1.0)[0])  # All the weights are zero, and stay so.


def test_proximal_gradient_survives_steps_that_overflow_or_leave_the_domain():
    def smooth(x):
        return (
            (jnp.exp(x[:3]) - np.float32([1e3, 5, 0.5]) * x[:3]).sum() + 50 * x[3] - jnp.log(x[3])
        )

    def shrink(x, step):
        return x - x.clip(-step, step)

    solved = lsr.proximal_gradient(smooth, shrink, jnp.array([-5.0, -5, -5, 3]))
    x = cp.Variable(4)
    cost = cp.sum(cp.exp(x[:3])) - [1e3, 5, 0.5] @ x[:3] + 50 * x[3] - cp.log(x[3]) + cp.norm1(x)
    cp.Problem(cp.Minimize(cost)).solve()
    assert solved.converged
    np.testing.assert_allclose(solved.x, x.value, atol=0.01)


def test_a_solution_says_when_it_is_at_a_kink():
    """The first weight leaves zero where the penalty is twice the largest correlation."""
    atoms, atom_tags = POOL[NEIGHBORS], POOL_TAGS[NEIGHBORS]
    edge = 2 * np.abs(atoms[1] @ FEATURES[1]).max()
    column, others = POOL_TAGS[:, 0], POOL_TAGS[:, 1:]
    for factor in (0.97, 0.9995, 1.0005, 1.03):
        penalties = np.float32([factor * edge, 0, 2, 0])
        image, _ = solve_and_differentiate(penalties, FEATURES, TAGS, atoms, atom_tags)
        tag = lsr.solve_tag(column, others, factor * 2 * np.e**2 * (column @ others).max())
        assert image.kink[1] == tag.kink == (abs(factor - 1) < 0.01)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
def test_float32_gradients_of_24_problems_match_differences_or_are_at_a_kink():
    outcomes = []
    for seed in range(1, 7):
        features, tags, pool, pool_tags, neighbors = images(seed, density=0.03 * seed)
        arrays = features, tags, pool[neighbors], pool_tags[neighbors]
        solved, (gradients, *_) = solve_and_differentiate(PENALTIES, *arrays)
        for i in range(1, 5):
            given = [np.float64(array[i].T) for array in arrays]
            ends = [
                image_peers.minimizer(image_peers.Problem(*given, *moved), tol=1e-12)[:2]
                for moved in np.outer([1.001, 0.999], PENALTIES)
            ]
            difference = np.vdot(DIRECTION, np.subtract(*ends)) / 2e-3
            agrees = gradients[i] @ PENALTIES == pytest.approx(difference, rel=0.02)
            outcomes.append((agrees, bool(solved.kink[i])))
    assert all(map(any, outcomes)) and outcomes.count((True, False)) >= 18


def test_the_public_prox_of_overlapping_groups_matches_cvxpy():
    point, members = DIRECTION[0], POOL_TAGS[:K]

    def peer(threshold):
        x = cp.Variable(K)
        norms = sum(cp.norm2(x[np.flatnonzero(tag)]) for tag in members.T if tag.any())
        cp.Problem(cp.Minimize(cp.sum_squares(x - point) / 2 + threshold * norms)).solve()
        return x.value

    shrink = functools.partial(lsr.group_threshold, point, members=members)
    ours, slopes = jax.jit(lambda threshold: jax.jvp(shrink, (threshold,), (1.0,)))(0.4)
    np.testing.assert_allclose(ours, peer(0.4), atol=1e-3)
    np.testing.assert_allclose(slopes, (peer(0.402) - peer(0.398)) / 4e-3, atol=0.03)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lsr.solve_image(FEATURES, TAGS, POOL, POOL_TAGS), "use jax.vmap"),
        (lambda: lsr.solve_image(FEATURES[0], TAGS[0], POOL[:9], POOL_TAGS), "atoms has 9"),
        (lambda: lsr.solve_image(FEATURES[0], TAGS[0], POOL, POOL_TAGS, lam=-1), "lam must be"),
        (lambda: lsr.solve_tag(POOL_TAGS[:, 0], POOL_TAGS[:9]), "column has 60"),
        (lambda: lsr.solve_tags(POOL_TAGS, chunk_size=-1), "chunk_size must be"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(tagjax.InputError, match=message):
        call()
