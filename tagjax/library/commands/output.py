"""What the commands print."""

import io
import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterable

from tqdm import tqdm

from tagjax.library.writing.journal import Report


def warn(messages: Iterable[object]) -> None:
    """Prints each message on standard error."""
    for message in messages:
        tqdm.write(f"tagjax: {message}", sys.stderr)  # Above any progress bar.


def json_lines(records: Iterable[object]) -> None:
    """Prints a line for each record. JSON is UTF-8, whatever the terminal is."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    for record in records:
        print(json.dumps(record, ensure_ascii=False))


def report(done: Report) -> None:
    """Prints what a command that writes did, and exits with status 1 if it is unfinished."""
    warn(done.problems)
    print(*done.lines, sep="\n")
    if done.unfinished:
        sys.exit(1)


def command(*arguments: object) -> str:
    """The shell command that runs `tagjax` with these arguments."""
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join(["tagjax", *map(str, arguments)])
