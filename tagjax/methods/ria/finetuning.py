"""Training the backbone and the decoder together, from a decoder trained on frozen features."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import Array

from tagjax.methods.ria import objective, steps
from tagjax.methods.ria.network import Decoder
from tagjax.methods.ria.recurrence import Packing
from tagjax.methods.ria.sequences import Batches
from tagjax.methods.ria.training import Progress, Run, program_text
from tagjax.numerics import batching, sharding
from tagjax.numerics.projection import Scaling

# Rows of the training images -> each one's pixels, which may differ in shape.
Pixels = Callable[[np.ndarray], list[np.ndarray]]


class Annotator(nnx.Module):
    """A backbone under a decoder. To `loss` it is a decoder that takes `scaled` pixels."""

    def __init__(self, backbone: nnx.Module, decoder: Decoder):
        self.backbone, self.decoder, self.tags = backbone, decoder, decoder.tags

    def __call__(self, scaled: tuple[list[np.ndarray], Scaling], *arguments: Any) -> Array:
        """The decoder's logits, for some images' pixels and the scaling of their features."""
        images, (mean, factor) = scaled
        features = (self.features(images) - mean[None]) * factor[None]
        return _decode(self.decoder, features, *arguments)

    def features(self, images: list[np.ndarray]) -> Array:
        """The backbone's features [images, dim]. It runs on stacks of few shapes."""
        stacks = list(_stacks(images))
        places = np.concatenate([places for places, _ in stacks])
        encoded = jnp.concatenate([_encode(stack, self.backbone) for _, stack in stacks])
        return encoded[np.argsort(places)[-len(images) :]]


class FineTuning(Run):
    """A run whose module is an `Annotator`. It validates on the images that `frozen` did."""

    def __init__(
        self, frozen: Run, first: Annotator, pixels: Pixels, epochs: int, learning_rate: float
    ):
        options = dataclasses.replace(frozen.options, epochs=epochs, learning_rate=learning_rate)
        super().__init__(frozen.training, options)
        self._first, self._pixels = first, pixels
        optimizer = steps.Settings.of(options).optimizer
        self._optimizer = optax.GradientTransformation(optimizer.init, jax.jit(optimizer.update))

    def start(self) -> Progress:
        state = steps.start(*sharding.replicate((self._first, self.settings)))
        return Progress(state, state.result, [], 0)

    def program(self) -> str:
        ((_, stack),) = _stacks(self._pixels(self.everything[:1]))
        return super().program() + program_text(_encode.__wrapped__, stack, self._first.backbone)  # type: ignore[attr-defined]

    def decoder(self, module: Annotator) -> Decoder:
        return module.decoder

    def encode(self, module: Annotator, pixels: Pixels, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The module's features [len(rows), dim]."""
        module, parts = sharding.replicate(module), batching.slices(len(rows), 256)
        return {"features": np.concatenate([module.features(pixels(rows[x])) for x in parts])}

    def validation_features(self, module: Annotator) -> dict[str, np.ndarray]:
        return self.encode(module, self._pixels, self.validation)

    def learn(
        self, state: steps.TrainState, batches: Batches, packing: Packing
    ) -> tuple[steps.TrainState, float]:
        """Each host works alone. The step is not compiled whole, as batches' stacks differ."""
        (state, settings, key), total = sharding.replicate((state, self.settings, self.key)), 0.0
        for rows, targets in zip(*batches, strict=True):
            *trained, loss = objective.train_step.__wrapped__(  # type: ignore[attr-defined]
                *(state.module, self._optimizer, state.optimizer),
                *((self._pixels(rows), self.scaling), targets),
                jax.random.fold_in(key, state.steps),
                any_order=settings.any_order,
                packing=packing,
            )
            state, total = steps.advance(state, *trained, settings), total + float(loss)
        return state, total


_decode = jax.jit(lambda decoder, *arguments: decoder(*arguments), static_argnums=4)


@sharding.sharded(1)
def _encode(pixels: Array, backbone: Any) -> Array:
    return backbone(pixels)


def _stacks(images: list[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Stacks of images of one shape, and their places in the list, which are -1 for padding."""
    size = sharding.rows_per_call(8, 32)
    size += -size % sharding.local().size  # The devices share a stack.
    for shape in sorted({image.shape for image in images}):
        alike = np.flatnonzero([image.shape == shape for image in images])
        for part in batching.slices(len(alike), size):
            stack = np.stack([images[i] for i in alike[part]])
            yield batching.pad(alike[part] + 1, size) - 1, batching.pad(stack, size)
