"""RIA on the tags that MIRFLICKR's owners really gave. Results and reasons: docs/ria.md.

python -m tagjax.main --config=configs/ria_mirflickr.py

The options were chosen with --config.split=validation.
"""

from typing import Any

from ml_collections import ConfigDict

from tagjax.config import experiment, row


def get_config() -> ConfigDict:
    real: dict[str, Any] = {"order": "free", "known_weight": 0.3, "beam": 1, "decoding": "marginal"}
    real |= {"hidden": 256, "embedding": 64, "learning_rate": 2e-3, "epochs": 10}
    rows = [row("ria", **real), row("ria", "ria calibrated", calibrate=True, **real)]
    return experiment("mirflickr", rows, protocol="real", num_seeds=1)
