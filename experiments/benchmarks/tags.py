"""Equation 6 for every tag, against loops of scikit-learn, skglm and celer.

    python -m experiments.benchmarks.tags

Training tags with 40% hidden, and xi = 5. Each peer runs at the loosest tolerance that brings
every tag within 1e-4 of its optimum; tagjax runs at its default.
"""

import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import celer
import numpy as np
import skglm
from absl import app
from sklearn import linear_model

import tagjax
from experiments import common
from tagjax import types
from tagjax.api import runtime
from tagjax.evaluation import hide_tags, protocols
from tests import generated
from tests.peers import tag_peers

_XI, _GAP = 5.0, 1e-4
_PEERS: dict[str, Callable[..., Iterator[np.ndarray]]] = {
    "scikit-learn": functools.partial(tag_peers.weighted_loop, linear_model.Lasso),
    "scikit-learn, Gram matrix": tag_peers.gram_loop,
    "skglm": functools.partial(tag_peers.weighted_loop, skglm.Lasso),
    "celer": functools.partial(tag_peers.weighted_loop, celer.Lasso),
}


def compare(tags: types.Tags) -> dict[str, Any]:
    every = np.flatnonzero(types.frequencies(tags))

    def solve(peer: str, columns: np.ndarray, tol: float) -> np.ndarray:
        return np.stack(list(_PEERS[peer](tags, columns, _XI, tol)), axis=1)

    optima = np.zeros(tags.shape[1])
    exact = solve("scikit-learn, Gram matrix", every, 1e-10)
    optima[every] = tag_peers.objectives(tags, exact, every, _XI)

    def worst_gap(gamma: np.ndarray, columns: np.ndarray) -> float:
        return float(np.max(tag_peers.objectives(tags, gamma, columns, _XI) / optima[columns] - 1))

    with runtime.compile_times() as compiles:
        ours = tagjax.lsr.solve_tags(tags, _XI)
    gaps = {"tagjax": worst_gap(ours.gamma.toarray()[:, every], every)}
    runners: dict[str, Callable[[], Any]] = {"tagjax": lambda: tagjax.lsr.solve_tags(tags, _XI)}
    few, seconds = every[:: len(every) // 100], {}  # A few tags rule out a tolerance quickly.
    for peer in _PEERS:
        for tol in 10 ** -np.arange(1, 10, 0.5):
            if worst_gap(solve(peer, few, tol), few) <= _GAP:
                runners[peer] = functools.partial(solve, peer, every, tol)
                seconds[peer], gamma = common.timed(runners[peer])
                gaps[peer] = worst_gap(gamma, every)
                if gaps[peer] <= _GAP:
                    break
    # Peers that are far behind keep their one time; the others run again, in turn with tagjax.
    close = [peer for peer in _PEERS if seconds[peer] < 2 * min(seconds.values())]
    rounds = 9 if len(every) < 1000 else 3
    seconds |= common.race({name: runners[name] for name in ("tagjax", *close)}, rounds)
    return {
        "shape": tags.shape,
        "seconds": seconds,
        "worst_gap": gaps,
        "speedup": min(seconds[peer] for peer in _PEERS) / seconds["tagjax"],
        "compile_seconds": sum(compiles),
    }


def main(_: list[str]) -> None:
    warnings.simplefilter("ignore")
    sets = {
        name: protocols.completion(tagjax.read(name), "test", 0, 0.4, False).train_tags
        for name in ("corel5k", "iaprtc12")
    }
    sets["generated"] = hide_tags(generated.long_tailed_tags())[0]
    results = {}
    for name, tags in sets.items():
        results[name] = compare(tags)
        print(name, results[name], flush=True)
    common.save("benchmark_tags", results, "scikit-learn", "skglm", "celer")


if __name__ == "__main__":
    app.run(main)
