"""The pace of `classic10` against that of `classic`, from Corel5k's files to features.

python -m experiments.benchmarks.classic
"""

import functools
import os
import tempfile
from unittest import mock

import tagjax
from experiments import common
from tagjax import types

_EVERY = 10


def embed(collection: types.Collection, backbone: str) -> None:
    """Embeds with nothing in the feature cache."""
    with (
        tempfile.TemporaryDirectory() as cache,
        mock.patch.dict(os.environ, TAGJAX_CACHE_DIR=cache),
    ):
        tagjax.embed(collection, backbone)


def main() -> None:
    corel = tagjax.read("corel5k")
    some = types.subset(corel, slice(None, None, _EVERY))
    runs = {name: functools.partial(embed, some, name) for name in ("classic", "classic10")}
    for run in runs.values():
        run()
    paces = {name: len(some) / seconds for name, seconds in common.race(runs, 3).items()}
    print(common.rounded(paces))
    common.save("benchmark_classic", {"images": len(some), "images_per_second": paces})


if __name__ == "__main__":
    main()
