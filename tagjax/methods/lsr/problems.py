"""Minimising one image's objective, or one tag's. The pure solvers and the drivers all run this.

An objective's smooth part is the objective with its sparse norms held at zero, and their strengths
are its slopes in them. So nothing here repeats an equation.
"""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from tagjax.errors import InputError
from tagjax.methods.lsr import objectives
from tagjax.methods.lsr.terms import PLAIN, ImageTerms, Terms
from tagjax.numerics import fista, prox
from tagjax.numerics.sparse import gather

_E2 = 7.389  # The squared weight of a known tag, for the preconditioners alone.


class Penalties(NamedTuple):
    """The weights in equation 4: lambda, mu, omega and nu, and that of an added |alpha|^2."""

    lam: Any
    mu: Any
    omega: Any
    nu: Any
    ridge: Any = 0.0


class Custom(NamedTuple):
    """A researcher's own term of equation 4, and own prox. `solve_image` describes them."""

    extra: Callable[..., Array] | None = None
    prox: Callable[..., Any] | None = None

    def objective(self, x: Any, *arguments: Any, terms: Terms = PLAIN) -> Array:
        """`image_objective` plus `extra`, at x = alpha, beta."""
        value = objectives.image_objective(x[0], x[1], *arguments, terms=terms)
        if self.extra and (shape := jnp.shape(added := self.extra(x[0], x[1]))):
            raise InputError(f"extra must return one number, not an array of shape {shape}.")
        return value + jnp.asarray(added, value.dtype) if self.extra else value

    def shrink(self, point: Array, step: Array, penalty: Callable[[Any, Array], Array]) -> Array:
        """`prox` at a point [2, k]. It gets the paper's, `penalty`, if it has that parameter."""
        assert self.prox
        wanted = "penalty" in inspect.signature(self.prox).parameters
        x = self.prox(point, step, **({"penalty": penalty} if wanted else {}))
        if (x := jnp.asarray(x, point.dtype)).shape != point.shape:
            raise InputError(f"prox must return alpha and beta, {point.shape}, and not {x.shape}.")
        return x


AS_PUBLISHED = Custom()


