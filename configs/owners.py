"""Collections by owners: does a confidence hold, whoever tagged the images? Results: docs/blend.md.

python -m tagjax.main --config=configs/owners.py [--config.only='ucmerced-*,*-real']
    [--config.split=validation] [--config.features=FOLDER]

A cell is named COLLECTION-OWNER. A simulated owner gives every tag that fits, 90% or 50% of them,
or each tag at its own rate. `real` is MIRFLICKR's owners. FOLDER may hold SOURCE_BACKBONE.npy.
"""

from typing import Any

from ml_collections import ConfigDict

from tagjax.config import experiment, row

COLLECTIONS: dict[str, dict[str, Any]] = {
    "ucmerced": {"source": "ucmerced"},
    "ucmerced_200": {"source": "ucmerced", "limit": 200},
    # Its complete concepts, those that owners have a word for, stand for the tags.
    "mirflickr": {"source": "mirflickr", "limit": 3000},
    "mirflickr_200": {"source": "mirflickr", "limit": 200},
    "weak": {"source": "mirflickr", "limit": 1000, "dimensions": 8},
    # These two lack some tags that fit, so a suggestion that is counted wrong may be right.
    "corel5k": {"source": "corel5k"},
    "sample": {"source": "sample"},
}
OWNERS = {"complete": 1.0, "90": 0.9, "50": 0.5, "biased": (0.05, 0.6)}


def get_config() -> ConfigDict:
    cells = {
        f"{name}-{owner}": collection | {"propensities": propensities}
        for name, collection in COLLECTIONS.items()
        for owner, propensities in OWNERS.items()
    }
    real: dict[str, Any] = {"source": "mirflickr", "protocol": "real"}
    cells["mirflickr-real"] = real | {"limit": 3000, "truth_vocabulary": True}
    cells["mirflickr_200-real"] = real | {"limit": 200}
    cells["mirflickr_whole-real"] = real
    columns = "mAP", "F_at_half", "micro_F", "F_ceiling", "Brier", "ECE", "added"
    return experiment(
        "sample", [row("blend")], protocol="owner", cells=cells, columns=columns, num_seeds=1
    )
