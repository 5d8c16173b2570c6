"""One or several experiments' results as a table, with its caption."""

import statistics
from collections.abc import Sequence
from math import inf
from typing import Any, NamedTuple

from tagjax.errors import check_choice

LEVEL = 0.05  # A row is tied with the best unless their corrected p-value is below this.
_DIGITS = {"N+": 0, "errors": 0, "found@100": 1}  # Counts. Other measures have three.
Results = dict[str, Any]


class Cell(NamedTuple):
    """A row's measure."""

    value: float
    interval: Sequence[float] | None  # 95%; symmetric about the value.
    mark: str  # "best", "tied" or "".
    p: float | None  # Against the best, corrected.
    digits: int

    @property
    def texts(self) -> tuple[str, str]:
        """The value, and the interval's half width or ""."""
        half = f"{self.interval[1] - self.value:.{self.digits}f}" if self.interval else ""
        return f"{self.value:.{self.digits}f}", half


class Table(NamedTuple):
    """Rows of cells under the measures of each run. None stands where a row was not measured."""

    runs: list[tuple[str, list[str]]]  # A run's name, and its measures.
    rows: dict[str, list[Cell | None]]
    caption: str
    notes: dict[str, list[str]]  # A row's label -> the warnings that affect its figures.

    @property
    def warnings(self) -> list[str]:
        """Every row's warnings, each once."""
        return list(dict.fromkeys(x for some in self.notes.values() for x in some))

    @property
    def footnotes(self) -> list[str]:
        """The warnings, numbered."""
        return [f"({number}) {x}" for number, x in enumerate(self.warnings, 1)]

    def marks(self, label: str) -> str:
        """The numbers of a row's footnotes, such as " (1, 3)", or ""."""
        numbers = [str(self.warnings.index(x) + 1) for x in self.notes.get(label, ())]
        return f" ({', '.join(numbers)})" if numbers else ""


def of_runs(
    runs: Sequence[Results], names: Sequence[str] = (), measures: Sequence[str] = ()
) -> Table:
    """The runs side by side, with their rows in the order of their configs."""
    runs = [_stacked(run) if "cells" in run else run for run in runs]
    names = names or [run["table"]["source"] for run in runs]
    measured = [[*{x: 0 for row in run["metrics"].values() for x in row}] for run in runs]
    for name in measures:
        check_choice("measure", name, dict.fromkeys(x for some in measured for x in some))
    shown = [
        [name for name in measures or run["table"]["columns"] if name in some]
        for run, some in zip(runs, measured, strict=True)
    ]
    cells = [_column(run, name) for run, some in zip(runs, shown, strict=True) for name in some]
    labels = dict.fromkeys(label for run in runs for label in run["metrics"])
    captions, notes = [], dict[str, list[str]]()
    for name, run in zip(names, runs, strict=True):
        start = f"{name}. " if len(runs) > 1 else ""
        captions.append(start + run["table"]["caption"])
        for label in run["metrics"]:
            for warning in _warnings(run, label):
                notes.setdefault(label, []).append(start + warning)
    return Table(
        [(name, some) for name, some in zip(names, shown, strict=True) if some],
        {label: [column.get(label) for column in cells] for label in labels},
        " ".join(captions),
        notes,
    )


def ranked(results: Results) -> list[str]:
    """The labels of each group of images in turn, best first by the main measure."""
    name = results["table"]["main"]
    sign, values = _sign(results, name), results["metrics"]
    return [
        label
        for group in results["groups"]
        for label in sorted(group, key=lambda label: -sign * values[label].get(name, -sign * inf))
    ]


def legend(table: Table, best: str, tied: str) -> str:
    """What ± and the marks mean, in a format that shows the marks as `best` and `tied` say."""
    cells = [cell for row in table.rows.values() for cell in row if cell]
    interval = "± is a 95% confidence interval, from a bootstrap over images."
    marks = (
        f" The best is {best}, and those that do not differ from it are {tied} (paired test, "
        "Holm's correction, 5% level)."
    )
    return interval * any(x.interval for x in cells) + marks * any(x.mark for x in cells)


def seconds(results: Results, label: str) -> list[str]:
    """A row's median seconds to fit and to predict. A group of its images has none."""
    times = results["timings"]["rows"].get(label)
    return [f"{statistics.median(times[x]):.2f}" if times else "" for x in ("fit", "predict")]


