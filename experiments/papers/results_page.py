"""Writes docs/results.md and its figures from the saved results. It runs no experiment.

python -m experiments.papers.results_page
"""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from experiments import common
from experiments.papers import jobs, quoted
from tagjax.io import files
from tagjax.reports import figures as plotted
from tagjax.reports import plots, tables

DOCS = common.FIGURES.parent
_AT_2, _NOT_RUN = ("AP@2", "AR@2", "C@2"), "not run"
_SETS = ("Corel5k", "ESP Game", "IAPR TC-12")


class Saved(dict[str, Any]):
    """Each finished job's result, and the page's tables of them."""

    @classmethod
    def read(cls, folder: Path) -> "Saved":
        return cls({p.stem: json.loads(p.read_text()) for p in (folder / "papers").glob("*.json")})

    def cell(self, job: str, label: str, measures: Sequence[str], spread: str) -> str:
        if label not in (result := self.get(job, {})).get("metrics", ()):
            return ""

        def show(name: str, value: float) -> str:
            if "@" in name:
                return f"{value:.3f}".removeprefix("0")
            return f"{value:.0f}" if name == "N+" else f"{100 * value:.1f}"

        text = "/".join(show(name, result["metrics"][label][name]) for name in measures)
        several = len(result["seeds"]) > 1
        return text + several * f"±{show(spread, result['spread'][label][spread])}"

    def labels(self, names: Iterable[str]) -> list[str]:
        """The rows of these jobs, each once."""
        return [*dict.fromkeys(x for job in names for x in self.get(job, {}).get("metrics", []))]

    def completion(self, columns: dict[str, str | dict[str, tuple]]) -> str:
        """AR@N, in a column for each job and each of the paper's tables."""
        table = [["Method", *columns]]
        for label in self.labels(x for x in columns.values() if isinstance(x, str)):
            table.append([f"`{label}`"])
            for each in columns.values():
                if isinstance(each, str):
                    table[-1].append(self.cell(each, label, ["AR@2"], "AR@2"))
                else:
                    table[-1].append(f"{each[label][1]:.2f}"[1:] if label in each else "")
        return tables.markdown(table)

    def real(self, columns: dict[str, str]) -> str:
        """Each row's mAP, with half the width of its interval."""

        def cell(job: str, label: str) -> str:
            if job not in self or label not in self[job]["metrics"]:
                return _NOT_RUN * (job not in self)
            low, high = self[job]["intervals"][label]["mAP"]
            text = f"{self[job]['metrics'][label]['mAP']:.3f}±{(high - low) / 2:.3f}"
            return text.replace("0.", ".")

        labels = self.labels(columns.values())
        rows = [[f"`{label}`", *(cell(job, label) for job in columns.values())] for label in labels]
        return tables.markdown([["Method", *columns], *rows])

    def annotation(self, kind: str, paper: dict[tuple[str, str], tuple]) -> str:
        """For each set that was run, a table with a column for our features and the paper's."""
        kinds, parts = dict.fromkeys([*(features for features, _ in paper), "deep"]), []
        for place, (source, title) in enumerate(zip(jobs.SOURCES, _SETS, strict=True)):
            ours = {x: job for x in kinds if (job := f"{kind}_{x}_{source}") in self}
            theirs = [x for x in kinds if x != "deep"]
            names = [x.replace("deep", "DINOv2") for x in ours]
            table = [[title, *names, *(f"Quoted, {features}" for features in theirs)]]
            for label in self.labels(ours.values()):
                f = "F_per_class" if kind == "orders" or label.startswith("ria") else "F"
                cells = [self.cell(job, label, ("P", "R", f, "N+"), f) for job in ours.values()]
                cells += [
                    "/".join(map(str, paper.get((x, label), [()] * 3)[place])) for x in theirs
                ]
                table.append([f"`{label}`", *cells])
            parts += [tables.markdown(table)] * bool(ours)
        return "\n\n".join(parts)

    def verdict(self, job: str, winner: str, others: str, measure: str = "AR@2") -> str:
        """Whether `winner` beats the best of `others` by two standard errors, seed by seed."""
        if job not in self:
            return _NOT_RUN
        values = {label: np.array(each[measure]) for label, each in self[job]["per_seed"].items()}
        rival = max(
            (name for name in others.split() if name in values), key=lambda n: values[n].mean()
        )
        gains = values[winner] - values[rival]
        gain, error = gains.mean(), gains.std(ddof=1) / len(gains) ** 0.5
        word = "Held" if gain > 2 * error else "Reversed" if gain < -2 * error else "Tied"
        return f"**{word}** {gain:+.3f}±{error:.3f} (`{rival}`)"

    def resampled_verdict(self, job: str, winner: str, others: str) -> str:
        """Whether `winner` beats the best of `others`, by the interval of their difference."""
        if job not in self:
            return _NOT_RUN
        ((measure, pairs),) = self[job]["comparisons"].items()
        values = {label: each[measure] for label, each in self[job]["metrics"].items()}
        rival = max((name for name in others.split() if name in values), key=values.__getitem__)
        (pair,) = (x for x in pairs if {x["a"], x["b"]} == {winner, rival})
        low, high = sorted(end if pair["a"] == winner else 0.0 - end for end in pair["interval"])
        word = "Held" if low > 0 else "Reversed" if high < 0 else "Tied"
        gain = values[winner] - values[rival]
        return f"**{word}** {gain:+.3f}±{(high - low) / 2:.3f} (`{rival}`)"

    def costs(self) -> str:
        if "costs" not in self:
            return "Time and memory: not run."
        table = [["Method", "Fit (s)", "Predict (s)", "Peak memory (GB)"]]
        for method, cost in self["costs"]["methods"].items():
            table.append(
                [f"`{method}`", *(f"{cost[key]:.2f}" for key in ("fit", "predict", "gigabytes"))]
            )
        return tables.markdown(table)


