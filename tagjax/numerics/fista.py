"""Accelerated proximal gradient (FISTA) for a smooth convex function plus a penalty.

The unknown `x` has shape [blocks, size], and each block has a step size of its own. This solves
one problem; `vmap` it for many.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

MAX_STEPS = 2000
_TINY = 1e-30
# The step grows by a tenth whenever the curvature along the last move allows it. Near a sparse
# solution that curvature is far below the Hessian's norm, which a fixed step would have to respect.
_RELAX = 0.9
# Momentum is stable on a quadratic up to 4/3 of the step that the curvature dictates.
_STABLE = 4 / 3
# Bounds on curvature relative to the diagonal, which keep rounding noise from setting it.
_MIN_CONVEXITY = 1e-3
_MIN_STEP_CURVATURE = 0.1
_CURVATURE_RANGE = 1e9
_MAX_GROWTH = 4.0


class Proximal(NamedTuple):
    """What a proximal operator returns."""

    x: Array
    penalty: Array  # The penalty's value at x.
    error: Array | float = 0.0  # The duality gap that an iterative operator left.
    warm_start: Any = None


# (point, step sizes, warm start, the error it may leave) -> Proximal
Prox = Callable[[Array, Array, Any, Array], Proximal]


class Solution(NamedTuple):
    """The minimiser x [blocks, size], and how the solve ended."""

    x: Array
    residual: Array  # The estimated gap to the optimum, relative to the objective.
    steps: Array
    curvature: Array  # [blocks, 1]; the last step was 1 / (curvature diagonal).
    convexity: Array  # The least curvature seen lately.
    floor: Array  # The least objective that the residual is relative to.
    warm_start: Any  # The prox's last.


class _State(NamedTuple):
    x: Array
    gradient: Array
    previous: Array
    previous_gradient: Array
    value: Array
    momentum: Array
    refused: Array  # Whether the last step was too long.
    curvature: Array
    convexity: Array
    prox_tol: Array
    warm_start: Any
    residual: Array
    steps: Array


def unsolved(x: Array, warm_start: Any = None) -> Solution:
    """The point x [blocks, size], about which nothing is known yet."""
    one = jnp.ones((), x.dtype)
    return Solution(
        x, one * jnp.inf, jnp.int32(0), jnp.full_like(x[:, :1], 2), one, 0 * one, warm_start
    )


def minimize(
    smooth: Callable[[Array], Array],
    prox: Prox,
    start: Solution,
    diagonal: Array,
    tol: ArrayLike,
    max_steps: ArrayLike,
    near_quadratic: bool = True,
) -> Solution:
    """Minimises `smooth` plus the penalty behind `prox`.

    It starts from `start`, which is `unsolved` or the solution of a similar problem. `diagonal` is
    the preconditioner: positive, near the Hessian's diagonal, and broadcastable to x. Where the
    function is `near_quadratic`, gradients are extrapolated, which saves one evaluation in two.

    Steps adapt by backtracking, and momentum restarts when it points uphill (O'Donoghue and
    Candes). Each step yields a subgradient g of the whole objective, exact but for the prox's
    error e. If the objective curves by at least c, the gap is at most |g|^2 / 2c + e. The
    residual is that bound over the objective, with the least curvature seen lately for c. A problem
    stops once its residual is at most `tol`, or is NaN.
    """
    evaluate = jax.value_and_grad(smooth)
    least = _MIN_STEP_CURVATURE if near_quadratic else 1 / _CURVATURE_RANGE
    first_value, first_gradient = evaluate(start.x)
    # A perfect fit has objective zero, which float32 cannot approach in relative terms.
    floor = jnp.maximum(start.floor, 1e-3 * jnp.abs(first_value))

    def step(state: _State) -> _State:
        momentum = (1 + jnp.sqrt(1 + 4 * state.momentum**2)) / 2
        extrapolation = (state.momentum - 1) / momentum
        y = state.x + extrapolation * (state.x - state.previous)
        if near_quadratic:
            at_y = state.gradient + extrapolation * (state.gradient - state.previous_gradient)
        else:
            at_y = evaluate(y)[1]
        metric = state.curvature * diagonal
        z, penalty, error, warm_start = prox(
            y - at_y / metric, 1 / metric, state.warm_start, state.prox_tol
        )
        value, at_z = evaluate(z)
        move, advance = z - y, z - state.x
        if near_quadratic:  # It only scales the residual, and the trapezoid rule is much cheaper.
            value = state.value + total(advance * (at_z + state.gradient)) / 2

        length = _per_block(diagonal * move**2)
        observed = _per_block(move * (at_z - at_y))  # The curvature along the move, times `length`.
        assumed, finite = (state.curvature * length).sum(), jnp.isfinite(value)
        stable = (observed.sum() <= _STABLE * assumed) & finite
        stable |= (state.curvature >= _CURVATURE_RANGE).all()
        curvature = jnp.maximum(
            observed / (length + _TINY), state.curvature * jnp.where(stable, _RELAX, 1)
        )
        restart = total(metric * move * advance) < 0
        unit: Array | float = 1.0  # Of curvature.
        if not near_quadratic:  # The step may have overflowed, or left the function's domain.
            curvature = jnp.where(finite, curvature, jnp.inf)
            curvature = jnp.fmin(curvature, _MAX_GROWTH * state.curvature)
            unit = state.curvature.min()

        rayleigh = total(advance * (at_z - state.gradient)) / (total(diagonal * advance**2) + _TINY)
        convexity = jnp.minimum(rayleigh, state.convexity * 1.05)
        convexity = jnp.clip(convexity, _MIN_CONVEXITY * unit, unit / 2)
        subgradient = at_z - at_y - metric * move
        gap = total(subgradient**2 / diagonal) / (2 * convexity) + error
        scale = jnp.maximum(jnp.abs(value + penalty), floor) + _TINY
        residual = jnp.where(jnp.isinf(scale), jnp.nan, jnp.abs(gap) / scale)
        accept = stable | (near_quadratic & ~jnp.isfinite(gap + value))
        # After a second refusal the fault may be the extrapolated gradient's, and not the step's.
        retry = jnp.where(finite & ~state.refused, state.momentum, 1)

        def keep(new: Array, old: Array) -> Array:
            return jnp.where(accept, new, old)

        return _State(
            x=keep(z, state.x),
            gradient=keep(at_z, state.gradient),
            previous=keep(state.x, state.previous),
            previous_gradient=keep(state.gradient, state.previous_gradient),
            value=keep(value, state.value),
            momentum=keep(jnp.where(restart, 1, momentum), retry),
            refused=~accept,
            curvature=jnp.clip(curvature, least, _CURVATURE_RANGE),
            convexity=keep(convexity, state.convexity),
            # The prox must stay ahead of the outer loop, or momentum feeds on its error.
            prox_tol=jnp.maximum(assumed, tol * scale / 2),
            warm_start=warm_start,
            residual=keep(residual, state.residual),
            steps=state.steps + 1,
        )

    one = jnp.ones((), start.x.dtype)
    first = _State(
        *(start.x, first_gradient) * 2,
        value=first_value,
        momentum=one,
        refused=jnp.array(False),
        curvature=start.curvature,
        # The first steps from a good start are too short to show how flat the objective is.
        convexity=start.convexity,
        prox_tol=one * jnp.inf,
        warm_start=start.warm_start,
        residual=one * jnp.inf,
        steps=jnp.int32(0),
    )
    end = jax.lax.while_loop(lambda s: (s.residual > tol) & (s.steps < max_steps), step, first)
    return Solution(
        end.x, end.residual, end.steps, end.curvature, end.convexity, floor, end.warm_start
    )


def total(values: Array) -> Array:
    """The sum of [blocks, size]."""
    return _per_block(values).sum()


def _per_block(values: Array) -> Array:
    # On a CPU, XLA vectorises a product with ones far better than it does a sum.
    return jnp.matmul(values, jnp.ones(values.shape[1], values.dtype), precision="highest")[:, None]
