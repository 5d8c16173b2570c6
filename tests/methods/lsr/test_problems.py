"""The pure solvers: their optima, their derivatives, and the forms that they iterate on."""

import functools

import cvxpy as cp
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import ElasticNet

import tagjax
from tagjax import lsr, types
from tagjax.methods.lsr import image_terms, tag_solver
from tagjax.numerics.sparse import list_rows, to_row_lists, to_runs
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


@pytest.mark.parametrize("groups", [24, 20], ids=["all tags", "the neighbours' tags"])
def test_the_fast_form_of_equation_4_is_the_objective(groups):
    rows, x = NEIGHBORS[1, :12], np.float32(RNG.normal(size=(2, 12)))
    arrays = FEATURES[1], TAGS[1], POOL[rows], POOL_TAGS[rows]
    penalties = image_terms.Penalties(*PENALTIES)

    @jax.jit
    def both(x):
        lists = list_rows(to_row_lists(sparse.csr_array(POOL_TAGS)), rows, 64)
        tags = image_terms.tag_terms(jnp.float32(TAGS[1]), lists, groups)
        features = image_terms.feature_terms(*map(jnp.float32, arrays[::2]))
        point = image_terms.smooth_part(features, tags, penalties).evaluate(x)
        step = jnp.full((2, 1), 0.01)
        z, penalty, *_ = image_terms.shrink(tags, penalties, 12)(x, step, 0 * tags.present, jnp.inf)

        def objective(x, **changes):
            return lsr.image_objective(*x, *arrays, *penalties._replace(**changes))

        smooth = functools.partial(objective, lam=0.0, omega=0.0)
        return (*point[1:], penalty), (smooth(x), jax.grad(smooth)(x), objective(z) - smooth(z))

    for fast, readable in zip(*both(x), strict=True):
        np.testing.assert_allclose(fast, readable, rtol=1e-4, atol=1e-4)


def test_the_fast_form_of_equation_6_is_the_objective():
    tags, chosen = types.as_tags(POOL_TAGS), np.int32([[3, 0, 7], [9, 4, -1]])
    blocks = tag_solver.make_blocks(tags, tags.T.tocsr(), chosen, 16, (12, 32))
    gamma = (
        np.float32(RNG.normal(size=(24, 3))) * (np.arange(24)[:, None] != chosen[1]) * [[1, 1, 0]]
    )
    shared = to_runs((tags.T @ tags).tocsr()), POOL_TAGS.sum(axis=0)
    _, values, gradients = jax.jit(
        lambda blocks, shared, x: tag_solver.smooth_part(blocks, 1, *shared).evaluate(x)
    )(blocks, shared, gamma[None])
    for slot, tag in enumerate(chosen[1, :2]):
        others = np.arange(24) != tag
        arguments = gamma[others, slot], POOL_TAGS[:, tag], POOL_TAGS[:, others], 0.0
        value, gradient = jax.jit(jax.value_and_grad(lsr.tag_objective))(*arguments)
        np.testing.assert_allclose(values[slot], value, rtol=1e-5)
        np.testing.assert_allclose(gradients[0, others, slot], gradient, atol=1e-3)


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
