"""Checks on the arguments of the pure solvers, which may be traced."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from scipy import sparse

from tagjax import types
from tagjax.errors import InputError, check_count, check_number


def as_floats(**arrays: tuple[Any, str]) -> list[Array]:
    """The arrays in one floating type of at least 32 bits.

    Each comes with the names of its axes, such as "neighbors, tags", whose sizes must agree.
    """
    converted, sizes = [], dict[str, dict[str, int]]()
    for name, (value, axes) in arrays.items():
        converted.append(array := jnp.asarray(value.toarray() if sparse.issparse(value) else value))
        if array.ndim != len(axes.split(", ")) or not array.size:
            raise InputError(
                f"{name} must be a non-empty array [{axes}], but has shape {array.shape}. This "
                "solves one problem; use jax.vmap for several."
            )
        for axis, size in zip(axes.split(", "), array.shape, strict=True):
            sizes.setdefault(axis, {})[name] = size
    for axis, named in sizes.items():
        types.check_same(axis, **named)
    return [array.astype(jnp.result_type(jnp.float32, *converted)) for array in converted]


def check_settings(max_steps: Any, extra: Any = None, prox: Any = None, **numbers: Any) -> None:
    """Refuses negative penalties and tolerances, and a bad step limit, unless they are traced."""
    for name, function in {"extra": extra, "prox": prox}.items():
        if not (function is None or callable(function)):
            raise InputError(f"{name} must be a function or None, not {function!r}.")
    for name, value in numbers.items():
        if not isinstance(value, jax.core.Tracer):
            check_number(name, value)
    if not isinstance(max_steps, jax.Array):
        check_count("max_steps", max_steps)
