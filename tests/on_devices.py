"""Run by test_devices.py with several simulated devices: all that shards, saved for comparing."""

import sys

import jax
import numpy as np

import tagjax
from tagjax.backbones import find
from tagjax.numerics import mesh, neighbors
from tests.helpers import clustered

RIA = {"hidden": 24, "embedding": 8, "epochs": 1, "refit": False}


def compute():
    features, tags = clustered()
    new, known = clustered(19, seed=1)[0], np.eye(19, 20)
    wide = np.random.default_rng(0).random((60, 300)) < 0.05  # Ten blocks of tags.
    pixels = np.random.default_rng(0).integers(0, 256, (5, 32, 32, 3), np.uint8)
    results = {
        "features": find("classic").load()(pixels),
        "neighbors": neighbors.nearest(new, features, 9),
        "gamma": tagjax.lsr.solve_tags(wide, xi=1.0).gamma.toarray(),
    }
    for method, options in {"lsr_img": {}, "blend": {}, "jec": {}, "ria": RIA}.items():
        results[method] = tagjax.score(tagjax.fit(method, features, tags, **options), new, known)
    return results


if __name__ == "__main__":
    jax.config.update("jax_num_cpu_devices", 8)
    shards = mesh.sharded(1)(lambda rows: rows)(np.arange(16)).addressable_shards
    np.savez(sys.argv[1], rows_a_device=[len(shard.data) for shard in shards], **compute())