class Image:
    """Equation 4 for one image, in x = [alpha, beta]. `groups` lists the atoms' tags."""

    def __init__(
        self,
        features: Array,
        tags: Array,
        atoms: Array,
        groups: prox.Groups,
        penalties: Penalties,
        custom: Custom,
    ):
        self.groups, self.custom, k = groups, custom, len(atoms)
        self._terms = ImageTerms.of(features, atoms, groups)
        self._arguments = features, tags, atoms, self._terms.atom_tags, *penalties
        self._rates, zeros = prox.dual_steps(groups, k), jnp.zeros((2, k), atoms.dtype)
        self.strengths = jax.grad(self.smooth, 1)(zeros, zeros[:, 0])
        # The group prox needs one step for all of beta; alpha's follow its atoms' lengths.
        of_beta = penalties.mu * gather(1 + (_E2 - 1) * tags, groups.group) @ groups.present / k
        of_alpha = jnp.diag(self._terms.gram) + penalties.ridge
        diagonal = 2 * (jnp.stack([of_alpha, jnp.full(k, of_beta)]) + penalties.nu)
        self.diagonal = jnp.where(diagonal > 0, diagonal, 1)

    def smooth(self, x: Array, norms: Any = (0, 0)) -> Array:
        """The objective, with `norms` in place of the sparse norms of alpha and beta."""
        alpha, beta = x
        l1, l21 = (alpha, norms[0]), (beta, self._terms.atom_tags, norms[1])
        terms = dataclasses.replace(self._terms, l1=l1, l21=l21)
        return self.custom.objective((alpha, beta), *self._arguments, terms=terms)

    def shrink(self, point: Array, step: Array, dual: Array, *limits: Any) -> fista.Proximal:
        """The prox of the two norms, for steps [2, k] that are the same all over beta."""
        alpha = prox.soft_threshold(point[0], self.strengths[0] * step[0])
        return self._with_beta(alpha, point, step, dual, *limits)

    def _with_beta(self, alpha: Array, point: Array, step: Array, *dual: Any) -> fista.Proximal:
        beta, penalty, error, warm_start = prox.shrink_groups(
            point[1], step[1, 0], self.strengths[1], self.groups, self._rates, *dual
        )
        penalty += self.strengths[0] * jnp.abs(alpha).sum()
        return fista.Proximal(jnp.stack([alpha, beta]), penalty, error, warm_start)

    def own_shrink(self, point: Array, step: Array, dual: Array, *limits: Any) -> fista.Proximal:
        """The researcher's prox, for steps that are all the same."""
        found = fista.Proximal(point, jnp.zeros((), point.dtype), warm_start=dual)

        def penalty(point: Any, step: Array) -> Array:
            nonlocal found
            found = self.shrink(jnp.asarray(point), jnp.full((2, 1), step), dual, *limits)
            return found.x

        x = self.custom.shrink(point.reshape(2, -1), step[0, 0], penalty)
        return found._replace(x=x.reshape(point.shape))

    def minimize(self, start: fista.Solution, tol: Array, max_steps: Array) -> fista.Solution:
        """Solves it from `start`, whose warm start is the groups' dual."""
        limits = tol, max_steps, self.custom.extra is None
        if not self.custom.prox:
            return self._minimize_without_spike(start, *limits)
        # As one block, so that the prox gets one step.
        found = fista.minimize(
            lambda x: self.smooth(x.reshape(2, -1)),
            self.own_shrink,
            start._replace(x=start.x.reshape(1, -1), curvature=start.curvature[:1]),
            self.diagonal.mean().reshape(1, 1),
            *limits,
        )
        return found._replace(x=found.x.reshape(2, -1), curvature=found.curvature.repeat(2, 0))

    def _minimize_without_spike(self, start: fista.Solution, *limits: Any) -> fista.Solution:
        """An image's neighbours are alike, so the objective curves steeply in one direction.

        That would limit the step. So (spike @ alpha)^2 / 2 moves from the smooth part to the prox.
        The sum is unchanged, whatever the spike.
        """
        gradient, ones = jax.grad(self.smooth), jnp.ones_like(start.x)
        slopes = (gradient(ones) - gradient(0 * ones))[0]  # The Hessian times ones.
        is_steep = (slopes.sum() > self.diagonal[0].mean()) & (self.custom.extra is None)
        spike = jnp.where(is_steep, slopes * jax.lax.rsqrt(slopes.sum()), 0)
        diagonal = self.diagonal.at[0].add(-jnp.minimum(spike**2, 0.9 * self.diagonal[0]))

        def smooth(x: Array) -> Array:
            return self.smooth(x) - (spike @ x[0]) ** 2 / 2

        def shrink(point: Array, step: Array, duals: Any, tol: Array) -> fista.Proximal:
            alpha, s = prox.spiked_threshold(point[0], step[0], self.strengths[0], spike, duals[0])
            x, penalty, error, dual = self._with_beta(alpha, point, step, duals[1], tol)
            along = spike @ alpha
            return fista.Proximal(
                x, penalty + along**2 / 2, error + (along - s) ** 2 / 2, (s, dual)
            )

        start = start._replace(warm_start=(spike @ start.x[0], start.warm_start))
        found = fista.minimize(smooth, shrink, start, diagonal, *limits)
        return found._replace(warm_start=found.warm_start[1])


def minimize_tag(
    column: Array,
    columns: Array,
    usable: Array | bool,
    squares: Array,
    own_squares: Array,
    terms: Terms,
    start: fista.Solution | None,
    xi: Array,
    tol: Array,
    max_steps: Array,
) -> fista.Solution:
    """Solves equation 6 for x = [gamma], over the `usable` ones of the columns [m, n].

    Tag counts span orders of magnitude, so each weight gets its own step. It comes from the sums of
    its column's `squares`, and of its `own_squares` on the images that carry the tag.
    """

    def smooth(x: Array, norm: Any = 0) -> Array:
        gamma = jnp.where(usable, x[0], 0)
        with_norm = dataclasses.replace(terms, l1=(gamma, norm))
        return objectives.tag_objective(gamma, column, columns, xi, terms=with_norm)

    diagonal = 2 * (squares + (_E2 - 1) * own_squares)[None]
    start = start or fista.unsolved(jnp.zeros_like(diagonal))
    shrink = prox.lasso(jax.grad(smooth, 1)(start.x, jnp.zeros_like(xi)))
    return fista.minimize(
        smooth, shrink, start, jnp.where(diagonal > 0, diagonal, 1), tol, max_steps
    )
