"""Why LSR ranks badly on real tags, and the options that mend it. Results: docs/lsr.md.

    python -m experiments.tuning.ablate_lsr [--features_dir=DIR]

It measures mAP on MIRFLICKR's validation split, with DINOv2-small and the `real` protocol.
"""

from typing import Any, NamedTuple

import numpy as np
from absl import app

import tagjax
from experiments import common, feature_files
from tagjax.api import runtime
from tagjax.evaluation import protocols, ranking_metrics
from tagjax.methods.lsr import objectives
from tagjax.methods.lsr.image_solver import reconstruct
from tagjax.methods.lsr.problems import Penalties
from tagjax.numerics.neighbors import nearest
from tagjax.runner import truth

_ZERO = 1e-5  # Above what breaks ties.
_SAMPLE = 128  # The images whose weights are counted.
_NORMS = {"maximum": np.inf, "sum": 1}
_ONE_AT_A_TIME = {
    "lam": (8.0, 0.2),
    "omega": (1.0, 16.0),
    "nu": (20.0,),
    "rho": (1.0,),
    "delta": (0.7, 1.0),
    "k": (50, 500),
}
_SPREAD = {"ridge": 160.0, "rho": 1.0, "lam": 0.0}
TUNED = _SPREAD | {"k": 500}
# A row's label -> its method and options.
ROWS: dict[str, tuple[str, dict[str, Any]]] = {
    "defaults": ("lsr", {}),
    **{f"{k}={x:g}": ("lsr", {k: x}) for k, values in _ONE_AT_A_TIME.items() for x in values},
    "ridge": ("lsr", {"ridge": 160.0}),
    "ridge, rho": ("lsr", {"ridge": 160.0, "rho": 1.0}),
    "ridge, rho, lam": ("lsr", _SPREAD),
    "tuned": ("lsr", TUNED),
    "tuned, features alone": ("lsr_img_feat", {k: x for k, x in TUNED.items() if k != "rho"}),
    **{f"vote of {k}": ("tagvote", {"k": k}) for k in (20, 50, 200, 500)},
}


class Scored(NamedTuple):
    """One row's scores of the validation images, and how many neighbours they rest on."""

    scores: np.ndarray  # [q, n]
    neighbors: float | None


def score(
    method: str, options: dict[str, Any], features: np.ndarray, trial: protocols.Trial
) -> Scored:
    """Fits on every image, and scores the trial's."""
    model = tagjax.fit(method, features, trial.train_tags, **options)
    neighbors = effective_neighbors(_weights(model)) if method == "lsr" else None
    return Scored(tagjax.score(model, rows=trial.query), neighbors)


def effective_neighbors(weights: np.ndarray) -> float:
    """Kish's mean (sum w)^2 / sum w^2 of weights [q, k]: an even vote of so many is as noisy."""
    squares = (weights**2).sum(axis=1)
    return float(np.mean(weights.sum(axis=1) ** 2 / np.where(squares > 0, squares, 1)))


def _weights(model: tagjax.Model) -> np.ndarray:
    """Equation 5's weights [_SAMPLE, k], of the first tagged images."""
    options, tags, pool = model.options, model.state.tags, model.state.pool.features
    rows = np.arange(min(_SAMPLE, len(pool)))
    neighbors = nearest(pool[rows], pool, min(options.k, len(pool) - 1), exclude=rows)
    penalties = Penalties(options.lam, options.mu, options.omega, options.nu, options.ridge)
    solved = reconstruct(
        *(pool[rows], tags[rows], pool, tags, neighbors),
        *(penalties, options.tol, options.max_steps, options.length),
    )
    return np.asarray(objectives.merge_weights(solved.alpha, solved.beta, options.rho))


def run(features: np.ndarray, trial: protocols.Trial) -> dict[str, dict[str, Any]]:
    """Each row's mAP, effective neighbours, and share of the missing tags that score zero."""
    fits, known = (each[:, trial.columns].toarray() > 0 for each in (trial.truth, trial.known))
    rows = {}
    for label, (method, options) in ROWS.items():
        scores, neighbors = score(method, options, features, trial)
        versions = {label: scores}
        for name, order in _NORMS.items() if label in ("defaults", "tuned") else ():
            norms = np.linalg.norm(scores, order, axis=1, keepdims=True)
            versions[f"{label}, over each image's {name}"] = scores / norms
        for name, each in versions.items():
            measured = each[:, trial.columns]
            rows[name] = {"mAP": ranking_metrics(measured, fits, where=~known)["mAP"]}
        if neighbors is not None:
            zero = np.mean(abs(scores[:, trial.columns][fits]) < _ZERO)
            rows[label] |= {"neighbors": neighbors, "zero": float(zero)}
        print(label, common.rounded(rows[label]), flush=True)
    return rows


def main(_: list[str]) -> None:
    runtime.keep_compiled_programs()
    photos = tagjax.read("mirflickr")
    features = feature_files.read(photos, "mirflickr", "dinov2_small")
    trial = protocols.real(photos, "validation", truth.read("", "mirflickr", photos))
    common.save("ablate_lsr", {"rows": run(features, trial)})


if __name__ == "__main__":
    app.run(main)
