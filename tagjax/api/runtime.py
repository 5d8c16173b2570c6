"""The process that a run is in: its compile cache, and a record of its versions and device."""

import contextlib
import functools
import hashlib
import importlib.metadata
import platform
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from tagjax.io import files
from tagjax.io.storage import cache_limit
from tagjax.numerics import batching, sharding


def keep_compiled_programs() -> None:
    """Turns on JAX's persistent cache. It is a global setting, so only entry points call this."""
    if not jax.config.values["jax_compilation_cache_dir"]:
        cache_limit.trim_compiled(folder := files.cache_folder() / "compiled")
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)


@contextlib.contextmanager
def compile_times() -> Iterator[list[float]]:
    """A list that gains the seconds of each compilation, or fetch from the cache, in the block."""
    timers, seconds = _compile_timers(), list[float]()
    timers[token := object()] = seconds
    try:
        yield seconds
    finally:
        del timers[token]


@functools.cache
def _compile_timers() -> dict[object, list[float]]:
    """The lists that gain each compilation. They share a listener, as JAX 0.7 cannot remove one."""
    timers: dict[object, list[float]] = {}

    def note(event: str, duration_secs: float, **_: Any) -> None:
        if event.endswith("/backend_compile_duration"):
            for seconds in list(timers.values()):
                seconds.append(duration_secs)

    jax.monitoring.register_event_duration_secs_listener(note)
    return timers


def digest(*arrays: np.ndarray, text: str = "") -> str:
    """16 hex digits of a hash of the arrays and `text`, the same on every platform."""
    total = hashlib.sha256(text.encode())
    for array in arrays:
        total.update(np.ascontiguousarray(array, "<f4" if array.dtype.kind == "f" else "<i8").data)
    return total.hexdigest()[:16]


def code_digest() -> str:
    """A digest that changes when the package's source or its libraries' versions do."""
    source = (path.read_text("utf-8") for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    return digest(text="".join([*source, *versions().values()]))


def versions(*others: str) -> dict[str, str]:
    """The versions of Python, tagjax, its numerical libraries and the packages `others`."""
    names = ("tagjax", "jax", "jaxlib", "flax", "numpy", "scipy", *others)
    found = {"python": platform.python_version()}
    for name in names:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):  # A bare checkout.
            found[name] = importlib.metadata.version(name)
    return found


def device() -> str:
    """A description of the hardware that JAX runs on."""
    name = platform.processor() or platform.machine()
    with contextlib.suppress(OSError, IndexError):
        name = Path("/proc/cpuinfo").read_text().split("model name\t: ")[1].splitlines()[0]
    accelerators = f"{jax.device_count()} x {jax.devices()[0].device_kind}"
    return sharding.choose(f"CPU, {batching.cores()} cores of {name}", accelerators)


def peak_memory() -> int | None:
    """The most bytes that this process has held, where the system tells."""
    if sys.platform == "win32":
        return None
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024
