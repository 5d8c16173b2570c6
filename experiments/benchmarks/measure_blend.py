"""The figures of docs/blend.md and docs/answers.md. A part that has a saved result is skipped.

    python -m experiments.benchmarks.measure_blend [--only=PART,...] [--features_dir=DIR]

DIR may hold features as SOURCE_BACKBONE.npy, to save computing them.
"""

import json
import runpy
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags
from ml_collections import ConfigDict

import tagjax
from experiments import common, feature_files
from experiments.not_visual import not_visual_share
from tagjax import types
from tagjax.api import runtime
from tagjax.config import experiment as make_config
from tagjax.config import row
from tagjax.io import files
from tagjax.reports import figures, plots
from tagjax.runner import experiment

_ONLY = flags.DEFINE_list("only", [], "How the names of the parts to run start; all by default.")
_FOLDER = common.RESULTS / "blend"
_KEPT = "metrics", "spread", "reliability", "seeds", "sizes", "config"


def _shipped(name: str, **settings: Any) -> ConfigDict:
    config = runpy.run_path(f"configs/{name}.py")["get_config"]()
    config.update(settings)
    return config


def configs() -> dict[str, ConfigDict]:
    """The experiments, by the name of their saved result."""
    blend = [row("blend")]
    real: dict[str, Any] = {"protocol": "real", "num_seeds": 1}
    made = {"real_dinov2_small": make_config("mirflickr", blend, **real)}
    for label, chosen in _shipped("mirflickr").rows.items():  # Apart, as some are slow.
        if label != "blend":
            made[f"mirflickr/{label}"] = make_config("mirflickr", [(label, chosen)], **real)
    for backbone in ("siglip_base", "siglip2_base"):
        rows = [*blend, row("blend", "without names", names=False), row("tagvote")]
        rows.append(row("linear", "linear_large_loss", loss="large_loss"))
        made[f"real_{backbone}"] = make_config("mirflickr", rows, backbone=backbone, **real)
    for backbone in ("dinov2_small", "siglip2_base"):
        made[f"answers_{backbone}"] = _shipped("mirflickr_answers", backbone=backbone)
    for backbone in ("dinov2_small", "siglip_base"):
        seeds = 10 if backbone == "dinov2_small" else 2
        made[f"completion_{backbone}"] = make_config(
            "corel5k", blend, backbone=backbone, num_seeds=seeds
        )
        rows = [*blend, row("blend", "blend top-5", top=5)]
        made[f"annotation_{backbone}"] = make_config(
            "corel5k", rows, backbone=backbone, protocol="annotation", num_seeds=1
        )
    made["anchored"] = make_config("corel5k", [row("blend", exact_up_to=1)], num_seeds=2)
    made["biased"] = _shipped("corel_biased", num_seeds=1)
    made["single_positive"] = _shipped("corel_single_positive", num_seeds=1)
    parts: dict[str, Any] = dict.fromkeys(("ridge", "votes", "cooccurrence", "learn"), False)
    ablations = [row("blend", f"{part}=False", **{part: off}) for part, off in parts.items()]
    made["sample"] = make_config(
        "sample", [*blend, *ablations, row("lsr"), row("pi_lsr")], num_seeds=3
    )
    for source in ("espgame", "iaprtc12"):
        made[source] = make_config(source, [*blend, row("lsr_tag")], backbone="", num_seeds=1)
    for config in made.values():
        config.features = feature_files.path(config.source, config.backbone)
    return made


def stability() -> dict[str, Any]:
    """On MIRFLICKR, what is suggested, and how much of it survives a shuffle or a few more tags."""
    photos = tagjax.read("mirflickr")
    features, rng = (
        feature_files.read(photos, "mirflickr", "dinov2_small"),
        np.random.default_rng(0),
    )

    def suggested(order: np.ndarray, tags: types.Tags) -> types.Tags:
        model = tagjax.fit("blend", features[order], tags[order], photos.vocabulary)
        sizes, columns, _ = types.flatten(tagjax.complete(model))
        return types.tags_from_pairs(np.repeat(order, sizes), columns, tags.shape)

    rows = np.arange(len(photos))
    first = suggested(rows, photos.tags)
    drawn = rng.permutation(first.nnz)[:20]
    images, tags = first.nonzero()
    more = photos.tags + types.tags_from_pairs(images[drawn], tags[drawn], first.shape)
    others = {"shuffled": suggested(rng.permutation(rows), photos.tags)}
    others["20 more tags"] = suggested(rows, types.as_tags(more))
    given, offered = types.counts(photos.tags), types.counts(first)
    groups = {"0": given == 0, "1 to 4": (given > 0) & (given < 5), "5 or more": given >= 5}
    return {
        "suggestions": first.nnz,
        "not visual": not_visual_share(types.frequencies(first), photos.vocabulary),
        "kept": {name: first.multiply(other).nnz / first.nnz for name, other in others.items()},
        "by given tags": {name: float(offered[group].mean()) for name, group in groups.items()},
    }


def draw() -> None:
    """Writes the figures from the saved results."""
    saved = {path.stem: json.loads(path.read_text()) for path in _FOLDER.glob("*.json")}
    names = {"dinov2_small": "DINOv2", "siglip_base": "SigLIP", "siglip2_base": "SigLIP 2"}
    bins = {name: saved[f"real_{key}"]["reliability"]["blend"] for key, name in names.items()}
    files.write_text(
        common.FIGURES / "blend_reliability.svg", plots.svg(figures.reliability_curves(bins))
    )
    curves = plots.svg(figures.curves_over_answers(saved["answers_dinov2_small"]))
    files.write_text(common.FIGURES / "answers.svg", curves)


def main(_: list[str]) -> None:
    runtime.keep_compiled_programs()
    made = configs()
    for name in [*made, "stability"]:
        if not name.startswith(tuple(_ONLY.value or [""])):
            continue
        if (_FOLDER / f"{name}.json").exists():
            continue
        print(name, flush=True)
        if name == "stability":
            common.save(name, stability(), folder=_FOLDER)
            continue
        results = experiment.run(made[name], Path("runs/blend", name))
        results["config"]["features"] = Path(made[name].features).name
        common.save(name, {key: results[key] for key in _KEPT}, folder=_FOLDER)
    if not _ONLY.value:
        draw()


if __name__ == "__main__":
    app.run(main)
