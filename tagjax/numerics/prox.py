"""Proximal operators of the lasso and of the overlapping group lasso."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from tagjax.numerics import fista, implicit
from tagjax.numerics.sparse import gather, scatter_sum

_MAX_DUAL_STEPS = 20  # Within one step of a solver.
_NEAR = 0.03  # The relative error from which one more Newton step is taken to be the last.
EXACT_STEPS = 500  # Where the prox is wanted to float32's precision.
# The groups of an average variable that a list of memberships has room for, before all of them.
_GROUPS_PER_MEMBER = (4, 16)
_STEP_FACTOR = 1.3  # Momentum is stable up to 4/3 of the step that the curvature dictates.


def soft_threshold(point: Array, threshold: Array) -> Array:
    """argmin_x (x - point)^2 / 2 + threshold |x|, entry by entry."""
    return point - jnp.clip(point, -threshold, threshold)


def lasso(strength: Array) -> fista.Prox:
    """The prox of strength |x|_1, for `fista.minimize`."""

    def shrink(point: Array, step: Array, _: None, __: Array) -> fista.Proximal:
        x = soft_threshold(point, strength * step)
        return fista.Proximal(x, strength * fista.total(jnp.abs(x)))

    return shrink


def spiked_threshold(
    point: Array, step: Array, strength: Array, spike: Array, guess: Array
) -> tuple[Array, Array]:
    """argmin_x sum((x - point)^2 / (2 step)) + strength |x|_1 + (spike @ x)^2 / 2, and its dual s.

    Given s = spike @ x, that is a soft threshold. Newton's method finds s from a `guess`, exactly
    once it knows the signs of x. The duality gap is (spike @ x - s)^2 / 2.
    """
    pull = step * spike

    def at(s: Array) -> Array:
        return soft_threshold(point - s * pull, strength * step)

    def improve(state: tuple[Any, ...]) -> tuple[Any, ...]:
        s, _, steps = state
        value, slope = jnp.stack([x := at(s), jnp.where(x != 0, pull, 0)]) @ spike
        is_far = (jnp.abs(value - s) > _NEAR * jnp.abs(s)) & (steps < _MAX_DUAL_STEPS)
        return s + (value - s) / (1 + slope), is_far, steps + 1

    s = jax.lax.while_loop(lambda state: state[1], improve, (guess, True, 0))[0]
    return at(s), s


class Groups(NamedTuple):
    """Overlapping groups as a list of memberships: variable `member[e]` is in group `group[e]`."""

    member: Array  # [entries]
    group: Array  # [entries]
    present: Array  # [entries]; 1, or 0 for padding.
    total: int  # The number of groups.

    def sum_by_group(self, values: Array) -> Array:
        """Sums `values` [entries] to [total]."""
        return scatter_sum(values, self.group, self.total)

    def spread(self, x: Array) -> Array:
        """Each membership's copy of its variable: x [size] -> [entries]."""
        return gather(x, self.member) * self.present

    def dense(self, size: int) -> Array:
        """The memberships as zeros and ones, [size, total]."""
        zeros = jnp.zeros((size, self.total), self.present.dtype)
        return zeros.at[self.member, self.group].max(self.present)


class _Ascent(NamedTuple):
    x: Array
    dual: Array
    previous_x: Array
    previous_dual: Array
    penalty: Array
    gap: Array
    steps: Array


@jax.jit
def group_threshold(point: Array, threshold: Array, members: Array) -> Array:
    """argmin_x |x - point|^2 / 2 + threshold sum_g |x_g|, which is differentiable in those two.

    For point [k], group g holds the variables with a one in column g of `members` [k, n], such as
    the atoms with tag g. The groups may overlap.
    """
    point = 1.0 * point
    members = members.astype(point.dtype)

    def solve(groups: Groups, is_used: Array) -> tuple[Array, Array, Array]:
        fixed, strength = jax.lax.stop_gradient((point, threshold))
        start = dual_steps(groups, len(point)), 0 * groups.present, 0, is_used * EXACT_STEPS
        x, *_, dual = shrink_groups(fixed, jnp.ones((), point.dtype), strength, groups, *start)
        return x, *free_weights(x, strength, groups, dual)

    def objective(x: Array) -> Array:
        squares = jnp.matmul(x**2, members, precision="highest")
        norms = jnp.sqrt(jnp.where(squares > 0, squares, 1))
        return jnp.sum((x - point) ** 2) / 2 + threshold * norms.sum(where=squares > 0)

    x, is_free, curvature = with_groups(members, solve)
    return implicit.on_support(objective, x, is_free, 1 + curvature)


