"""Each backbone's accuracy: `lsr` on Corel5k, and `blend` on MIRFLICKR, at their defaults.

python -m experiments.benchmarks.compare_backbones [--backbones=resnet18,vgg16] [--split=validation]

`--measures=few` is for a backbone that is too slow for those: `blend` on 120 images of UC Merced.
"""

from pathlib import Path

from absl import app, flags

from experiments import common, feature_files
from tagjax import backbones
from tagjax.api import runtime
from tagjax.config import experiment as make_config
from tagjax.config import row
from tagjax.runner import experiment

_NAMES = flags.DEFINE_list(
    "backbones", ["dinov2_small", "siglip_base", "resnet18", "resnet50"], "Which to compare."
)
_SPLIT = flags.DEFINE_enum("split", "test", ["test", "validation"], "Only test's are saved.")
_TASKS = {  # Each measure's source, protocol, method and number of seeds.
    "AR@2": ("corel5k", "completion", row("lsr", top=5), 10),
    "F": ("corel5k", "annotation", row("lsr", top=5), 1),
    "mAP": ("mirflickr", "real", row("blend"), 1),
    "few": ("ucmerced", "owner", row("blend"), 10),
}
_MEASURES = flags.DEFINE_multi_enum("measures", list(_TASKS)[:3], list(_TASKS), "Which to take.")


def measure(backbone: str, name: str) -> dict[str, float]:
    source, protocol, method, seeds = _TASKS[name]
    config = make_config(source, [method], backbone=backbone, protocol=protocol, num_seeds=seeds)
    config.split, config.backbone_dtype = _SPLIT.value, "auto"
    config.features = feature_files.path(source, backbone)
    if name == "few":
        config.limit, config.propensities, name = 120, (0.5,), "mAP"
        config.dimensions = backbones.find(backbone).width  # All, but without the tags' names.
    results = experiment.run(config, Path("runs", f"{_stem(backbone)}_{protocol}_{_SPLIT.value}"))
    return {part: next(iter(results[part].values()))[name] for part in ("metrics", "spread")}


def _stem(backbone: str) -> str:
    return backbone.rpartition("/")[2]


def main(_: list[str]) -> None:
    runtime.keep_compiled_programs()
    for backbone in _NAMES.value:
        measured = {name: measure(backbone, name) for name in _MEASURES.value}
        if _SPLIT.value == "test":
            common.save(f"accuracy_{_stem(backbone)}" + "_few" * ("few" in measured), measured)
        print(backbone, measured, flush=True)


if __name__ == "__main__":
    app.run(main)
