"""The protocols that a config may name: each one's trial, measures and caption.

A config here is a ConfigDict, or the resolved one of any release's results.json.
"""

from collections.abc import Callable
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

from tagjax.evaluation import correction, protocols
from tagjax.evaluation.referee import Family
from tagjax.reports.wording import counted


class Protocol(NamedTuple):
    """A task, and how it is measured.

    Attributes:
        trial: (collection, split, seed, *arguments) -> Trial, from `evaluation.protocols`.
        arguments: The config keys whose values it takes. "truth" stands for the table, read.
        measures: Which family of measures it has.
        task: The start of its caption, with config keys in braces.
    """

    trial: Callable[..., protocols.Trial]
    arguments: tuple[str, ...]
    measures: Family
    task: str


def _real(collection: Any, split: str, _: int, truth: protocols.Truth) -> protocols.Trial:
    return protocols.real(collection, split, truth)


PROTOCOLS = {
    "completion": Protocol(
        protocols.completion, ("hidden", "complete_training_tags"), "top_n", "Completion, {hidden}"
    ),
    "own_images": Protocol(
        protocols.own_images,
        ("hidden", "untagged"),
        "top_n",
        "Completing the fitted images, {untagged:.0%} untagged, {hidden}",
    ),
    "annotation": Protocol(protocols.annotation, (), "annotation", "Annotation"),
    "single_positive": Protocol(
        protocols.single_positive, (), "open_pairs", "Annotation from one tag per training image"
    ),
    "biased": Protocol(
        protocols.biased,
        (),
        "open_pairs",
        "Completing the fitted images, with tags hidden at a rate that differs by tag",
    ),
    "owner": Protocol(
        protocols.owner,
        ("propensities",),
        "open_pairs",
        "Completing the whole collection, with {propensities} of each tag's uses given",
    ),
    "real": Protocol(
        _real, ("truth",), "open_pairs", "Completing real tags, with a truth for {tags}"
    ),
    "answers": Protocol(
        _real, ("truth",), "open_pairs", "Completing real tags, after {num_answers} answers a tag"
    ),
    "correction": Protocol(
        correction.trial,
        ("hidden", "wrong"),
        "correction",
        "Correcting labels, with {hidden} and {wrong:.0%} as many wrong ones added",
    ),
}
_OF_OPEN_PAIRS = "mAP", "MiAP", "micro_P", "micro_R", "micro_F", "Brier", "ECE"
_LOSSES = "Brier", "ECE", "errors"


def of(config: Any) -> Protocol:
    """The config's protocol."""
    return PROTOCOLS[config["protocol"]]


def measures(config: Any) -> list[str]:
    """All that the protocol measures."""
    if of(config).measures == "top_n":
        top = [f"{name}@{n + 1}" for n in range(config["max_n"]) for name in ("AP", "AR", "C")]
        return [*top, "mAP", "MiAP"]
    if of(config).measures == "annotation":
        return ["P", "R", "F", "F_per_class", "N+", "mAP", "MiAP"]
    if of(config).measures == "correction":
        return [*correction.MEASURES]
    if config["protocol"] == "answers":
        return [*_OF_OPEN_PAIRS, "mAP_open", "micro_F_open"]
    return [*_OF_OPEN_PAIRS, "F_at_half", "F_ceiling", "added"]


def columns(config: Any) -> list[str]:
    """The table's measures, which are those that get intervals and comparisons."""
    names = measures(config)
    if of(config).measures in ("top_n", "annotation"):
        names = [x for x in names[:-1] if "@" not in x or x.endswith(f"@{config['table_n']}")]
    elif config["protocol"] not in ("answers", "correction"):
        names = [*_OF_OPEN_PAIRS]
    shown = config.get("columns") or [*names, *config.get("measures", ())]
    return list(dict.fromkeys([*shown, main_measure(config)]))


def usual_measure(config: Any) -> str:
    """The measure that papers go by in the protocol."""
    usual = {"top_n": f"AR@{config['table_n']}", "annotation": "F", "open_pairs": "mAP"}
    return usual.get(of(config).measures, "errors")


def main_measure(config: Any) -> str:
    """The measure that searches choose by, and that the report sorts by."""
    return config.get("main_measure") or usual_measure(config)


def losses(config: Any) -> list[str]:
    """The measures of which a lower value is better."""
    return [*_LOSSES, *config.get("lower_is_better", ())]


def with_table(results: dict[str, Any]) -> dict[str, Any]:
    """One run's results, with what `reports` needs to know of its protocol."""
    config = results["config"]
    source = PureWindowsPath(config["source"])  # It takes either slash.
    name = source.name if source.root or config["source"].startswith("~") else config["source"]
    table = {"source": name, "caption": _caption(results, name), "columns": columns(config)}
    table |= {"main": main_measure(config), "usual": usual_measure(config)}
    return results | {"table": table | {"family": of(config).measures, "losses": losses(config)}}


def _caption(results: dict[str, Any], source: str) -> str:
    config, sizes, seeds = results["config"], results["sizes"], results["seeds"]
    hidden = f"{config['hidden']:.0%} of tags hidden"
    if sizes.get("known"):
        share = sizes["hidden"] / (sizes["hidden"] + sizes["known"])
        if abs(share - config["hidden"]) > 0.025:
            hidden = f"{share:.0%} of tags hidden (an image hides one and keeps one at least)"
    if config["complete_training_tags"] and config["protocol"] == "completion":
        hidden += " on the measured images alone"
    words = {"hidden": hidden, "tags": counted(sizes.get("tags", 0), "tag")}
    words["propensities"] = " to ".join(f"{x:.0%}" for x in config.get("propensities", ()))
    over = f"Mean over {len(seeds)} seeds" if len(seeds) > 1 else f"Seed {seeds[0]}"
    tuning = ""
    if searches := list(results.get("searches", {}).values()):
        where = "these same" if config["split"] == "validation" else "validation"
        most = counted(max(len(search["trials"]) for search in searches), "setting")
        tuning = (
            f" Tuned rows chose among up to {most}, by {searches[0]['measure']} on {where} images."
        )
    return (
        f"{of(config).task.format_map(config | words)}: {source}, {config['split']} split, "
        f"{sizes['fitted']:,} images fitted and {sizes['measured']:,} measured. {over}.{tuning}"
    )
