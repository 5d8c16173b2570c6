"""Large collections, on generated data: the figures of docs/scale.md.

    python -m experiments.benchmarks.scale [--only=neighbors,flickr,...]

40% of every image's tags are hidden, and the fitted images themselves are completed.
"""

import functools
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import threadpoolctl
from absl import app, flags
from scipy import sparse

import tagjax
from experiments import common
from tagjax import types
from tagjax.api import runtime
from tagjax.evaluation import completion_metrics, hide_tags
from tagjax.numerics import inverted_file, neighbors
from tests import generated

_FLICKR = 27_838, 2_513


def complete(method: str, images: int, tags: int, asked: int, warm_up: int = 0) -> dict[str, float]:
    """Fits on all images and completes the first `asked`, after a run on `warm_up` of them."""
    runtime.keep_compiled_programs()
    with tempfile.TemporaryDirectory() as folder:
        features, whole = generated.collection(Path(folder, "features.npy"), images, tags)
        known, hidden = hide_tags(whole)
        if warm_up:
            tagjax.complete(tagjax.fit(method, features[:warm_up], known[:warm_up]), top=4)
        fitting, model = common.timed(lambda: tagjax.fit(method, features, known))
        seconds, found = common.timed(lambda: tagjax.complete(model, top=4, rows=slice(asked)))
    result = {"fit": fitting, "complete": seconds, "gigabytes": common.peak_gigabytes()}
    result["processor seconds"] = time.process_time()
    result |= completion_metrics(found, hidden[:asked], 4)
    print(method, images, result, flush=True)
    return result


def one_crowded_picture(folder: Path) -> dict[str, float]:
    """lsr's seconds for 1,024 images, if none has over 15 tags, and if one of them has 70."""
    features, tags = generated.collection(folder / "features.npy", *_FLICKR)
    modest = types.counts(tags) <= 15
    features, tags = features[modest], tags[modest]
    crowded = sparse.vstack([sparse.csr_array(np.arange(_FLICKR[1])[None] < 70), tags[1:]])
    models = {
        "none": tagjax.fit("lsr", features, tags),
        "one": tagjax.fit("lsr", features, crowded),
    }
    runs = {
        name: functools.partial(tagjax.complete, model, top=4, rows=slice(1024))
        for name, model in models.items()
    }
    common.race(runs, 1)
    return common.race(runs, 3)


def flickr(folder: Path) -> dict[str, Any]:
    return {
        "lsr": common.apart(complete, "lsr", *_FLICKR, _FLICKR[0]),
        "crowded": one_crowded_picture(folder),
    }


def growth(_: Path) -> dict[str, Any]:
    return {
        f"lsr, {size}": common.apart(complete, "lsr", size, _FLICKR[1], size, 10_000)
        for size in (10_000, 100_000)
    }


def many_tags(_: Path) -> dict[str, Any]:
    return common.apart(complete, "blend", 10_000, 10_000, 10_000)


def million(_: Path) -> dict[str, Any]:
    return common.apart(complete, "blend", 1_000_000, 1000, 1_000_000)


def answers(folder: Path) -> dict[str, Any]:
    """Seconds for blend on 20,000 images: `fit`, the first `ask`, and a round on one tag."""
    features, whole = generated.collection(folder / "features.npy", 20_000, 1378)
    known = hide_tags(whole)[0]
    tagjax.fit("blend", features, known)
    fitting, model = common.timed(lambda: tagjax.fit("blend", features, known))
    first, (images, tags) = common.timed(lambda: tagjax.ask(model, 10, [3]))

    def one_round() -> object:
        return tagjax.ask(tagjax.update(model, images, tags, whole[images, tags]), 10, [3])

    one_round()
    return {"fit": fitting, "first ask": first} | common.race({"update and ask": one_round}, 9)


def searches(folder: Path, k: int = 200) -> dict[str, Any]:
    # FAISS's wheel has an old OpenBLAS, which is four times slower on a processor that it does not
    # recognise. NumPy's can tell it which kernels to use.
    for library in threadpoolctl.threadpool_info():
        if library["internal_api"] == "openblas":
            os.environ.setdefault("OPENBLAS_CORETYPE", library["architecture"])
    import faiss

    results = {}
    for size in (inverted_file.SMALLEST_POOL, 100_000):
        features = np.array(
            generated.collection(folder / f"{size}.npy", size + 2048, _FLICKR[1])[0]
        )
        queries, pool, nobody = features[:2048], features[2048:], np.full(2048, -1)
        flat = faiss.IndexFlatL2(pool.shape[1])
        flat.add(pool)
        runs: dict[str, Any] = {
            "exact": functools.partial(neighbors.exact, queries, pool, k, nobody),
            "faiss flat": functools.partial(flat.search, queries, k),
            "index": functools.partial(neighbors.nearest, queries, pool, k),
        }
        building, found = common.timed(runs["index"])
        truth = runs["faiss flat"]()[1]
        result = {
            f"{name} recall": float(np.mean(list(map(np.isin, truth, rows))))
            for name, rows in (("exact", runs["exact"]()), ("index", found))
        }
        results[str(size)] = result | common.race(runs, 5) | {"first search": building}
    return results


_PARTS: dict[str, Callable[[Path], dict[str, Any]]] = {
    "neighbors": functools.partial(common.apart, searches),
    "flickr": flickr,
    "growth": growth,
    "many_tags": many_tags,
    "million": million,
    "answers": answers,
}
_ONLY = flags.DEFINE_list("only", list(_PARTS), "The parts to run.")


def main(_: list[str]) -> None:
    runtime.keep_compiled_programs()
    for name in _ONLY.value:
        with tempfile.TemporaryDirectory() as folder:
            result = _PARTS[name](Path(folder))
        print(name, result, flush=True)
        common.save(f"scale/{name}", result, "faiss-cpu")


if __name__ == "__main__":
    app.run(main)
