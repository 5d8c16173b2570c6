"""The files of a run in its work folder. Those of an earlier run are set aside, never lost."""

import contextlib
import itertools
import json
import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tagjax.errors import InputError
from tagjax.io import collect, files
from tagjax.reports import figures, markup, report, tables
from tagjax.reports.report import Example

SCORES_VERSION = 1
_TABLES = {"latex": "table.tex", "markdown": "table.md", "csv": "table.csv"}
# results.json is last, so that a folder that has it has the rest.
_OUTPUTS = ("scores", "figures", *_TABLES.values(), "report.html", "config.json", "results.json")


def start(workdir: Path) -> None:
    """Makes the folder, without the scores that an interrupted run left."""
    shutil.rmtree(_unfinished_scores(files.make_folder(workdir)), ignore_errors=True)


def keep_scores(
    workdir: Path, seed: int, number: int, label: str, arrays: Mapping[str, Any]
) -> None:
    """Stores one row's arrays on one seed, which `write` moves to scores/ with the results."""
    name = f"{number}-{re.sub(r'[^A-Za-z0-9_=.-]+', '_', label)[:80]}.npz"
    arrays = {key: array for key, array in arrays.items() if array is not None}
    with files.writing(_unfinished_scores(workdir) / f"seed-{seed}" / name) as file:
        np.savez_compressed(file, format_version=SCORES_VERSION, label=label, **arrays)


def write(
    workdir: Path, results: dict[str, Any], examples: Sequence[Example] | None = None
) -> None:
    """Writes the results, the config and the tables, and with `examples`, a report and figures."""
    table = tables.of_runs([results])
    contents = {name: markup.FORMATS[form](table).encode() for form, name in _TABLES.items()}
    texts = {}
    if examples is not None:
        texts["report.html"] = report.render(
            results, drawn := figures.of_results(results), examples
        )
        for figure in drawn:
            contents[f"figures/{figure.name}.svg"] = figure.svg
            contents[f"figures/{figure.name}.pdf"] = figure.pdf
    texts["config.json"] = json.dumps(results["config"], indent=1)
    texts["results.json"] = json.dumps(results, indent=1)
    contents |= {name: text.encode(errors="backslashreplace") for name, text in texts.items()}
    _set_aside(workdir, results)
    if (scores := _unfinished_scores(workdir)).exists():
        shutil.rmtree(workdir / "scores", ignore_errors=True)  # Those of this very run, if any.
        scores.rename(workdir / "scores")
    for name, data in contents.items():
        with files.writing(workdir / name) as file:
            file.write(data)


def finish(finished: Path) -> None:
    """Deletes what a run kept in order to resume, and finished/ if no other run has anything."""
    shutil.rmtree(finished, ignore_errors=True)
    with contextlib.suppress(OSError):
        finished.parent.rmdir()


def read(run: str | os.PathLike[str]) -> dict[str, Any]:
    """The results in a work folder, or in a results.json."""
    path = Path(run).expanduser()
    path = path / "results.json" if path.is_dir() else path
    text = collect.read_text(path)
    try:
        results = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or is not an experiment's results.") from error
    if not (
        isinstance(results, dict) and "config" in results and results.keys() & {"seeds", "cells"}
    ):
        raise InputError(f"{path} is not an experiment's results.")
    return results


def _set_aside(workdir: Path, results: dict[str, Any]) -> None:
    """Moves an earlier run's files to earlier/N, unless it had this config and these metrics."""
    present = [name for name in _OUTPUTS if (workdir / name).exists()]
    with contextlib.suppress(InputError):
        earlier = read(workdir)
        if earlier["config"] == results["config"] and _metrics(earlier) == _metrics(results):
            return
    if not present:
        return
    folders = (workdir / "earlier" / str(number) for number in itertools.count(1))
    folder = files.make_folder(next(each for each in folders if not each.exists()))
    for name in present:
        (workdir / name).rename(folder / name)
    print(f"tagjax: The earlier results in {workdir} are now in {folder}.", file=sys.stderr)


def _metrics(results: dict[str, Any]) -> list[Any]:
    return [each["metrics"] for each in results.get("cells", {"": results}).values()]


def _unfinished_scores(workdir: Path) -> Path:
    return workdir / "finished" / "scores"
