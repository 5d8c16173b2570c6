"""The RIA paper's Table III (five tags per image) with DINOv2-small. Results: docs/results.md.

python -m tagjax.main --config=configs/baselines_corel_annotation.py

experiments/papers/jobs.py has the overrides for the classic descriptors.
"""

from ml_collections import ConfigDict

from tagjax.config import experiment, row


def get_config() -> ConfigDict:
    rows = [
        *(row(method, top=5) for method in ("mbrm", "jec", "tagprop", "2pknn")),
        row("tagprop", "tagprop_rank", top=5, weights="rank", sigmoids=False),
        row("tagprop", "tagprop_distance", top=5, weights="distance", sigmoids=False),
        row("tagprop", "tagprop_metric", top=5, sigmoids=False),
        row("2pknn", "2pknn_call", top=5, maxima="call"),
        row("ria", "ria_dictionary", max_tags=5, order="dictionary"),
        row("ria", "ria_rare_first", max_tags=5),
        row("most_frequent", top=5),
    ]
    return experiment("corel5k", rows, protocol="annotation", num_seeds=1, showcase=("2pknn",))
