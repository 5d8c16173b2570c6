"""Every experiment of the two papers, as a config and its overrides."""

from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from experiments import common
from tagjax.runner.config import files

_CONFIGS = Path(__file__).parents[2] / "configs"


class Job(NamedTuple):
    """An experiment: the name of a file in configs/, and overrides by dotted key."""

    config: str
    overrides: dict[str, Any]
    needs: str = ""  # What it takes besides Corel5k, MIRFLICKR, WordNet and DINOv2-small.

    def resolve(self) -> ConfigDict:
        """The config with the overrides applied."""
        config = files.load(_CONFIGS / f"{self.config}.py")
        config.config_file = ""
        config.update_from_flattened_dict(self.overrides)
        return config

    def has(self, saved: dict[str, Any]) -> bool:
        """Whether a result's config is this job's. What is newer than it must be at its default."""
        config = files.from_saved(saved).to_dict()
        return common.rounded(config) == common.rounded(self.resolve().to_dict())

    @property
    def flags(self) -> str:
        """The flags that run the job through `tagjax.main`."""
        overrides = (f" --config.{key}={value}" for key, value in self.overrides.items())
        return f"--config=configs/{self.config}.py{''.join(overrides)}"


SOURCES = ("corel5k", "espgame", "iaprtc12")
_COMPLETE = {"complete_training_tags": True}
_CLASSIC = {"backbone": "classic", "rows.2pknn.options.k": 8, "rows.mbrm.options.mu": 1e5}
_CLASSIC["rows.2pknn_call.options.k"] = 8
_VGG, _IMAGES = "VGG-16's weights", "the set's pictures"

SWEEPS = {"sweeps_classic": "classic", "sweeps_deep": "dinov2_small"}
JOBS = {
    "completion_deep": Job("baselines_corel", {}),
    "completion_classic": Job("baselines_corel_classic", {}),
    "completion_sift": Job("baselines_corel_sift", {}),
    "whole_deep": Job("baselines_corel", _COMPLETE),
    "whole_classic": Job("baselines_corel_classic", _COMPLETE),
    "orders_deep_corel5k": Job("ria_corel_orders", {}),
    "top5_deep_corel5k": Job("baselines_corel_annotation", {}),
    "top5_classic_corel5k": Job("baselines_corel_annotation", _CLASSIC),
}
_TEN = {"backbone": "classic10"}
JOBS["completion_classic10"] = Job("baselines_corel_classic", _TEN)
JOBS["whole_classic10"] = Job("baselines_corel_classic", _TEN | _COMPLETE)
# MIRFLICKR stands in for Flickr30Concepts. As in the paper, the options are those of Corel5k.
_FLICKR = {"source": "mirflickr", "wordnet": True, "min_uses": 5, "num_seeds": 3}
_REAL = {"protocol": "real", "num_seeds": 1}
for task, settings in (("completion", {}), ("whole", _COMPLETE), ("real", _REAL)):
    JOBS[f"flickr_{task}_classic10"] = Job("baselines_corel_classic", _TEN | _FLICKR | settings)
    JOBS[f"flickr_{task}_deep"] = Job("baselines_corel", _FLICKR | settings)
JOBS["flickr_completion_sift"] = Job("baselines_corel_sift", _FLICKR)
JOBS["flickr_tuned"] = Job("lsr_mirflickr", {})
for source in SOURCES:
    where = {} if source == "corel5k" else {"source": source}
    needs = f"{_VGG} and {_IMAGES}" if where else _VGG
    for features, backbone in (("fc7", "vgg16"), ("conv5", "vgg16_conv5")):
        JOBS[f"orders_{features}_{source}"] = Job(
            "ria_corel_paper_orders", where | {"backbone": backbone}, needs
        )
    tuned = {f"rows.{order}.finetune_epochs": 10 for order in ("dictionary", "rare_first")}
    JOBS[f"orders_finetune_{source}"] = Job("ria_corel_paper_orders", where | tuned, needs)
    JOBS[f"top5_fc7_{source}"] = Job(
        "baselines_corel_annotation", where | {"backbone": "vgg16"}, needs
    )
    if where:
        JOBS[f"top5_classic_{source}"] = Job(
            "baselines_corel_annotation", where | _CLASSIC, _IMAGES
        )
