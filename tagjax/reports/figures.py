"""The figures of an experiment's results."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from tagjax.reports import plots


class Drawn(NamedTuple):
    """A figure of the report, and its files."""

    name: str
    title: str
    svg: bytes
    pdf: bytes


def of_results(results: dict[str, Any]) -> list[Drawn]:
    """Each figure that the results have the data for."""
    protocol, figures = results["config"]["protocol"], dict[tuple[str, str], Figure]()
    for number, (label, search) in enumerate(results["searches"].items(), 1):
        figures[f"search_{number}", f"The search of {label}"] = search_panels(search)
    if results["table"]["family"] == "top_n":
        figures["top_n", "The top N suggestions"] = curves_over_n(results)
    if protocol == "answers":
        figures["answers", "Learning from answers"] = curves_over_answers(results)
    if training := results["training"]:
        figures["learning", "Learning curves, on the validation images"] = learning_curves(training)
    if bins := results["reliability"]:
        figures["reliability", "How often a confidence is right"] = reliability_curves(bins)
    return [Drawn(*key, plots.svg(x).encode(), plots.pdf(x)) for key, x in figures.items()]


def search_panels(search: dict[str, Any]) -> Figure:
    """Every setting's measure against each of its options."""
    settings = [trial["options"] for trial in search["trials"]]
    return plots.scatter_panels(
        {name: [setting[name] for setting in settings] for name in search["options"]},
        [trial["value"] for trial in search["trials"]],
        f"{search['measure']}, on validation images",
        settings.index(search["options"]),
    )


def learning_curves(training: dict[str, list[dict[str, Any]]]) -> Figure:
    """Each epoch's measures, as mean and spread over seeds."""
    titles = ["training loss", "loss", "F_per_class", "N+"]
    panels: dict[str, dict[str, plots.Line]] = {}
    for label, runs in training.items():
        for name in (title for title in titles if title in runs[0]["curves"][0]):
            values = np.array([[epoch[name] for epoch in run["curves"]] for run in runs])
            epochs = range(1, values.shape[1] + 1)
            line = plots.Line(epochs, values.mean(axis=0), values.std(axis=0, ddof=len(runs) > 1))
            panels.setdefault(name, {})[label] = line
    return plots.line_panels(panels, "epoch")


def reliability_curves(reliability: dict[str, dict[str, list[float]]]) -> Figure:
    """The share of suggestions, or of open pairs, that fit, by their confidence, over all seeds."""
    ideal = {"the confidence itself": plots.Line([0, 1], [0, 1])}
    each, above = {}, {}
    for label, bins in reliability.items():
        sums = np.array([bins[name] for name in ("suggested", "confidence", "right")])
        used = sums[0] > 0
        each[label] = plots.Line(*(sums[1:, used] / sums[0, used]))
        tails = np.cumsum(sums[:, ::-1], axis=1)[:, ::-1][:, used]
        above[label] = plots.Line(list(np.flatnonzero(used) / 10), tails[2] / tails[0])
    panels = {"Right, at this confidence": each | ideal, "Right, at this or more": above | ideal}
    return plots.line_panels(panels, "confidence")


def curves_over_n(results: dict[str, Any]) -> Figure:
    """Each row's AP@N, AR@N and C@N against N."""
    return _curves(
        results, {"AP": "Precision, AP@N", "AR": "Recall, AR@N", "C": "Coverage, C@N"}, "N"
    )


def curves_over_answers(results: dict[str, Any]) -> Figure:
    """Each row's metrics against the number of answers."""
    titles = {"mAP": "mAP", "micro_F": "Micro F at confidence 0.5", "ECE": "ECE of the open pairs"}
    if any("micro_F_open" in row for row in results["metrics"].values()):
        titles["micro_F_open"] = "Micro F of the open pairs"
    return _curves(results, titles, "answers a tag")


def _curves(results: dict[str, Any], titles: dict[str, str], x_label: str) -> Figure:
    """A panel for each metric that was measured as NAME@x."""

    def line(label: str, name: str) -> plots.Line:
        mean, spread = results["metrics"][label], results["spread"][label]
        keys = [key for key in mean if key.startswith(f"{name}@")]
        x = [int(key.partition("@")[2]) for key in keys]
        return plots.Line(x, [mean[key] for key in keys], [spread[key] for key in keys])

    panels = {
        title: {label: line(label, name) for label in results["metrics"]}
        for name, title in titles.items()
    }
    return plots.line_panels(panels, x_label)
