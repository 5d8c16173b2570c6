"""Runs an experiment: prints a table, and writes the results and a report to the work folder.

    python -m tagjax.main --config=configs/lsr_corel.py [--workdir=DIR] [--config.seed=3 ...]
    python -m tagjax.main --table=runs/a,runs/b [--format=latex] [--measures=mAP,F]

With no config it runs LSR on the bundled sample.
"""

import argparse
import io
import sys
from pathlib import Path
from typing import NoReturn

from absl import app, flags, logging
from ml_collections import ConfigDict

from tagjax.api import runtime
from tagjax.errors import InputError
from tagjax.reports import markup, tables
from tagjax.runner import experiment, hosts, runs
from tagjax.runner.config import command_line, files

_CONFIG = flags.DEFINE_string(
    "config", "configs/lsr_sample.py", "The experiment's Python file, or a run's config.json."
)
_WORKDIR = flags.DEFINE_string(
    "workdir", None, "Where results go; runs/<config's name> by default."
)
_TABLE = flags.DEFINE_list("table", [], "Run nothing, and print one table of these work folders.")
_FORMAT = flags.DEFINE_enum("format", "markdown", list(markup.FORMATS), "That of --table.")
_MEASURES = flags.DEFINE_list("measures", [], "The columns of --table; by default each run's.")


def parse_flags(argv: list[str]) -> tuple[ConfigDict, Path]:
    """Parses the command line into the flags. Returns the config, overridden, and its folder."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config", default=_CONFIG.default)
    logging.set_verbosity(logging.WARNING)  # Before parsing, so that --verbosity overrides it.
    try:
        known, others = parser.parse_known_args(flags.FLAGS.read_flags_from_files(argv[1:]))
        path = files.find(known.config)
        config = files.load(path)
        if extra := flags.FLAGS(command_line.apply(config, [argv[0], *others]))[1:]:
            raise InputError(f"Unexpected argument {extra[0]}; name a config with --config=FILE.")
    except (InputError, flags.Error) as error:
        _fail(error)
    return config, Path(_WORKDIR.value or files.usual_workdir(path)).expanduser()


def main(parsed: tuple[ConfigDict, Path]) -> None:
    """Runs the experiment of the parsed flags, and prints its table."""
    config, workdir = parsed
    if isinstance(sys.stdout, io.TextIOWrapper):  # Not every terminal can show "±", or a label.
        sys.stdout.reconfigure(errors="replace")
    try:
        if _TABLE.value:
            print(runs.table(*_TABLE.value, format=_FORMAT.value, measures=_MEASURES.value), end="")
            return
        runtime.keep_compiled_programs()
        results = experiment.run(config, workdir)
    except InputError as error:
        _fail(error)
    if hosts.is_first():
        where = workdir / ("table.md" if config.cells else "report.html")
        print(tables.for_terminal(results), f"Report: {hosts.locate(where)}", sep="\n\n")
    else:
        print(f"tagjax: The results are in {hosts.locate(workdir)}.", file=sys.stderr)


def _fail(error: Exception) -> NoReturn:
    print(f"tagjax: {error}", file=sys.stderr)
    sys.exit(2)


if __name__ == "__main__":
    app.run(main, flags_parser=parse_flags)
