"""Adding suggested tags to a collection, and taking them back."""

from pathlib import Path
from typing import NamedTuple


class Report(NamedTuple):
    lines: list[str]  # For standard output.
    problems: list[str]  # For standard error.


def apply(
    folder: Path, accepted: Path | None = None, to: str | None = None, dry_run: bool = False
) -> Report:
    raise NotImplementedError


def undo(folder: Path) -> Report:
    raise NotImplementedError
