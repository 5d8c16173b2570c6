"""The costly terms of LSR's equations, as written, and as a solver evaluates them.

An objective takes its products and its sparse norms from a `Terms`. A solver passes a subclass
that has precomputed some of them. A shortcut applies only to the very arrays that it was made
from, so a term that is edited to take others is evaluated as written.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tagjax.numerics import prox

Loss = Callable[[Any, Array], Array]  # (tags, their reconstruction) -> each one's loss


@dataclasses.dataclass(frozen=True, kw_only=True)
class Terms:
    """The terms as written. The norms have the paper's subgradient, 0, where they are zero."""

    # The weights whose norm is left to a prox, and the number that stands in for it.
    l1: tuple[Any, Any] = (None, 0)
    l21: tuple[Any, Any, Any] = (None, None, 0)  # With the groups between them.

    def lasso(self, weights: Any) -> Array:
        """|weights|_1. An objective may only add a multiple of it."""
        return self.l1[1] if weights is self.l1[0] else jnp.sum(jnp.sign(weights) * weights)

    def group_lasso(self, weights: Any, atom_tags: Any) -> Array:
        """sum_i |g_i|, where g_i holds the weights of the atoms with tag i. Likewise."""
        if weights is self.l21[0] and atom_tags is self.l21[1]:
            return self.l21[2]
        squares = self.combine(jnp.square(weights), atom_tags)
        return jnp.sum(jnp.sqrt(jnp.where(squares > 0, squares, 1)), where=squares > 0)

    def combine(self, weights: Any, atoms: Any) -> Array:
        """weights [k] @ atoms [k, d]."""
        return jnp.matmul(weights, atoms, precision="highest")

    def squared_error(self, target: Any, weights: Any, atoms: Any) -> Array:
        """|target - weights @ atoms|^2."""
        return jnp.sum((target - self.combine(weights, atoms)) ** 2)

    def total(self, loss: Loss, column: Any, weights: Any, columns: Any) -> Array:
        """The sum of loss(column, columns @ weights)."""
        return jnp.sum(loss(column, jnp.matmul(columns, weights, precision="highest")))


PLAIN = Terms()


class Quadratic(NamedTuple):
    """x -> x'Ax + linear'x + constant, where `product` is x -> Ax for a symmetric A."""

    product: Callable[[Array], Array]
    linear: Array
    constant: Array

    def __call__(self, x: Array) -> Array:
        """The value and its gradient share one product. There is no second derivative."""
        fixed = jax.lax.stop_gradient(x)
        return (2 * x - fixed) @ self.product(fixed) + x @ self.linear + self.constant


@dataclasses.dataclass(frozen=True)
class ImageTerms(Terms):
    """One image's terms, from its neighbours' Gram matrix and a list of their tags."""

    features: Array
    atoms: Array
    atom_tags: Array
    groups: prox.Groups  # The ones of `atom_tags`.
    gram: Array
    error: Quadratic

    @classmethod
    def of(cls, features: Array, atoms: Array, groups: prox.Groups) -> "ImageTerms":
        """From the image's features [d], its neighbours' [k, d], and their tags."""
        # The Gram matrix is symmetric, so three of its four blocks are enough.
        top, bottom = jnp.split(atoms, [len(atoms) // 32 * 16])
        corner = top @ bottom.T
        gram = jnp.block([[top @ top.T, corner], [corner.T, bottom @ bottom.T]])
        error = Quadratic(lambda x: gram @ x, -2 * (atoms @ features), features @ features)
        atom_tags = groups.dense(len(atoms))  # Never computed, unless an edit reads it.
        return cls(features, atoms, atom_tags, groups, gram, error)

    def combine(self, weights: Any, atoms: Any) -> Array:
        if atoms is self.atom_tags:
            return self.groups.sum_by_group(self.groups.spread(weights))
        return super().combine(weights, atoms)

    def squared_error(self, target: Any, weights: Any, atoms: Any) -> Array:
        if target is self.features and atoms is self.atoms:
            return self.error(weights)
        return super().squared_error(target, weights, atoms)


@dataclasses.dataclass(frozen=True)
class TagTerms(Terms):
    """One tag's terms, from co-occurrence counts: those of all images, and of its own."""

    column: Array
    columns: Array
    product: Callable[[Array, float, float], Array]  # x, a, b -> (a D'D + b D_j'D_j) x
    counts: Array  # D'tau
    frequency: Array  # tau'tau

    def total(self, loss: Loss, column: Any, weights: Any, columns: Any) -> Array:
        """Tags are 0 or 1, so a quadratic loss is two parabolas, which a few values determine."""
        r = np.array([0, 1, -1, 0.3, -7])
        with jax.ensure_compile_time_eval():
            without, given = np.asarray(loss(*jax.device_put((np.array([[0.0], [1.0]]), r[None]))))
        # Without the tag the loss is a r^2, and with it b r^2 + slope r + given[0].
        a, b, slope = without[1], (given[1] + given[2]) / 2 - given[0], (given[1] - given[2]) / 2
        fits = np.allclose([without, given], [a * r**2, b * r**2 + slope * r + given[0]], 1e-4)
        if not (fits and column is self.column and columns is self.columns):
            return super().total(loss, column, weights, columns)
        linear, constant = slope * self.counts, given[0] * self.frequency
        return Quadratic(lambda x: self.product(x, a, b - a), linear, constant)(weights)
