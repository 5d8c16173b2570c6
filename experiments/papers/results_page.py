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
        if job not in self:
            return _NOT_RUN
        if label not in (result := self[job])["metrics"]:
            return ""

        def show(name: str, value: float) -> str:
            if "@" in name:
                return f"{value:.3f}".removeprefix("0")
            return f"{value:.0f}" if name == "N+" else f"{100 * value:.1f}"

        text = " / ".join(show(name, result["metrics"][label][name]) for name in measures)
        several = len(result["seeds"]) > 1
        return text + several * f" (± {show(spread, result['spread'][label][spread])})"

    def labels(self, names: Iterable[str]) -> list[str]:
        """The rows of these jobs, each once."""
        return [*dict.fromkeys(x for job in names for x in self.get(job, {}).get("metrics", []))]

    def completion(self, columns: dict[str, str], paper: dict[str, tuple] | None = None) -> str:
        table = [["Method", *["The paper"] * bool(paper), *columns]]
        for label in dict.fromkeys([*(paper or ()), *self.labels(columns.values())]):
            theirs = [" / ".join(f"{x:.2f}"[1:] for x in paper.get(label, ()))] if paper else []
            ours = [self.cell(job, label, _AT_2, "AR@2") for job in columns.values()]
            table.append([f"`{label}`", *theirs, *ours])
        return tables.markdown(table)

    def real(self, columns: dict[str, str]) -> str:
        """Each row's mAP, with half the width of its interval."""

        def cell(job: str, label: str) -> str:
            if job not in self or label not in self[job]["metrics"]:
                return _NOT_RUN * (job not in self)
            low, high = self[job]["intervals"][label]["mAP"]
            text = f"{self[job]['metrics'][label]['mAP']:.3f} ± {(high - low) / 2:.3f}"
            return text.replace("0.", ".")

        labels = self.labels(columns.values())
        rows = [[f"`{label}`", *(cell(job, label) for job in columns.values())] for label in labels]
        return tables.markdown([["Method", *columns], *rows])

    def annotation(self, kind: str, paper: dict[tuple[str, str], tuple]) -> str:
        """The paper's rows, and then those that only we have."""
        ours = [
            (features, label)
            for features in ("classic", "deep")
            for label in self.labels([f"{kind}_{features}_corel5k"])
        ]
        table = [["Features", "Method", *(x for name in _SETS for x in (name, "The paper"))]]
        for features, label in dict.fromkeys([*paper, *ours]):
            f = "F_per_class" if kind == "orders" or label.startswith("ria") else "F"
            line = [features.replace("deep", "DINOv2"), f"`{label}`"]
            for source, theirs in zip(
                jobs.SOURCES, paper.get((features, label), [()] * 3), strict=True
            ):
                cell = self.cell(f"{kind}_{features}_{source}", label, ("P", "R", f, "N+"), f)
                line += [
                    "" if cell == _NOT_RUN and not theirs else cell,
                    " / ".join(map(str, theirs)),
                ]
            table.append(line)
        return tables.markdown(table)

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
        word = "Held" if gain > 2 * error else "Reversed" if gain < -2 * error else "A tie"
        return f"**{word}**: {gain:+.3f} ± {error:.3f} over `{rival}`"

    def resampled_verdict(self, job: str, winner: str, others: str) -> str:
        """Whether `winner` beats the best of `others`, by the interval of their difference."""
        if job not in self:
            return _NOT_RUN
        ((measure, pairs),) = self[job]["comparisons"].items()
        values = {label: each[measure] for label, each in self[job]["metrics"].items()}
        rival = max((name for name in others.split() if name in values), key=values.__getitem__)
        (pair,) = (x for x in pairs if {x["a"], x["b"]} == {winner, rival})
        low, high = sorted(end if pair["a"] == winner else 0.0 - end for end in pair["interval"])
        word = "Held" if low > 0 else "Reversed" if high < 0 else "A tie"
        gain = values[winner] - values[rival]
        return f"**{word}**: {gain:+.3f} [{low:+.3f}, {high:+.3f}] over `{rival}`"

    def costs(self) -> str:
        if "costs" not in self:
            return "Time and memory: not run."
        table = [["Method", "Fit (s)", "Predict (s)", "Peak memory (GB)"]]
        for method, cost in self["costs"]["methods"].items():
            table.append(
                [f"`{method}`", *(f"{cost[key]:.2f}" for key in ("fit", "predict", "gigabytes"))]
            )
        return tables.markdown(table)

    def missing(self) -> str:
        left = [
            [f"`{job.flags}`", job.needs] for name, job in jobs.JOBS.items() if name not in self
        ]
        return tables.markdown([["`python -m tagjax.main`", "Needs"], *left])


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