def setting(options: dict[str, Any]) -> str:
    """Options as `a=1, b=2`."""
    return ", ".join(f"{name}={value}" for name, value in options.items())


def for_terminal(results: Results) -> str:
    """One run's caption, its table with times, and what each search chose."""
    results = _stacked(results) if "cells" in results else results
    table, signs = of_runs([results]), {"best": " *", "tied": " =", "": ""}
    lines = [["method", *table.runs[0][1], "fit (s)", "predict (s)"]]
    for label, cells in table.rows.items():
        texts = [" ± ".join(filter(None, x.texts)) + signs[x.mark] if x else "" for x in cells]
        lines.append([label + table.marks(label), *texts, *seconds(results, label)])
    notes = [legend(table, "marked *", "marked ="), *table.footnotes]
    notes += [f"{label} chose {setting(x['options'])}." for label, x in results["searches"].items()]
    return "\n\n".join([table.caption, markdown(lines), "\n".join(notes)])


def markdown(table: Sequence[Sequence[str]]) -> str:
    """A table that reads well in a terminal and pastes into a document."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [table[0], ["-" * width for width in widths], *table[1:]]
    return "\n".join(
        "| " + " | ".join(cell.ljust(w) for cell, w in zip(line, widths, strict=True)) + " |"
        for line in lines
    )


def _stacked(results: Results) -> Results:
    """A config's cells as the rows of one run. Rows are still compared within their cell."""
    cells, config = results["cells"], results["config"]
    parts = "metrics", "intervals", "searches", "warnings", "comparisons"
    whole: Results = {part: {} for part in parts} | {"groups": [], "timings": {"rows": {}}}
    for name, cell in cells.items():
        new = {x: f"{name}, {x}" if len(cell["metrics"]) > 1 else name for x in cell["metrics"]}
        for part in parts[:3]:
            whole[part] |= {new[label]: value for label, value in cell[part].items()}
        whole["timings"]["rows"] |= {new[k]: v for k, v in cell["timings"]["rows"].items()}
        whole["warnings"] |= {new[label]: _warnings(cell, label) for label in new}
        whole["groups"] += [[new[label] for label in group] for group in cell["groups"]]
        for measure, pairs in cell["comparisons"].items():
            renamed = [pair | {"a": new[pair["a"]], "b": new[pair["b"]]} for pair in pairs]
            whole["comparisons"].setdefault(measure, []).extend(renamed)
    split, seeds = (
        " or ".join(dict.fromkeys(str(cell["config"][key]) for cell in cells.values()))
        for key in ("split", "num_seeds")
    )
    caption = f"{', '.join(config['rows'])} in each cell, on the {split} split. Seeds: {seeds}."
    table = {"source": "cells", "caption": caption}
    lists = {
        k: [x for cell in cells.values() for x in cell["table"][k]] for k in ("columns", "losses")
    }
    return whole | {"table": table | {key: [*dict.fromkeys(x)] for key, x in lists.items()}}


def _warnings(results: Results, label: str) -> list[str]:
    """Those of the whole run, and of the row. A group of images, "ROW (GROUP)", has its row's."""
    warned = results.get("warnings", {})
    own = label in warned or label in results.get("descriptions", [label])
    return [*warned.get("", ()), *warned.get(label if own else label.rpartition(" (")[0], ())]


def _sign(results: Results, name: str) -> int:
    return -1 if name in results["table"]["losses"] else 1


def _column(results: Results, name: str) -> dict[str, Cell]:
    """The cells of one measure. Results with no comparisons get no marks."""
    values = {label: row[name] for label, row in results["metrics"].items() if name in row}
    pairs = results.get("comparisons", {}).get(name, [])
    p_of = {frozenset((pair["a"], pair["b"])): pair["p_holm"] for pair in pairs}
    sign, cells = _sign(results, name), {}
    for group in results.get("groups", [values]):
        labels = [label for label in group if label in values]
        best = max(labels, key=lambda label: sign * values[label], default="")
        for label in labels:
            p = p_of.get(frozenset((label, best)))
            mark = "tied" if p is not None and p >= LEVEL else ""
            mark = "best" if pairs and values[label] == values[best] else mark
            interval = results.get("intervals", {}).get(label, {}).get(name)
            cells[label] = Cell(values[label], interval, mark, p, _DIGITS.get(name, 3))
    return cells
