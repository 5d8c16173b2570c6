"""An accelerator's code, run on the CPU."""

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

import jax
import numpy as np

from tagjax.numerics import sharding


@contextlib.contextmanager
def as_on_accelerator() -> Iterator[list[int]]:
    """Takes the accelerator's branches, and lists the size of each upload in bytes.

    JAX's guard refuses every upload but by `jax.device_put`, which is counted. The guard is set
    globally, since `jax.transfer_guard` would not reach the worker threads.
    """
    sizes, put, guard = list[int](), jax.device_put, "jax_transfer_guard_host_to_device"

    def counted(arrays: Any, *arguments: Any, **options: Any) -> Any:
        on_host = [np.asarray(x) for x in jax.tree.leaves(arrays) if not isinstance(x, jax.Array)]
        sizes.extend(array.nbytes for array in on_host)
        return put(arrays, *arguments, **options)

    with (
        mock.patch.object(sharding, "_on_cpu", lambda: False),
        mock.patch.object(jax, "device_put", counted),
    ):
        jax.config.update(guard, "disallow")
        try:
            yield sizes
        finally:
            jax.config.update(guard, None)
