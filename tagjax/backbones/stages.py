"""Compiling a network in stages, so that layers of one shape share one program."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from flax import nnx
from jax import Array

from tagjax.backbones.backbone import Preprocessing
from tagjax.numerics import sharding

# The weights of matrix products and convolutions. Norms, biases and positions stay in float32.
_KERNELS = nnx.Any(nnx.PathContains("kernel"), nnx.PathContains("matrix"))


class Stage(nnx.Module):
    """`function(x, *parts)`, where the parts are a network's modules and arrays."""

    def __init__(self, function: Callable[..., Any], *parts: Any):
        # Flax 0.11 cannot update a bare array in a list.
        held = [x if isinstance(x, nnx.Module | nnx.Variable) else nnx.Variable(x) for x in parts]
        self.function, self.parts = function, nnx.data(held)

    def __call__(self, x: Any) -> Any:
        return self.function(x, *(y[...] if isinstance(y, nnx.Variable) else y for y in self.parts))


class Staged(nnx.Module):
    """A network that is a sequence of modules, each of which `compiled` makes a program."""

    def arrange(self, inputs: Any) -> Any:
        """The first stage's input. It is computed on the host, so it needs no program."""
        return inputs

    def stages(self, shape: tuple[int, ...]) -> list[nnx.Module]:
        """The modules that an input of this `shape`, without its batch axis, goes through."""
        raise NotImplementedError

    def __call__(self, inputs: Array) -> Array:
        x = self.arrange(inputs)
        for stage in self.stages(inputs.shape[1:]):
            x = stage(x)
        return x


class Encoder(Staged):
    """A network with its normalisation in front."""

    def __init__(self, preprocessing: Preprocessing, network: nnx.Module):
        self.preprocessing, self.network = preprocessing, network

    def arrange(self, inputs: Any) -> Any:
        return self.network.arrange(inputs) if isinstance(self.network, Staged) else inputs

    def stages(self, shape: tuple[int, ...]) -> list[nnx.Module]:
        if not isinstance(self.network, Staged):
            return [self]
        first, *others = self.network.stages(shape)
        return [Encoder(self.preprocessing, first), *others]

    def __call__(self, inputs: Array) -> Array:
        return self.network(self.preprocessing.normalize(inputs))


def rounded(module: nnx.Module, dtype: str) -> Any:
    """A copy of a network with its kernels in `dtype`, which its products then work in."""
    graph, kernels, *others = nnx.split(module, _KERNELS, ...)
    kernels = jax.tree.map(lambda kernel: kernel.astype(dtype, copy=False), kernels)
    return nnx.merge(graph, kernels, *others)


def compiled(network: nnx.Module) -> Callable[[np.ndarray], Array]:
    """`network` as a compiled function, with its inputs [batch, ...] sharded over the devices.

    The weights move to the devices at the first call, and `network` then holds them there.
    """
    if not isinstance(network, Staged):
        return _placed(network)
    lock = threading.Lock()

    @functools.cache
    def programs(shape: tuple[int, ...]) -> list[Callable[[Any], Any]]:
        return [_placed(stage) for stage in network.stages(shape)]

    def call(inputs: np.ndarray) -> Array:
        with lock:
            steps = programs(inputs.shape[1:])
        x = network.arrange(inputs)
        for step in steps:
            x = step(x)
        return x

    return call


def _placed(stage: nnx.Module) -> Callable[[Any], Any]:
    nnx.update(stage, sharding.replicate(nnx.state(stage)))
    arrays, structure = jax.tree.flatten(nnx.split(stage))
    return lambda x: _apply(x, arrays, structure=structure)


@sharding.sharded(1)
def _apply(x: Any, arrays: list[Array], structure: Any) -> Any:
    return nnx.merge(*jax.tree.unflatten(structure, arrays))(x)
