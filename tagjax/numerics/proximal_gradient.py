"""Any smooth function plus a penalty: its minimiser by `fista`, with derivatives by `implicit`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from tagjax.numerics import checks, fista, implicit

TOL = 1e-8  # Tight, because a derivative needs to know which weights are zero.


class Minimizer(NamedTuple):
    """What `proximal_gradient` found, in the form of its start, and how the solve ended."""

    x: Any
    converged: Array
    steps: Array
    residual: Array
    kink: Array


@jax.default_matmul_precision("highest")
def proximal_gradient(
    smooth: Callable[[Any], Array],
    prox: Callable[[Any, Array], Any],
    start: Any,
    *,
    tol: ArrayLike = TOL,
    max_steps: ArrayLike = fista.MAX_STEPS,
) -> Minimizer:
    """Minimises smooth(x) + penalty(x), both convex, by the iteration that solves LSR's equations.

    The minimiser is differentiable in every array that `smooth` and `prox` close over.

    Args:
        smooth: x -> a scalar that JAX can differentiate.
        prox: (point, step) -> argmin_x |x - point|^2 / (2 step) + penalty(x), for a scalar step.
        start: The first x: an array, or a pytree of arrays.
        tol: The solve stops when its estimated gap to the optimum is at most tol |smooth(x)|.
        max_steps: Otherwise it stops after this many steps, and has not `converged`.
    """
    checks.check_settings(max_steps, tol=tol)
    first, unravel = ravel_pytree(jax.tree.map(lambda x: 1.0 * jnp.asarray(x), start))

    def function(x: Array) -> Array:
        return smooth(unravel(x)).astype(x.dtype)

    def shrink(point: Array, step: Array) -> Array:
        return ravel_pytree(prox(unravel(point), step))[0].astype(point.dtype)

    def shrink_block(point: Array, step: Array, *_: Any) -> fista.Proximal:
        return fista.Proximal(shrink(point[0], step[0, 0])[None], jnp.zeros((), point.dtype))

    # The curvature along random signs estimates the mean of the Hessian's diagonal.
    signs = jax.random.rademacher(jax.random.key(0), first.shape, first.dtype)
    curvature = jnp.mean(signs * jax.jvp(jax.grad(function), (first,), (signs,))[1])
    usable = jnp.isfinite(curvature) & (curvature > 0)
    curvature = jax.lax.stop_gradient(jnp.where(usable, curvature, 1))
    found = fista.minimize(
        *(lambda x: function(x[0]), shrink_block, fista.unsolved(first[None])),
        *(curvature.reshape(1, 1), tol, max_steps),
        near_quadratic=False,
    )
    (x,), residual, steps, relative, *_ = jax.lax.stop_gradient(found)
    step = 1 / (curvature * relative[0, 0])
    kink = implicit.at_kink(lambda point: shrink(point, step), x - step * jax.grad(function)(x), x)
    x = implicit.fixed_point(lambda x: shrink(x - step * jax.grad(function)(x), step), x)
    return Minimizer(unravel(x), residual <= tol, steps, residual, kink)
