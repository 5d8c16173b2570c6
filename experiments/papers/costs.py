"""Each method's time and memory on Corel5k with DINOv2-small, in a process of its own."""

import functools
from typing import Any

import numpy as np

import tagjax
from experiments import common, feature_files
from tagjax.api import runtime
from tagjax.evaluation import protocols
from tagjax.methods import METHODS


def measure(method: str, features: np.ndarray) -> dict[str, float]:
    """The seconds of a second run, which compiles nothing, and the peak memory of both."""
    runtime.keep_compiled_programs()
    corel = tagjax.read("corel5k")
    trial = protocols.completion(corel, "test", 0, 0.4, complete_training=True)
    train, query = features[trial.train], features[trial.query]
    for _run in range(2):
        fit, model = common.timed(lambda: tagjax.fit(method, train, trial.train_tags))
        predict, _ = common.timed(functools.partial(tagjax.predict, model, query, trial.known, 2))
    return {"fit": fit, "predict": predict, "gigabytes": common.peak_gigabytes()}


def run() -> dict[str, Any]:
    """Each method's `measure`, from a process of its own."""
    names = [name for name in METHODS if name != "ria"]  # It has a benchmark of its own.
    features = np.array(feature_files.read(tagjax.read("corel5k"), "corel5k", "dinov2_small"))
    return {"methods": {name: common.apart(measure, name, features) for name in names}}