def with_groups(members: Array, function: Callable[[Groups, Array], Any]) -> Any:
    """function(groups, is_used), for the groups in the columns of zeros and ones [k, n].

    The number of ones is not known when this is compiled. So it holds the function for lists of a
    few lengths, and uses the shortest that has room. `vmap` runs them all, so loops should take no
    steps unless `is_used`.
    """
    (k, n), count = members.shape, jnp.count_nonzero(members)
    sizes = [k * each for each in _GROUPS_PER_MEMBER if 2 * each < n] + [k * n]
    chosen = jnp.sum(count > jnp.array(sizes))
    lists = *jnp.nonzero(members, size=k * n), (jnp.arange(k * n) < count).astype(members.dtype)

    def branch(index: int) -> Any:
        return function(Groups._make([*(x[: sizes[index]] for x in lists), n]), chosen == index)

    return jax.lax.switch(chosen, [functools.partial(branch, i) for i in range(len(sizes))])


def free_weights(x: Array, strength: Array, groups: Groups, dual: Array) -> tuple[Array, Array]:
    """Which of `shrink_groups`' x are in no zero group, and about how the penalty curves there.

    The dual steps leave a zero group small, but not exactly zero. Its dual, though, may lie inside
    the ball, where that of any other group lies on it.
    """

    def by_member(by_group: Array) -> Array:
        return scatter_sum(gather(by_group, groups.group) * groups.present, groups.member, len(x))

    norms, dual_norms = (jnp.sqrt(groups.sum_by_group(v**2)) for v in (groups.spread(x), dual))
    alive = (dual_norms >= (1 - 1e-4) * strength) & (norms > 1e-4 * norms.max())
    curvature = strength * by_member(jnp.where(alive, 1 / norms, 0))
    return (by_member(~alive) == 0) | (strength == 0), curvature


def dual_steps(groups: Groups, size: int) -> Array:
    """A safe step for each membership's dual [entries], from the largest degree in its group."""
    degree = groups.spread(scatter_sum(groups.present, groups.member, size))
    most = jnp.ones(groups.total, degree.dtype).at[groups.group].max(degree)
    return _STEP_FACTOR / gather(most, groups.group)


def shrink_groups(
    point: Array,
    step: Array,
    strength: Array | float,
    groups: Groups,
    rates: Array,
    dual: Array,
    tol: Array | float,
    max_steps: Array | int = _MAX_DUAL_STEPS,
) -> tuple[Array, Array, Array, Array]:
    """argmin_x |x - point|^2 / (2 step) + strength sum_g |x_g|, for groups that may overlap.

    There is no closed form, and shrinking each group in turn solves another problem. The dual has
    one vector u_g per group with |u_g| <= strength, and x = point - step sum_g u_g. Projected
    gradient steps of size `rates` (from `dual_steps`), with momentum, improve `dual` [entries] two
    at a time, until the duality gap is at most `tol`.

    Returns x, the penalty at x, the duality gap and the dual.
    """

    def primal(dual: Array) -> Array:
        return point - step * scatter_sum(dual, groups.member, point.size)

    def ascend(dual: Array, copies: Array) -> Array:
        dual = dual + rates / step * copies
        norms = jnp.sqrt(groups.sum_by_group(dual**2))
        return dual * gather(jnp.where(norms > strength, strength / norms, 1), groups.group)

    def improve(state: _Ascent) -> _Ascent:
        x, dual, previous_x, previous_dual, *_, steps = state
        for count in (steps, steps + 1):
            inertia = count / (count + 2)
            ahead = (
                dual + inertia * (dual - previous_dual),
                groups.spread(x + inertia * (x - previous_x)),
            )
            previous_x, previous_dual, dual = x, dual, ascend(*ahead)
            x = primal(dual)
        copies = groups.spread(x)
        penalty = strength * jnp.sqrt(groups.sum_by_group(copies**2)).sum()
        gap = penalty - (dual * copies).sum()
        return _Ascent(x, dual, previous_x, previous_dual, penalty, gap, steps + 2)

    def unfinished(state: _Ascent) -> Array:
        return (state.steps == 0) | ((state.gap > tol) & (state.steps < max_steps))

    x, zero = primal(dual), jnp.zeros_like(step)
    end = jax.lax.while_loop(unfinished, improve, _Ascent(x, dual, x, dual, zero, zero, zero))
    return end.x, end.penalty, end.gap, end.dual
