"""Each method's time and memory on Corel5k with DINOv2-small, in a process of its own."""

from typing import Any

import tagjax
from experiments import common
from tagjax import types
from tagjax.api import runtime
from tagjax.evaluation import protocols
from tagjax.methods import METHODS
from tagjax.runner import rows


def measure(method: str) -> dict[str, float]:
    """The seconds of a second run, which compiles nothing, and the peak memory of both."""
    runtime.keep_compiled_programs()
    corel = tagjax.read("corel5k")
    trial = protocols.completion(corel, "test", 0, 0.4, complete_training=True)
    task = rows.make_task(
        trial, types.as_blocks(tagjax.embed(corel, dtype="float32")), corel.vocabulary, 0
    )
    row = tagjax.config.row(method)
    _, warm = (rows.score(*row, rows.Fitter(task).fit(*row), top=2) for _ in range(2))
    return warm.seconds | {"gigabytes": common.peak_gigabytes()}


def run() -> dict[str, Any]:
    """Each method's `measure`, from a process of its own."""
    names = [name for name in METHODS if name != "ria"]  # It has a benchmark of its own.
    return {"methods": {name: common.apart(measure, name) for name in names}}
