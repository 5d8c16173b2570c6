"""Equation 8, and a step of any optimiser on it."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from tagjax.methods.ria.network import Decoder
from tagjax.methods.ria.recurrence import Packing


def loss(
    decoder: Decoder,
    features: Array,
    targets: Array,
    key: Array | None = None,
    *,
    any_order: bool = False,
    packing: Packing | None = None,
) -> Array:
    """Equation 8: the cross-entropy of an image's tags and its first STOP, averaged over images.

    Args:
        decoder: The module, which is also a pytree of its weights.
        features: [batch, dim]
        targets: [batch, steps]; each image's tags in order, and then STOP to the end. A row that
            starts with a negative number is padding.
        key: A random key, which turns dropout on.
        any_order: Beyond the paper: a step's target is all the tags that remain, equally weighted.
        packing: Bounds on the batch that save time, as `Decoder` takes them.
    """
    start = stop = decoder.tags
    is_image, targets = jnp.asarray(targets[:, 0] >= 0), jnp.maximum(targets, 0)
    tokens = jnp.pad(targets[:, :-1], [(0, 0), (1, 0)], constant_values=start)
    tokens = jnp.where(is_image[:, None], tokens, start)
    if packing:
        (row, step), logits = packing.places, decoder(features, tokens, key, packing)
    else:
        row, step = np.indices(targets.shape).reshape(2, -1)
        logits = decoder(features, tokens, key).reshape(len(row), -1)

    ahead = np.arange(targets.shape[1])[None] - step[:, None]  # [tokens, steps]
    wanted = (ahead == 0) | (any_order & (ahead > 0) & (targets[row] != stop))
    log_p = jnp.take_along_axis(jax.nn.log_softmax(logits), targets[row], axis=1)
    counted = is_image[row] & ((step == 0) | (tokens[row, step] != stop))
    return -log_p.mean(axis=1, where=wanted).sum(where=counted) / is_image.sum()


@functools.partial(jax.jit, static_argnames=("optimizer", "any_order", "packing"))
def train_step(
    decoder: Decoder,
    optimizer: optax.GradientTransformation,
    state: optax.OptState,
    features: Array,
    targets: Array,
    key: Array | None = None,
    *,
    any_order: bool = False,
    packing: Packing | None = None,
) -> tuple[Decoder, optax.OptState, Array]:
    """One step of any optax optimiser on `loss`, whose other arguments it takes.

    `state` starts as `optimizer.init(decoder)`. Returns the new decoder, the new state, and the
    loss before the step.
    """

    def objective(decoder: Decoder) -> Array:
        return loss(decoder, features, targets, key, any_order=any_order, packing=packing)

    value, gradient = jax.value_and_grad(objective)(decoder)
    updates, state = optax.with_extra_args_support(optimizer).update(
        gradient, state, decoder, value=value, grad=gradient, value_fn=objective
    )
    return optax.apply_updates(decoder, updates), state, value
