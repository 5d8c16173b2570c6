"""Run by test_devices.py with several simulated devices: all that shards, saved for comparing."""

import sys

import jax
import numpy as np
from flax import nnx

import tagjax
from tagjax import types
from tagjax.backbones import find
from tagjax.methods.contract import Training
from tagjax.methods.ria import finetuning, training
from tagjax.methods.ria.options import Options
from tagjax.numerics import neighbors, sharding
from tests.helpers import clustered

RIA = {"hidden": 24, "embedding": 8, "epochs": 1, "refit": False}


class Flatten(nnx.Module):
    def __init__(self, width):
        self.linear = nnx.Linear(12, width, rngs=nnx.Rngs(0))

    def __call__(self, pixels):
        return self.linear(pixels.reshape(len(pixels), -1))


def fine_tuned(features, tags):
    """Adam's first moment of a one-layer backbone, which shows the scale of its gradient."""
    data = Training({"features": features}, types.as_tags(tags), tuple(map(str, range(20))), 0)
    frozen, encoder = training.Run(data, Options(**RIA)), Flatten(features.shape[1])
    pixels = np.float32(features[:, :12]).reshape(-1, 2, 2, 3)
    first = finetuning.Annotator(encoder, frozen.start().state.module)
    run = finetuning.FineTuning(frozen, first, lambda x: list(pixels[x]), 1, 1e-3)
    moment = run.train().state.optimizer[0].mu.backbone.linear.kernel[...]
    assert np.abs(moment).max() > 1e-3
    return moment


def compute():
    features, tags = clustered()
    new, known = clustered(19, seed=1)[0], np.eye(19, 20)
    wide = np.random.default_rng(0).random((60, 300)) < 0.05  # Ten blocks of tags.
    pixels = np.random.default_rng(0).integers(0, 256, (5, 32, 32, 3), np.uint8)
    results = {
        "features": find("classic").load()(pixels),
        "neighbors": neighbors.nearest(new, features, 9),
        "fine-tuned": fine_tuned(features, tags),
        "gamma": tagjax.lsr.solve_tags(wide, xi=1.0).gamma.toarray(),
    }
    for method, options in {"lsr_img": {}, "blend": {}, "jec": {}, "ria": RIA}.items():
        results[method] = tagjax.score(tagjax.fit(method, features, tags, **options), new, known)
    return results


if __name__ == "__main__":
    jax.config.update("jax_num_cpu_devices", 8)
    shards = sharding.sharded(1)(lambda rows: rows)(np.arange(16)).addressable_shards
    np.savez(sys.argv[1], rows_a_device=[len(shard.data) for shard in shards], **compute())
