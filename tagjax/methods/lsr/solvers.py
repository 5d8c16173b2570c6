"""One problem at a time, as pure functions that are safe under `jit`, `vmap` and `grad`.

Derivatives come from the optimality conditions of the functions in `objectives`, and not from the
iteration.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from tagjax.methods.lsr import objectives, problems
from tagjax.methods.lsr.options import MAX_STEPS
from tagjax.methods.lsr.problems import Custom, Penalties
from tagjax.methods.lsr.terms import PLAIN, Terms
from tagjax.numerics import checks, fista, implicit, prox
from tagjax.numerics.proximal_gradient import TOL


class ImageWeights(NamedTuple):
    """The weights of one image's neighbours, and how the solve ended."""

    alpha: Array  # [k]
    beta: Array  # [k]
    converged: Array
    steps: Array
    residual: Array  # The estimated gap to the optimum, relative to the objective.
    kink: Array  # A weight is about to reach or leave zero, so a derivative is not to be trusted.


class TagWeights(NamedTuple):
    """The weights of the other tags, and how the solve ended."""

    gamma: Array  # [n - 1]
    converged: Array
    steps: Array
    residual: Array
    kink: Array


def solve_image(
    features: ArrayLike,
    tags: ArrayLike,
    atoms: ArrayLike,
    atom_tags: ArrayLike,
    lam: ArrayLike = 2.0,
    mu: ArrayLike = 0.2,
    omega: ArrayLike = 2.0,
    nu: ArrayLike = 1.0,
    ridge: ArrayLike = 0.0,
    *,
    extra: Callable[[Array, Array], Array] | None = None,
    prox: Callable[..., Any] | None = None,
    tol: ArrayLike = TOL,
    max_steps: ArrayLike = MAX_STEPS,
) -> ImageWeights:
    """Minimises `image_objective`, equation 4, for one image.

    Alpha and beta are differentiable in the features, the atoms, the penalties, and any array that
    `extra` or `prox` closes over. Like any function under `jit`, those two must be pure.

    Args:
        features: The image's features, [d].
        tags: Its known tags as zeros and ones, [n].
        atoms: The neighbours' features, [k, d].
        atom_tags: Their tags, [k, n]. With any value but 0 and 1, the residual is NaN.
        lam, mu, omega, nu, ridge: As in `image_objective`.
        extra: (alpha, beta) -> a smooth convex term to add to it.
        prox: (point, step) -> [alpha, beta], for a point [2, k] and a scalar step. It replaces the
            prox of the terms in lam and omega, and gets that one if it has a parameter `penalty`.
        tol: The solve stops when the estimated relative gap to the optimum is at most this.
        max_steps: Otherwise it stops after this many steps, and has not `converged`.
    """
    penalties = Penalties(lam, mu, omega, nu, ridge)
    checks.check_settings(max_steps, extra, prox, **penalties._asdict(), tol=tol)
    arrays = checks.as_floats(
        features=(features, "features"),
        tags=(tags, "tags"),
        atoms=(atoms, "neighbors, features"),
        atom_tags=(atom_tags, "neighbors, tags"),
    )
    penalties = Penalties._make(jnp.asarray(p, arrays[0].dtype) for p in penalties)
    return _solve_image(arrays, penalties, tol, max_steps, Custom(extra, prox))


def solve_tag(
    column: ArrayLike,
    other_columns: ArrayLike,
    xi: ArrayLike = 5.0,
    *,
    tol: ArrayLike = TOL,
    max_steps: ArrayLike = MAX_STEPS,
) -> TagWeights:
    """Minimises `tag_objective`, equation 6, for one tag. Gamma is differentiable in all three.

    Args:
        column: Which images carry the tag, [m].
        other_columns: The other tags' columns, [m, n - 1].
        xi: The paper's penalty, at its value.
        tol, max_steps: As in `solve_image`.
    """
    checks.check_settings(max_steps, xi=xi, tol=tol)
    arrays = checks.as_floats(
        column=(column, "images"), other_columns=(other_columns, "images, other tags")
    )
    return _solve_tag(*arrays, jnp.asarray(xi, arrays[0].dtype), tol, max_steps)