def text(saved: Saved) -> str:
    template = Path(__file__).with_name("results_page.md").read_text()
    options: dict[str, Any] = {"undefined": jinja2.StrictUndefined, "keep_trailing_newline": True}
    return jinja2.Template(template, **options).render(saved=saved, quoted=quoted)


def figures(saved: Saved) -> dict[str, str]:
    drawn = {}
    for features in ("classic", "deep"):
        if sweeps := saved.get(f"sweeps_{features}"):
            drawn[f"lsr_sweeps_{features}"] = _sweeps(sweeps)
        if result := saved.get(f"completion_{features}"):
            drawn[f"lsr_top_n_{features}"] = plots.svg(plotted.curves_over_n(result))
    if orders := saved.get("orders_deep_corel5k"):
        drawn["ria_orders"] = plots.svg(plotted.learning_curves(orders["training"]))
    return drawn


def write(folder: Path, out: Path) -> Path:
    """Writes results.md and its figures under `out`, from the results in `folder`."""
    saved = Saved.read(folder)
    for name, svg in figures(saved).items():
        files.write_text(out / "figures" / f"{name}.svg", svg)
    files.write_text(out / "results.md", text(saved))
    return out / "results.md"


def _sweeps(sweeps: dict[str, Any]) -> str:
    panels = {}
    for name, curve in sweeps["curves"].items():
        ticks = [f"{value:g}".replace("0.", ".") for value in curve["values"]]
        panels[name] = {
            measure: plots.Line(range(len(ticks)), np.mean(curve[measure], axis=0), None, ticks)
            for measure in _AT_2
        }
    panels["one image's weights"] = {
        name: plots.Line(range(len(weights)), weights)
        for name, weights in sweeps["weights"].items()
    }
    return plots.svg(plots.line_panels(panels, ""))


if __name__ == "__main__":
    print("Wrote", write(common.RESULTS, DOCS))
