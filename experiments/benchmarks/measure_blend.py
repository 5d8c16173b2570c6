"""The figures of docs/blend.md and docs/answers.md. A part that has a saved result is skipped.

    python -m experiments.benchmarks.measure_blend [--only=PART,...] [--features_dir=DIR]

DIR may hold features as SOURCE_BACKBONE.npy, to save computing them.
"""

import runpy
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags
from ml_collections import ConfigDict

import tagjax
from experiments import common, feature_files
from tagjax import types
from tagjax.api import runtime
from tagjax.config import experiment as make_config
from tagjax.config import row
from tagjax.evaluation import metrics, open_pairs, ranking_metrics
from tagjax.io import files, raw_tags, sources
from tagjax.numerics.projection import normalize_rows
from tagjax.reports import figures, plots
from tagjax.runner import truth
from tests.not_visual import not_visual_share

_ONLY = flags.DEFINE_list("only", [], "How the names of the parts to run start; all by default.")
_FOLDER = common.RESULTS / "blend"
_KEPT = "metrics", "seeds", "sizes"


def _shipped(name: str, **settings: Any) -> ConfigDict:
    config = runpy.run_path(f"configs/{name}.py")["get_config"]()
    config.update(settings)
    return config


def configs() -> dict[str, ConfigDict]:
    """The experiments, by the name of their saved result."""
    blend = [row("blend")]
    made = {"owners": _shipped("owners", features=feature_files.FOLDER.value)}
    real: dict[str, Any] = {"protocol": "real", "num_seeds": 1}
    for label, chosen in _shipped("mirflickr").rows.items():  # Apart, as some are slow.
        if label != "blend":
            made[f"real_{label}"] = make_config("mirflickr", [(label, chosen)], **real)
    made["answers"] = _shipped("mirflickr_answers")
    for backbone in ("dinov2_small", "siglip_base"):
        seeds = 10 if backbone == "dinov2_small" else 3
        made[f"completion_{backbone}"] = make_config(
            "corel5k", blend, backbone=backbone, num_seeds=seeds
        )
        made[f"annotation_{backbone}"] = _shipped(
            "blend_corel_annotation", backbone=backbone, num_seeds=1
        )
    anchored = [
        row("blend", f"votes={x}", exact_up_to=1, anchors=256, votes=x) for x in (True, False)
    ]
    made["anchored"] = make_config("corel5k", anchored, split="validation", num_seeds=1)
    parts: dict[str, Any] = dict.fromkeys(("ridge", "cooccurrence", "learn"), False)
    ablations = [row("blend", f"{part}=False", **{part: off}) for part, off in parts.items()]
    made["sample"] = make_config("sample", [*blend, *ablations])
    for config in made.values():
        config.features = config.features or feature_files.path(config.source, config.backbone)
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


def names() -> dict[str, Any]:
    """SigLIP 2 on MIRFLICKR's 2,000 validation photos, with the tags that six of them have."""
    photos = raw_tags.without_rare(types.subset(tagjax.read("mirflickr"), slice(2000)), 6)
    complete = truth.read("", "mirflickr", photos)
    given, columns = photos.tags.toarray() > 0, complete.columns
    fits, is_open = complete.tags[:, columns].toarray() > 0, ~given[:, columns]
    features = feature_files.read(photos, "mirflickr_2000", "siglip2_base")
    words = tagjax.embed_words(photos.vocabulary, "siglip2_base")
    cosines = normalize_rows(features) @ normalize_rows(words)[columns].T
    found = {"names": ranking_metrics(cosines, fits, is_open)}
    for label, used in (("examples", None), ("both", words)):
        model = tagjax.fit("blend", features, given, photos.vocabulary, words=used)
        scores = tagjax.score(model)[:, columns]
        suggested = metrics.as_suggested(tagjax.complete(model), photos.tags, None).toarray() > 0
        found[label] = ranking_metrics(scores, fits, is_open)
        found[label] |= open_pairs.micro_metrics(suggested[:, columns][is_open], fits[is_open])
        found[label] |= open_pairs.calibration_metrics(scores[is_open], fits[is_open])
    return found


def wrong_tags() -> dict[str, Any]:
    """What `doubtful` finds with a tenth of the tags hidden, and a twentieth as many added."""
    found = {}
    for source in sources.TRUTHS:
        photos, rng = tagjax.read(sources.TRUTHS[source]()), np.random.default_rng(1)
        fits, features = (
            photos.tags.toarray() > 0,
            feature_files.read(photos, source, "dinov2_small"),
        )
        wrong = ~fits & (rng.random(fits.shape) < 0.05 * fits.sum() / (~fits).sum())
        given = wrong | (fits & (rng.random(fits.shape) < 0.9))
        model = tagjax.fit("blend", features, given)
        images, tags, _ = tagjax.doubtful(model)
        scores = tagjax.score(model)
        ranked = ranking_metrics(-scores[given][:, None], wrong[given][:, None])
        found[source] = {
            "wrong": int(wrong.sum()),
            "listed": len(images),
            "found": int(wrong[images, tags].sum()),
            "AP of the scores": ranked["mAP"],
        }
    return found


def main(_: list[str]) -> None:
    runtime.keep_compiled_programs()
    made, others = configs(), {"stability": stability, "names": names, "wrong_tags": wrong_tags}
    for name in [*made, *others]:
        if not name.startswith(tuple(_ONLY.value or [""])) or (_FOLDER / f"{name}.json").exists():
            continue
        print(name, flush=True)
        if name in others:
            common.save(name, others[name](), folder=_FOLDER)
            continue
        results = tagjax.run(made[name], Path("runs/blend", name))
        if name == "answers":
            curves = plots.svg(figures.curves_over_answers(results))
            files.write_text(common.FIGURES / "answers.svg", curves)
        cells = results.get("cells") or {name: results}
        kept = {cell: {key: x[key] for key in _KEPT} for cell, x in cells.items()}
        common.save(name, kept, folder=_FOLDER)


if __name__ == "__main__":
    app.run(main)
