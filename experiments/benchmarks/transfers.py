"""The bytes that go to the devices, and the compilations, with an accelerator's settings.

    python -m experiments.benchmarks.transfers [--features_dir=DIR]

This fits on Corel5k and completes all of it, twice. It needs no accelerator: a CPU then runs the
accelerator's code, and gives the same counts. Any transfer that is not counted is an error.
"""

from typing import Any

import numpy as np
from absl import app

import tagjax
from experiments import common, feature_files
from tagjax import types
from tagjax.api import runtime
from tests.accelerator import as_on_accelerator


def measure(method: str, features: np.ndarray, tags: types.Tags, **options: Any) -> dict[str, Any]:
    """The bytes uploaded by `fit` and by `complete`, and the compilations of each of two runs."""
    compilations = []
    for _ in range(2):
        with as_on_accelerator() as sizes, runtime.compile_times() as compiles:
            model = tagjax.fit(method, features, tags, **options)
            fitting = sum(sizes)
            tagjax.complete(model, top=2)
        compilations.append(len(compiles))
    inputs = features.nbytes + tags.data.nbytes + tags.indices.nbytes + tags.indptr.nbytes
    return {
        "inputs": inputs,
        "fit": fitting,
        "complete": sum(sizes) - fitting,
        "ratio": sum(sizes) / inputs,
        "compilations": compilations,
    }


def main(_: list[str]) -> None:
    corel = tagjax.read("corel5k")
    features = feature_files.read(corel, "corel5k", "dinov2_small").astype(np.float32)
    results = {}
    # The counts do not depend on LSR's tolerance, and a CPU takes long over 512 lanes.
    for method, options in {"blend": {}, "lsr": {"tol": 1.0}}.items():
        results[method] = measure(method, features, corel.tags, **options)
        print(method, results[method], flush=True)
    common.save("transfers", results)


if __name__ == "__main__":
    app.run(main)
