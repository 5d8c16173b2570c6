"""Each backbone's accuracy: `lsr` on Corel5k, and `blend` on MIRFLICKR, at their defaults.

python -m experiments.benchmarks.compare_backbones [--backbones=resnet18,vgg16] [--split=validation]

`--measures=few` is for a backbone that is too slow for those: `blend` on 120 images of UC Merced.
`--measures=names` is for one that reads names, on the images that did not set their calibration.
"""

from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags

import tagjax
from experiments import common, feature_files
from experiments.tuning import names
from tagjax import backbones, types
from tagjax.api import runtime
from tagjax.config import experiment as make_config
from tagjax.config import row
from tagjax.evaluation.open_pairs import micro_metrics, ranking_metrics
from tagjax.io import sources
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
_ROWS = {  # For names. The test images are those that `tuning.names` measures on.
    "mirflickr": {"validation": (0, 320), "test": (2000, 2600)},
    "ucmerced": {"validation": (0, 320), "test": (524, 1000)},
}
_MEASURES = flags.DEFINE_multi_enum("measures", [*_TASKS][:3], [*_TASKS, "names"], "Which to take.")


def with_names(backbone: str, source: str) -> dict[str, float]:
    """The figures of names alone, and the mAP with half of the tags given, over 10 seeds."""
    rows, truth = np.arange(*_ROWS[source][_SPLIT.value]), tagjax.read(sources.TRUTHS[source]())
    photos, fits = types.subset(tagjax.read(source), rows), truth.tags[rows].toarray() > 0
    features = feature_files.read(photos, f"{source}_{len(rows)}", backbone)
    words = tagjax.embed_words(truth.vocabulary, backbone)
    model = names.fit(part := names.Part(features, fits, list(truth.vocabulary), words))
    halves = (fits & (np.random.default_rng(seed).random(fits.shape) < 0.5) for seed in range(10))
    found = [ranking_metrics(tagjax.score(names.fit(part, x)), fits, ~x)["mAP"] for x in halves]
    return {
        "mAP": ranking_metrics(tagjax.score(model), fits)["mAP"],
        **micro_metrics(*names.suggested(model, part, np.ones_like(fits))),
        "mAP with half": float(np.mean(found)),
        "spread with half": float(np.std(found)),
    }


def measure(backbone: str, name: str) -> dict[str, Any]:
    if name == "names":
        return {source: with_names(backbone, source) for source in _ROWS}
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
            suffix = "".join(f"_{name}" for name in ("few", "names") if name in measured)
            common.save(f"accuracy_{_stem(backbone)}{suffix}", measured)
        print(backbone, measured, flush=True)


if __name__ == "__main__":
    app.run(main)