@functools.partial(jax.jit, static_argnames="custom")
@jax.default_matmul_precision("highest")
def _solve_image(
    arrays: list[Array], penalties: Penalties, tol: Array, max_steps: Array, custom: Custom
) -> ImageWeights:
    atom_tags = arrays[3]

    def solve(groups: prox.Groups, is_used: Array) -> tuple[Any, ...]:
        (features, tags, atoms, _), fixed = jax.lax.stop_gradient((arrays, penalties))
        image = problems.Image(features, tags, atoms, groups, fixed, custom)
        start = fista.unsolved(jnp.zeros((2, len(atoms)), atoms.dtype), 0 * groups.present)
        found = image.minimize(start, tol, is_used * max_steps)
        x, dual, limits = found.x, found.warm_start, (0, is_used * prox.EXACT_STEPS)
        step = jnp.full((2, 1), 1 / image.diagonal.mean())
        shrink = image.own_shrink if custom.prox else image.shrink
        point = x - step * jax.grad(image.smooth)(x)
        kink = implicit.at_kink(lambda point: shrink(point, step, dual, *limits).x, point, x)
        is_free, curvature = prox.free_weights(x[1], image.strengths[1], groups, dual)
        support = jnp.stack([(x[0] != 0) | (image.strengths[0] == 0), is_free])
        return *found[:3], kink, support, image.diagonal.at[1].add(curvature), step[0, 0]

    solved = jax.lax.stop_gradient(prox.with_groups(atom_tags, solve))
    x, residual, steps, kink, support, diagonal, step = solved

    def objective(x: Array, norms: Any = None) -> Array:
        alpha, beta = x
        terms = (
            PLAIN if norms is None else Terms(l1=(alpha, norms[0]), l21=(beta, atom_tags, norms[1]))
        )
        return custom.objective((alpha, beta), *arrays, *penalties, terms=terms)

    def update(x: Array) -> Array:
        gradient, strengths = jax.grad(objective, (0, 1))(x, jnp.zeros(2, x.dtype))

        def penalty(point: Any, step: Array) -> Array:
            beta = prox.group_threshold(point[1], step * strengths[1], atom_tags)
            return jnp.stack([prox.soft_threshold(point[0], step * strengths[0]), beta])

        return custom.shrink(x - step * gradient, step, penalty)

    if custom.prox:
        x = implicit.fixed_point(update, x)
    else:
        x = implicit.on_support(objective, x, support, diagonal)
    residual = jnp.where(((atom_tags == 0) | (atom_tags == 1)).all(), residual, jnp.nan)
    return ImageWeights(x[0], x[1], residual <= tol, steps, residual, kink)


@jax.jit
@jax.default_matmul_precision("highest")
def _solve_tag(
    column: Array, other_columns: Array, xi: Array, tol: Array, max_steps: Array
) -> TagWeights:
    tau, others, fixed_xi = jax.lax.stop_gradient((column, other_columns, xi))
    squares = jnp.sum(others**2, axis=0), tau**2 @ others**2
    arrays = tau, others, True, *squares
    found = problems.minimize_tag(*arrays, PLAIN, None, fixed_xi, tol, max_steps)
    (x,), diagonal = found.x, jnp.where(squares[0] > 0, 2 * sum(squares), 1)

    def objective(gamma: Array, norm: Any = None) -> Array:
        terms = PLAIN if norm is None else Terms(l1=(gamma, norm))
        return objectives.tag_objective(gamma, column, other_columns, xi, terms=terms)

    gradient, strength = jax.grad(objective, (0, 1))(x, jnp.zeros_like(xi))
    shrink = functools.partial(prox.soft_threshold, threshold=strength)
    kink = implicit.at_kink(shrink, diagonal * x - gradient, diagonal * x)
    gamma = implicit.on_support(objective, x, x != 0, diagonal)
    return TagWeights(gamma, found.residual <= tol, found.steps, found.residual, kink)
