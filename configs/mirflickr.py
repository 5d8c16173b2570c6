"""Methods on MIRFLICKR, completing the tags that the photos' owners really gave.

python -m tagjax.main --config=configs/mirflickr.py [--config.backbone=siglip2_base]

All are calibrated, so one rule decides what each suggests. Results: docs/blend.md.
Choose options with --config.split=validation. Nothing is hidden, so one seed is run.
"""

from ml_collections import ConfigDict

from tagjax.config import experiment, row


def get_config() -> ConfigDict:
    rows = [
        row("blend"),
        row("linear", "linear_large_loss", loss="large_loss", calibrate=True),
        row("tagvote", calibrate=True),
        row("tagprop", calibrate=True),
        row("lsr", calibrate=True, ridge=160.0, rho=1.0, lam=0.0, k=500),  # As in lsr_mirflickr.py.
    ]
    return experiment(
        "mirflickr", rows, protocol="real", num_seeds=1, showcase=("blend", "tagvote")
    )
