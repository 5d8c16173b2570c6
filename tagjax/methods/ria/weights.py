"""A module's arrays as a flat dict, which is how models and checkpoints store them."""

from collections.abc import Mapping
from typing import Any

from flax import nnx

Weights = dict[str, Any]  # A module's arrays by name, such as "head/kernel".


def weights_of(module: nnx.Module) -> Weights:
    """A module's arrays by name."""
    flat = nnx.to_flat_state(nnx.state(module))
    return {_name(path): variable[...] for path, variable in flat}


def with_weights(module: nnx.Module, weights: Mapping[str, Any]) -> Any:
    """A copy of `module` that holds `weights`."""
    graph, state = nnx.split(module)
    flat = [(path, x.replace(weights[_name(path)])) for path, x in nnx.to_flat_state(state)]
    return nnx.merge(graph, nnx.from_flat_state(flat))


def _name(path: tuple[Any, ...]) -> str:
    """An array's path within the decoder. The cell's two layers have stored names of their own."""
    name = "/".join(map(str, path)).removeprefix("decoder/")
    return name.replace("cell/dense_i/", "input/").replace("cell/dense_h/", "recurrent/")
