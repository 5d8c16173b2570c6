"""The compiled parts of a run: a new decoder, and `train_step` on many batches over all devices."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jax import Array
from jax.sharding import NamedSharding

from tagjax.methods.ria import network, objective
from tagjax.methods.ria.options import OPTIMIZERS, TrainingOptions
from tagjax.methods.ria.recurrence import Packing
from tagjax.methods.ria.sequences import Batches
from tagjax.numerics import products


class Architecture(NamedTuple):
    """The arguments of a `Decoder`."""

    sizes: tuple[int, int, int, int]
    cell: network.Cell
    dropout: float
    input_dropout: float
    dtype: str

    @classmethod
    def of(cls, options: TrainingOptions, dim: int, tags: int) -> "Architecture":
        """The decoder that `options` describe, for so many features and tags."""
        sizes, cell = (dim, tags, options.hidden, options.embedding), network.CELLS[options.cell]
        return cls(sizes, cell, options.dropout, options.input_dropout, options.dtype)

    def new(self, key: Array | int = 0) -> network.Decoder:
        """A decoder with random weights. In bfloat16, its gradient's products are rounded too."""
        rates: dict[str, Any] = {"dropout": self.dropout, "input_dropout": self.input_dropout}
        decoder = network.Decoder(*self.sizes, nnx.Rngs(key), cell=self.cell, **rates)
        if self.dtype == "bfloat16":
            network.set_product(decoder, _bfloat16_product)
        return decoder


class TrainState(NamedTuple):
    """The module in training, and the optimiser's state."""

    module: Any
    average: Any  # The module with the moving average of its weights, or None.
    optimizer: optax.OptState
    steps: Array  # How many have been taken.

    @property
    def result(self) -> Any:
        """The module to decode with: the moving average, if one is kept."""
        return self.module if self.average is None else self.average


@functools.partial(
    jax.tree_util.register_dataclass,
    data_fields=("learning_rate", "epsilon", "averaging"),
    meta_fields=("make_optimizer", "any_order"),
)
@dataclasses.dataclass(frozen=True)
class Settings:
    """The options of a step. Its numbers are data, so a sweep of them compiles once."""

    learning_rate: float
    epsilon: float
    averaging: float | None
    make_optimizer: Callable[..., optax.GradientTransformation]
    any_order: bool

    @classmethod
    def of(cls, options: TrainingOptions) -> "Settings":
        """The settings among `options`."""
        rates = float(options.learning_rate), float(options.epsilon)
        averaging = float(options.averaging) or None
        return cls(*rates, averaging, OPTIMIZERS[options.optimizer], options.order == "free")

    @property
    def optimizer(self) -> optax.GradientTransformation:
        """The optimiser at this learning rate."""
        if self.make_optimizer in (optax.adam, optax.adamw):
            return self.make_optimizer(self.learning_rate, eps=self.epsilon)
        return self.make_optimizer(self.learning_rate)


@functools.partial(jax.jit, static_argnames="architecture")
def init(key: Array, settings: Settings, architecture: Architecture) -> TrainState:
    """The state of a new decoder."""
    return start(architecture.new(key), settings)


@jax.jit
def start(module: nnx.Module, settings: Settings) -> TrainState:
    """The state before the first step."""
    average = None if settings.averaging is None else module
    return TrainState(module, average, settings.optimizer.init(module), jnp.zeros((), jnp.int32))


@jax.jit
def advance(state: TrainState, module: Any, optimizer: Any, settings: Settings) -> TrainState:
    """The state after a `train_step` that gave this module and this state of the optimiser."""
    average = state.average
    if settings.averaging is not None:
        # Its memory grows with the run, so that a short run is not held back.
        decay = jnp.minimum(settings.averaging, state.steps / (state.steps + 9))
        average = optax.incremental_update(module, average, 1 - decay)
    return TrainState(module, average, optimizer, state.steps + 1)


@functools.partial(jax.jit, static_argnames=("packing", "split"), donate_argnums=0)
def train_steps(
    state: TrainState,
    features: Array,
    batches: Batches,
    count: Array,
    settings: Settings,
    key: Array,
    packing: Packing,
    split: NamedSharding | None = None,
) -> tuple[TrainState, Array]:
    """`train_step` on the first `count` batches of `features` [m, dim], and the losses' sum.

    A batch's images are `split` over the devices. The result reuses `state`'s arrays.
    """

    def one(index: Array, carried: tuple[TrainState, Array]) -> tuple[TrainState, Array]:
        state, batch = carried[0], (features[batches.rows[index]], batches.targets[index])
        *trained, loss = objective.train_step(
            *(state.module, settings.optimizer, state.optimizer),
            *(jax.lax.with_sharding_constraint(batch, split) if split else batch),
            jax.random.fold_in(key, state.steps),
            any_order=settings.any_order,
            packing=packing,
        )
        return advance(state, *trained, settings), carried[1] + loss

    return jax.lax.fori_loop(0, count, one, (state, jnp.zeros((), features.dtype)))


def _bfloat16_product(x: Array, kernel: Array, *_: Any, **__: Any) -> Array:
    return products.bfloat16_matmul(x, kernel)
