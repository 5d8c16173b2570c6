"""`tagjax.run` and `tagjax.table`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from tagjax.errors import InputError, check_choice
from tagjax.reports import markup, tables
from tagjax.runner import experiment
from tagjax.runner import workdir as workdirs
from tagjax.runner.config import files, protocols


def run(
    config: ConfigDict | str | os.PathLike[str], workdir: str | os.PathLike[str] | None = None
) -> dict[str, Any]:
    """Runs an experiment as `python -m tagjax.main` does, and returns what results.json holds.

    Args:
        config: What `tagjax.config.experiment` returned, a config's file, or a run's config.json.
        workdir: Where the files go; by default runs/<the name of the file, or of the source>.
            The results of an earlier run there are moved to earlier/.
    """
    if isinstance(config, str | os.PathLike):
        path = files.find(config)
        config, usual = files.load(path), files.usual_workdir(path)
    elif isinstance(config, ConfigDict) and "source" in config:
        usual = Path("runs") / (Path(config.source.replace(":", "_")).resolve().stem or "run")
    else:
        raise InputError("run takes tagjax.config.experiment(source, rows), or a config's file.")
    return experiment.run(config, Path(workdir or usual).expanduser())


def table(
    *runs: dict[str, Any] | str | os.PathLike[str],
    format: str = "markdown",
    measures: Sequence[str] = (),
    names: Sequence[str] = (),
) -> str:
    """A table for a paper, with 95% intervals, the best rows marked, and a caption.

    Args:
        *runs: What `run` returned, or work folders. Several stand side by side.
        format: "markdown", "latex" (for the package booktabs) or "csv".
        measures: The columns; by default those of each run's own table.
        names: A heading for each run; by default its folder's name, or its source.
    """
    check_choice("format", format, markup.FORMATS)
    if not runs or (names and len(names) != len(runs)):
        raise InputError("table needs at least one run, and a name for each if any.")
    results = [each if isinstance(each, dict) else workdirs.read(each) for each in runs]
    results = [each if "cells" in each else protocols.with_table(each) for each in results]
    usual = [_name(run, each) for run, each in zip(runs, results, strict=True)]
    measures = [measures] if isinstance(measures, str) else measures
    return markup.FORMATS[format](tables.of_runs(results, names or usual, measures))


def _name(run: Any, results: dict[str, Any]) -> str:
    if isinstance(run, dict):
        return "cells" if "cells" in run else results["table"]["source"]
    path = Path(run).expanduser().resolve()
    if path.name == "results.json":
        return path.parent.name
    return path.stem if path.is_file() else path.name
