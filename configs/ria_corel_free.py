"""RIA with order-free training on kernel features. Results: docs/ria.md.

python -m tagjax.main --config=configs/ria_corel_free.py
"""

from typing import Any

from ml_collections import ConfigDict

from tagjax.config import experiment, row


def get_config() -> ConfigDict:
    free: dict[str, Any] = {"order": "free", "kernel": 1536, "decoding": "marginal"}
    rows = [row("ria", "ria free", **free), row("ria", "ria free top-5", top=5, **free)]
    showcase = ("ria free", "ria free top-5")
    return experiment("corel5k", rows, protocol="annotation", num_seeds=1, showcase=showcase)
