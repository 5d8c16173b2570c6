"""Derivatives of a minimiser from its optimality conditions, with no pass through the solver.

If F(x, theta) = 0 at the solution, then dx = -(dF/dx)^-1 (dF/dtheta) dtheta. Here theta is whatever
the functions close over. The linear system is solved only when a derivative is asked for, and
without forming its matrix.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.sparse import linalg

Function = Callable[[Array], Array]

_TOL = 1e-5
_DAMPING = 1e-6  # Duplicate atoms make the Hessian singular.
_MAX_STEPS = 1000
_RESTART = 50
_KINK = 3e-3  # On Corel5k, it catches the kinks that a change of 0.1% in a penalty would cross.


def on_support(objective: Function, solution: Array, support: Array, diagonal: Array) -> Array:
    """`solution`, differentiable as the minimiser of `objective` with a sparse penalty.

    A small change of theta keeps the weights outside the mask `support` at zero. On the others the
    objective is smooth, and its gradient stays zero. `diagonal` is near that of the Hessian there,
    and positive. All three arrays have one shape.
    """
    solution, diagonal = jax.lax.stop_gradient((solution, diagonal))

    def gradient(x: Array) -> Array:
        return jax.grad(lambda x: objective(jnp.where(support, x, 0)))(x)

    def solve(hessian: Function, b: Array) -> Array:
        def damped(v: Array) -> Array:
            return hessian(v) + _DAMPING * diagonal * v

        def precondition(v: Array) -> Array:
            return v / diagonal

        b = jnp.where(support, b, 0)
        return linalg.cg(damped, b, tol=_TOL, maxiter=_MAX_STEPS, M=precondition)[0]

    def solve_on_support(hessian: Function, b: Array) -> Array:
        return jax.lax.custom_linear_solve(hessian, b, _at_unit_scale(solve), symmetric=True)

    return jax.lax.custom_root(gradient, solution, lambda _, x: x, solve_on_support)


def fixed_point(update: Function, solution: Array) -> Array:
    """`solution`, differentiable as the fixed point of `update`."""

    def solve(matrix: Function, b: Array) -> Array:
        limits = {"restart": _RESTART, "maxiter": _MAX_STEPS // _RESTART}
        return linalg.gmres(matrix, b, tol=_TOL, solve_method="incremental", **limits)[0]

    def solve_either_way(matrix: Function, b: Array) -> Array:
        return jax.lax.custom_linear_solve(matrix, b, *[_at_unit_scale(solve)] * 2)

    solution = jax.lax.stop_gradient(solution)
    return jax.lax.custom_root(lambda x: x - update(x), solution, lambda _, x: x, solve_either_way)


def at_kink(prox: Function, point: Array, solution: Array) -> Array:
    """Whether `solution` = prox(point) is so near a kink that its derivative cannot be trusted.

    It is if the prox's slopes on the two sides of `point` differ, within a small share of the
    distance that the prox moves it: there a weight is about to become zero, or to leave zero.
    """
    reach = _KINK * jnp.abs(point - solution).max(axis=-1, keepdims=True)
    reach = jnp.maximum(reach, 20 * jnp.finfo(point.dtype).eps * jnp.abs(point).max())
    sides = jax.lax.map(
        lambda side: prox(point + side * reach * jnp.sign(point)), jnp.arange(-1, 2)
    )
    return (jnp.abs(sides[0] - 2 * sides[1] + sides[2]) > reach / 4).any()


def _at_unit_scale(
    solve: Callable[[Function, Array], Array],
) -> Callable[[Function, Array], Array]:
    """JAX's solvers take a vector as small as a gradient can be for zero."""

    def scaled(matrix: Function, b: Array) -> Array:
        scale = jnp.abs(b).max(initial=jnp.finfo(b.dtype).tiny ** 0.5)
        return scale * solve(matrix, b / scale)

    return scaled
