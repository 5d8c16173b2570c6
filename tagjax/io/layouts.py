"""What a user says about a source that can be read in two ways."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tagjax.errors import InputError
from tagjax.io import texts

_SPELT_OUT = {"space": " ", "tab": "\t", "\\t": "\t", "\\n": "\n"}


class Layout(NamedTuple):
    """The flags of the same names. One that is None or empty leaves the reader to its default."""

    tag_separator: str | None = None
    image_column: str | None = None
    tags_column: str | None = None  # One name, or several with commas.
    image_root: str | None = None

    @property
    def separator(self) -> str:
        """The text between two tags, or "" for the default."""
        text = _SPELT_OUT.get(self.tag_separator or "", self.tag_separator or "")
        return text.strip() or text[:1]

    def split(self, text: str) -> list[str]:
        """The tags of a list, at `separator` and at line breaks."""
        if len(self.separator) > 1:
            return texts.split(text.replace(self.separator, "\n"), "\r\n")
        return texts.split(text, re.escape(self.separator) + "\r\n")


DEFAULT = Layout()


def of(values: Iterable[object]) -> Layout:
    """The layout with these values for its fields, which come from a caller and are checked."""
    given = (os.fspath(x) if isinstance(x, os.PathLike) else x for x in values)
    fields = dict(zip(Layout._fields, given, strict=True))
    for name, value in fields.items():
        if not isinstance(value, str | None):
            raise InputError(f"{name} must be a string, not {value!r}.")
    return Layout(**fields)  # type: ignore[arg-type]


def doubt(path: Path | str, text: str, separator: str, is_split: bool) -> str:
    """The warning that says how an ambiguous text was read, and which flag settles it."""
    return (
        f"In {path}, {text[:80]!r} was read as {'a list' if is_split else 'one tag'}; give "
        f"--tag_separator={separator!r} if it is a list, or "
        f"--tag_separator={'|' if separator == ';' else ';'!r} if it is one tag."
    )
