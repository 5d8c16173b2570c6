"""Scanning a cell over sequences of different lengths, without the work that padding would add."""

import copy
import functools
import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

Carry = Any  # A cell's state: arrays [batch, ...], the last of which is the hidden state h.


class Packing(NamedTuple):
    """Static bounds on a batch whose rows are sorted longest first. They change no result."""

    widths: tuple[int, ...]  # Step t is padding in all but the first `widths[t]` rows.
    distinct: int  # The most different tokens.

    @property
    def places(self) -> tuple[np.ndarray, ...]:
        """The rows and steps [tokens] within the widths, a step after another."""
        return np.nonzero(np.arange(self.widths[0])[None] < np.array(self.widths)[:, None])[::-1]


def scan(cell: Any, widths: tuple[int, ...], carry: Carry, inputs: Array) -> Array:
    """The cell's outputs [tokens, H], for inputs [tokens, D] in the order of `Packing.places`."""
    outputs, start = [], 0
    for width, run in itertools.groupby(widths):
        steps = len(list(run))
        carry = jax.tree.map(lambda x, width=width: x[:width], carry)
        stacked = inputs[start : start + steps * width].reshape(steps, width, -1)
        carry, output = jax.lax.scan(lambda carry, x: cell(carry, x), carry, stacked)
        outputs.append(output.reshape(steps * width, -1))
        start += steps * width
    return jnp.concatenate(outputs)


def _scan_gates(
    cell: nnx.OptimizedLSTMCell, widths: tuple[int, ...], carry: Carry, gates: Array
) -> Array:
    """`scan` of Flax's LSTM cell, for inputs that have been through its input layer already."""
    rest = copy.copy(cell)
    vars(rest)["dense_i"] = jax.nn.identity
    return scan(rest, widths, carry, gates)


scan_gates = jax.custom_jvp(_scan_gates, nondiff_argnums=(1,))


@scan_gates.defjvp
def _scan_gates_jvp(widths: tuple[int, ...], primals: Any, tangents: Any) -> tuple[Array, Array]:
    """The gates are a sum, so a change of the recurrent layer acts as a change of the inputs.

    That layer's gradient is then one product after the loop, where autodiff would add a whole
    [H, 4H] matrix at every step.
    """
    (cell, carry, gates), (d_cell, d_carry, d_gates) = primals, tangents
    outputs, linear = jax.linearize(functools.partial(_scan_gates, cell, widths), carry, gates)
    starts = itertools.accumulate(widths, initial=0)
    earlier = [outputs[at : at + width] for at, width in zip(starts, widths[1:], strict=False)]
    h = jnp.concatenate([carry[1], *earlier])
    _, by_layer = jax.linearize(lambda layer: layer(h), cell.dense_h)
    return outputs, linear(d_carry, d_gates + by_layer(d_cell.dense_h))
