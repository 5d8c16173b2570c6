"""The decoder as a Flax module: image projection, tag embedding, recurrent cell and head."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from tagjax.errors import check_choice
from tagjax.methods.ria import recurrence
from tagjax.methods.ria.recurrence import Carry, Packing
from tagjax.numerics import products

Cell = Callable[..., nnx.RNNCellBase]  # Called as cell(inputs, hidden, rngs=rngs).

_UNIT_NORMAL = nnx.initializers.normal(1.0)


class LSTMCell(nnx.OptimizedLSTMCell):
    """Flax's LSTM cell, equations 2 to 7, with a forget gate whose bias starts at 1."""

    def __init__(self, inputs: int, hidden: int, *, rngs: nnx.Rngs):
        zeros = nnx.initializers.zeros
        super().__init__(
            inputs, hidden, kernel_init=zeros, recurrent_kernel_init=zeros, rngs=nnx.Rngs(0)
        )
        # The gates' columns are in the order input, forget, candidate, output.
        self.dense_i = nnx.Linear(inputs, 4 * hidden, rngs=rngs)
        self.dense_i.bias = nnx.Param(jnp.repeat(jnp.array([0.0, 1.0, 0.0, 0.0]), hidden))
        self.dense_h = nnx.Linear(hidden, 4 * hidden, use_bias=False, rngs=rngs)


CELLS: dict[str, Cell] = {"lstm": LSTMCell, "gru": nnx.GRUCell, "rnn": nnx.SimpleCell}


class Decoder(nnx.Module):
    """The recurrent decoder of Jin and Nakayama, "Annotation Order Matters" (ICPR 2016).

    An image's features set the cell's first hidden state. With n tags, token n is START as an input
    and STOP as an output.

    Args:
        dim: The number of features.
        tags: n, the size of the vocabulary.
        hidden: H, the size of the hidden state.
        embedding: D, the size of a tag's embedding.
        rngs: For the initial weights; by default `nnx.Rngs(0)`.
        cell: A name in `CELLS`, or an `nnx.RNNCellBase` class that takes (D, H, rngs=rngs).
        dropout: The dropout rate in the head.
        input_dropout: The dropout rate on the features.
        dtype: "float32" or "bfloat16": what the linear layers round their operands to. Weights,
            sums and results are float32.
    """

    def __init__(
        self,
        dim: int,
        tags: int,
        hidden: int = 512,
        embedding: int = 128,
        rngs: nnx.Rngs | None = None,
        *,
        cell: str | Cell = "lstm",
        dropout: float = 0.5,
        input_dropout: float = 0.3,
        dtype: str = "float32",
    ):
        check_choice("dtype", dtype, products.DTYPES)
        if isinstance(cell, str):
            check_choice("cell", cell, CELLS)
            cell = CELLS[cell]
        rngs = nnx.Rngs(0) if rngs is None else rngs
        self.tags = tags
        self.image = nnx.Linear(dim, hidden, rngs=rngs)
        self.embed = nnx.Embed(tags + 1, embedding, embedding_init=_UNIT_NORMAL, rngs=rngs)
        self.cell = cell(embedding, hidden, rngs=rngs)
        self.head = nnx.Linear(hidden, hidden, rngs=rngs)
        self.output = nnx.Linear(hidden, tags + 1, rngs=rngs)
        self.dropout, self.input_dropout = nnx.Dropout(dropout), nnx.Dropout(input_dropout)
        if dtype == "bfloat16":
            set_product(self, _bfloat16_product)

    def __call__(
        self,
        features: Array,
        tokens: Array,
        key: Array | None = None,
        packing: Packing | None = None,
    ) -> Array:
        """The teacher-forced logits [batch, steps, n + 1]: at each step, those of the next token.

        Args:
            features: [batch, dim]
            tokens: [batch, steps]; the input at each step, which is START and then the tags.
            key: A random key, which turns dropout on.
            packing: With it, padding is skipped, and the logits are [tokens, n + 1] at its places.
        """
        mode: dict[str, Any] = {"deterministic": True}
        if key is not None:
            mode = {"deterministic": False, "rngs": nnx.Rngs(key)}
        batch, steps = tokens.shape
        carry = self.first_carry(self.input_dropout(features, **mode))
        bounds = packing or Packing((batch,) * steps, min(tokens.size, self.tags + 1))
        outputs = self.scan(carry, jnp.asarray(tokens)[bounds.places], bounds)
        logits = self.logits(outputs, lambda x: self.dropout(x, **mode))
        return logits if packing else logits.reshape(steps, batch, -1).swapaxes(0, 1)

    def scan(self, carry: Carry, tokens: Array, packing: Packing) -> Array:
        """The cell's outputs [tokens, H], for the tokens at the packing's places."""
        cell, widths = self.cell, packing.widths
        if type(cell) is not LSTMCell or LSTMCell.__call__ is not nnx.OptimizedLSTMCell.__call__:
            return recurrence.scan(cell, widths, carry, self.embed(tokens))
        # Flax's LSTM reads a token only through its input layer, which every use of it can share.
        distinct, index = jnp.unique(tokens, return_inverse=True, size=packing.distinct)
        return recurrence.scan_gates(cell, widths, carry, cell.dense_i(self.embed(distinct))[index])

    def first_carry(self, features: Array) -> Carry:
        """The cell's initial state, with the projection of features [batch, dim] as h."""
        carry = self.cell.initialize_carry((len(features), self.embed.features), nnx.Rngs(0))
        arrays, structure = jax.tree.flatten(carry)
        return jax.tree.unflatten(structure, [*arrays[:-1], self.image(features)])

    def logits(self, h: Array, dropout: Callable[[Array], Array] = jax.nn.identity) -> Array:
        """The scores s of equation 1, [..., n + 1], from the cell's outputs [..., H]."""
        return self.output(dropout(jax.nn.relu(self.head(h))))

    def start(self, features: Array) -> tuple[Carry, Array]:
        """The cell's state after START, and the logits [batch, n + 1] of the first tag."""
        return self.step(self.first_carry(features), jnp.full(len(features), self.tags))

    def step(self, carry: Carry, token: Array) -> tuple[Carry, Array]:
        """The same after one more token [batch]."""
        carry, h = self.cell(carry, self.embed(token))
        return carry, self.logits(h)


def set_product(module: nnx.Module, dot_general: Callable[..., Array]) -> None:
    """Makes every `nnx.Linear` in the module multiply its input and its kernel by `dot_general`."""
    for _, layer in nnx.iter_graph(module):
        if isinstance(layer, nnx.Linear):
            layer.dot_general = dot_general


def _bfloat16_product(x: Array, kernel: Array, *_: Any, **__: Any) -> Array:
    return products.matmul(x, kernel, jnp.bfloat16)
