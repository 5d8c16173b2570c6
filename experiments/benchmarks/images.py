"""Equation 4 against Clarabel and the paper's subgradient method: gap to the optimum, and time.

    python -m experiments.benchmarks.images [--features_dir=DIR]

Corel5k's 492 test images with 40% of tags hidden, 200 neighbours, the paper's penalties, and
PCA-400 features of length 4. One float64 objective scores every solver. tagjax is timed at its
default tolerance, and at the loosest that brings every image within 1e-4 of its optimum.
"""

import functools
import itertools
import warnings
from typing import Any

import numpy as np
from absl import app

import tagjax
from experiments import common, feature_files
from tagjax import types
from tagjax.api import runtime
from tagjax.evaluation import protocols
from tagjax.io import files
from tagjax.methods.lsr.options import TOL
from tagjax.numerics import batching
from tagjax.numerics.neighbors import nearest
from tagjax.numerics.projection import fit_projection, project
from tagjax.reports import plots
from tests.peers import image_peers
from tests.peers.image_peers import Problem

_GAP, _TOLERANCES = 1e-4, (TOL, 4e-5, 6e-5, 8e-5, 1e-4)
_OUR_STEPS = (2, 5, 10, 20, 30, 45, 70, 100, 150)
_THEIR_STEPS = (10, 20, 50, 100, 200, 400, 1000, 2000, 5000)


def corel_problems() -> tuple[Any, list[Problem]]:
    """`solve_images` with its arrays given, and the same problems for the peers."""
    corel = tagjax.read("corel5k")
    trial = protocols.completion(corel, "test", 0, 0.4, False)
    raw = types.as_blocks(feature_files.read(corel, "corel5k", "dinov2_small"))
    features = 4 * project(fit_projection(types.take(raw, trial.train), 400), raw)
    queries, pool = features[trial.query], features[trial.train]
    neighbors = nearest(queries, pool, 200)
    problems = [
        Problem.of(f, t, pool[rows], trial.train_tags[rows].toarray())
        for f, t, rows in zip(queries, trial.known.toarray(), neighbors, strict=True)
    ]
    arrays = queries, trial.known, pool, trial.train_tags, neighbors
    return functools.partial(tagjax.lsr.solve_images, *arrays), problems


def fastest_clarabel(problems: list[Problem]) -> dict[str, Any]:
    def seconds(way: dict[str, Any]) -> float:
        return sum(image_peers.clarabel(problem, **way)[1] for problem in problems)

    ways = [{"gram": g, "backend": b} for g in (True, False) for b in ("qdldl", "faer")]
    return min(ways, key=seconds)


def subgradient_curve(problems: list[Problem], optima: np.ndarray, rate: float, steps: int) -> Any:
    """[checkpoints, (ms, gap), problems]. As the method wanders, each takes its best so far."""
    runs = []
    for problem, optimum in zip(problems, optima, strict=False):
        path = enumerate(itertools.islice(image_peers.subgradient(problem, rate), steps), 1)
        marks = [(s, problem.objective(a, b)) for step, (s, a, b) in path if step in _THEIR_STEPS]
        seconds, values = np.transpose(marks)
        runs.append([1e3 * seconds, np.fmin.accumulate(values) / optimum - 1])
    return np.transpose(runs)


def main(_: list[str]) -> None:
    warnings.simplefilter("ignore")  # cvxpy calls some solutions inaccurate at 1e-8.
    solve, problems = corel_problems()
    with runtime.compile_times() as compiles:
        solution = solve()

    # Ours is timed between Clarabel's batches, so that a slow spell slows both.
    way = fastest_clarabel(problems[:5])
    theirs, laps = [], []
    for part in batching.slices(len(problems), 50):
        theirs += [image_peers.clarabel(problem, **way) for problem in problems[part]]
        laps.append([common.timed(functools.partial(solve, tol=tol))[0] for tol in _TOLERANCES])
    ours = dict(zip(_TOLERANCES, 1e3 * np.median(laps, axis=0) / len(problems), strict=True))
    optima, clarabel_seconds = np.transpose(theirs)

    as_written = [image_peers.clarabel(problem, gram=False)[1] for problem in problems[::10]]

    def gaps(solved: Any) -> np.ndarray:
        return (
            np.array(list(map(Problem.objective, problems, solved.alpha, solved.beta))) / optima - 1
        )

    worst = {tol: gaps(solve(tol=tol)).max() for tol in _TOLERANCES}
    loosest = max(tol for tol in _TOLERANCES if worst[tol] <= _GAP)
    our_curve = []
    for steps in _OUR_STEPS:
        limited = functools.partial(solve, tol=0, max_steps=steps)
        seconds = common.race({"": limited}, 3)[""]
        our_curve.append([np.full(len(problems), 1e3 * seconds / len(problems)), gaps(limited())])
    rate = min(
        (5e-4, 1e-3, 2e-3, 3e-3, 5e-3, 1e-2),
        key=lambda rate: subgradient_curve(problems[:20], optima, rate, 400)[-1, 1].mean(),
    )
    their_curve = subgradient_curve(problems[:100], optima, rate, _THEIR_STEPS[-1])

    at_400 = their_curve[_THEIR_STEPS.index(400)]
    result = {
        "tagjax": {
            "ms": ours[TOL],
            "median_gap": np.median(gaps(solution)),
            "worst_gap": gaps(solution).max(),
            "converged": solution.converged.mean(),
            "mean_steps": solution.steps.mean(),
            "most_steps": int(solution.steps.max()),
            "compile_seconds": sum(compiles),
        },
        "tagjax_at_1e-4": {
            "ms": ours[loosest],
            "tol": loosest,
            "worst_gap": worst[loosest],
            "speedup": 1e3 * clarabel_seconds.mean() / ours[loosest],
        },
        "clarabel": {"ms": 1e3 * clarabel_seconds.mean(), **way},
        "clarabel_as_written": {"ms": 1e3 * np.mean(as_written)},
        "subgradient_400_steps": {
            "ms": at_400[0].mean(),
            "median_gap": np.median(at_400[1]),
            "worst_gap": at_400[1].max(),
            "rate": rate,
        },
        "speedup": 1e3 * clarabel_seconds.mean() / ours[TOL],
    }
    common.save("benchmark_images", result, "clarabel", "cvxpy")
    print(*(f"{name}: {value}" for name, value in result.items()), sep="\n")
    plot({"tagjax": np.array(our_curve), "subgradient": their_curve}, 1e3 * clarabel_seconds.mean())


def plot(curves: dict[str, np.ndarray], clarabel_ms: float) -> None:
    floor = 1e-8  # Clarabel's tolerance, below which the optimum is not known.
    summaries: dict[str, Any] = {"Median": np.median, "Worst": np.max}
    panels = {
        f"{title} relative gap": {
            name: plots.Line(curve[:, 0].mean(axis=1), how(curve[:, 1], axis=1).clip(floor))
            for name, curve in curves.items()
        }
        | {"Clarabel": plots.Line([clarabel_ms], [floor])}
        for title, how in summaries.items()
    }
    svg = plots.svg(plots.line_panels(panels, "ms per image", logarithmic="xy"))
    files.write_text(common.FIGURES / "gap_against_time.svg", svg)


if __name__ == "__main__":
    app.run(main)
