"""RIA's options. The defaults come from experiments/tuning/ria.py."""

import dataclasses
import functools
from collections.abc import Callable

import optax

from tagjax.methods import contract
from tagjax.methods.ria.network import CELLS
from tagjax.numerics.products import DTYPES

ORDERS = ("rare_first", "frequent_first", "dictionary", "random", "reshuffled", "free")

# Each is called with the learning rate, which may be a traced array.
OPTIMIZERS: dict[str, Callable[..., optax.GradientTransformation]] = {
    "adam": optax.adam,
    "adamw": optax.adamw,
    "lion": optax.lion,
    "rmsprop": optax.rmsprop,
    "sgd": functools.partial(optax.sgd, momentum=0.9),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainingOptions(contract.Options):
    """The options that the weights depend on."""

    order: str = contract.one_of(*ORDERS)
    cell: str = dataclasses.field(default="lstm", metadata={"choices": CELLS})
    hidden: int = 512  # H
    embedding: int = 128  # D
    kernel: int = contract.between(0)  # If not 0, the kernel eigenfunctions to use as features.
    input_scale: float = 0.3  # The deviation of each input value. At 1, h0 saturates the gates.
    dropout: float = contract.between(0.5, high=0.9999)  # In the head.
    input_dropout: float = contract.between(0.3, high=0.9999)
    optimizer: str = dataclasses.field(default="adam", metadata={"choices": OPTIMIZERS})
    learning_rate: float = 1e-3
    epsilon: float = contract.between(1e-8, low=1e-30)  # Adam's and AdamW's.
    # The decay of the weights' moving average, which is what decodes.
    averaging: float = contract.between(0.99, high=0.9999)
    batch_size: int = 64
    epochs: int = 30  # The one with the best F_per_class on validation images is kept.
    refit: bool = True  # Then train afresh for that many epochs, with the validation images too.
    dtype: str = contract.one_of(*DTYPES)  # What the decoder's products round their operands to.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(TrainingOptions):
    """The options of `ria`: those of training, and how tags are decoded."""

    decoding: str = contract.one_of("greedy", "beam", "marginal")
    beam: int = 16  # The prefixes kept by "beam", and in working out tags' probabilities.
    # In `score`, the power of a tag's probability given the known tags; that without them has the
    # rest. With real owners' tags, the conditional one is mostly noise.
    known_weight: float = contract.between(1.0, high=1)
    # For "marginal": the probability that a tag of mean frequency must reach, and the power of a
    # tag's frequency that the threshold scales with.
    threshold: float = contract.between(0.2, high=1)
    rarity: float = contract.between(0.3, high=1)


def for_training(options: TrainingOptions) -> TrainingOptions:
    """`options` without those that only affect decoding."""
    names = [field.name for field in dataclasses.fields(TrainingOptions)]
    return TrainingOptions(**{name: getattr(options, name) for name in names})
