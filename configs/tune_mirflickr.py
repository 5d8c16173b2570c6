"""The search that chose `tagvote`'s and `linear`'s defaults, and LSR's options for real tags.

python -m tagjax.main --config=configs/tune_mirflickr.py
"""

from typing import Any

from ml_collections import ConfigDict

from tagjax.config import experiment, grid, tuned


def get_config() -> ConfigDict:
    losses: dict[str, dict[str, Any]] = {
        "assume_negative": {},
        "role": {"ridge": grid(1, 3, 10), "propensity": grid(0.5, 0.125)},
        "large_loss": {"ridge": grid(1, 3, 10), "rejected": grid(0.01, 0.002)},
        "max_entropy": {"ridge": grid(1, 10, 100), "alpha": grid(0.1, 0.01)},
    }
    rows = [tuned("linear", loss, loss=loss, **grids) for loss, grids in losses.items()]
    lsr: dict[str, Any] = {  # It starts from what experiments/tuning/ablate_lsr.py found.
        "ridge": grid(160, 40, 640),
        "rho": grid(1, 0.9),
        "lam": grid(0, 0.5, 2),
        "delta": grid(0.9, 0.7, 0.99),
        "nu": grid(2, 20),
        "pca": grid(400, 100),
        "k": grid(200, 100, 500),
    }
    rows += [tuned("tagvote"), tuned("lsr", **lsr)]
    return experiment("mirflickr", rows, protocol="real", split="validation", num_seeds=1)
