"""blend beside LSR on Corel5k, completing held-out images. Figures: docs/blend.md.

python -m tagjax.main --config=configs/blend_corel.py [--config.backbone=siglip_base]

--config.protocol=own_images is an owner's task, and --config.source=sample needs no network.
"""

from ml_collections import ConfigDict

from tagjax.config import experiment, row


def get_config() -> ConfigDict:
    return experiment("corel5k", [row("blend"), row("lsr")], num_seeds=10)
