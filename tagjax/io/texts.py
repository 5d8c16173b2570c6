"""Text as editors and spreadsheets save it, and lists of tags within it.

`json.detect_encoding` tells UTF-8, UTF-16 and UTF-32 apart. Bytes that are not UTF-8 are kept as
lone surrogates, so that an edited text is written back with every other byte as it was, and are
read as Windows-1252. Statistical detection fails on files of a few words: charset-normalizer 3.5
misread 9 of 10 short Windows-1252 tag files, such as "München, Köln" and "café".
"""

import functools
import json
import re
from collections.abc import Iterator

from tagjax.errors import InputError

_WINDOWS = {0xDC00 + n: bytes([n]).decode("cp1252", "replace") for n in range(128, 256)}
_WORKBOOKS = (b"PK\3\4", b"\xd0\xcf\x11\xe0")
_STRAY = re.compile("[\udc80-\udcff]")
# Bytes that Windows-1252 lacks, or more accents in a row than its languages have.
_FOREIGN = re.compile("[\udc81\udc8d\udc8f\udc90\udc9d]|[\udc80-\udcff][^\0-\x7f]{3}")


def decode(data: bytes, name: object) -> tuple[str, str]:
    """A text and its codec, from which `encode` gives `data` again."""
    codec: str = json.detect_encoding(data if any(data[:4]) else b"")  # A crash can leave zeros.
    # The byte-order mark stays in the text, so the codec must be one that writes none.
    codec = codec.removesuffix("-sig")
    if codec in ("utf-16", "utf-32"):
        codec += "-le" if data[0] == 0xFF else "-be"
    try:
        return data.decode(codec, "surrogateescape"), codec
    except UnicodeError as error:
        raise InputError(f"{name} is not whole {codec} text; save it as UTF-8.") from error


def encode(text: str, codec: str) -> bytes:
    """The inverse of `decode`."""
    return text.encode(codec, "surrogateescape" if codec == "utf-8" else "surrogatepass")


def is_windows(text: str) -> bool:
    """Whether a text from `decode` has bytes that are not Unicode."""
    return not text.isascii() and bool(_STRAY.search(text))


def is_foreign(text: str) -> bool:
    """Whether a text from `decode` is in a legacy code page that cannot be Windows-1252."""
    return is_windows(text) and bool(_FOREIGN.search(text))


def legible(text: str) -> str:
    """A text from `decode`, with the bytes that are not Unicode read as Windows-1252."""
    return (text.translate(_WINDOWS) if is_windows(text) else text).lstrip("\ufeff")


def read(data: bytes, name: object) -> str:
    """The text of a file in UTF-8, UTF-16, UTF-32 or Windows-1252; anything else is an error."""
    if data.startswith(_WORKBOOKS):
        raise InputError(f"{name} is a workbook or an archive, not text; save it as CSV.")
    text, _ = decode(data, name)
    if is_foreign(text):
        raise InputError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8.")
    return legible(text)


def encode_like(text: str, data: bytes, name: object) -> bytes:
    """The inverse of `read`: `text` in the encoding of the file `data`, and with its mark."""
    old, codec = decode(data, name)
    try:
        mark = "\ufeff" if old.startswith("\ufeff") else ""
        return text.encode("cp1252") if is_windows(old) else (mark + text).encode(codec)
    except UnicodeEncodeError as error:
        letters = error.object[error.start : error.end]
        raise InputError(f"{name} cannot hold {letters!r}; save it as UTF-8.") from error


def items(text: str, separators: str) -> Iterator[tuple[str, tuple[int, int]]]:
    """The tags of a list, and where each stands. One in double quotes may hold a separator."""
    for match in _item(separators).finditer(text):
        yield match[0].strip() if match[1] is None else match[1].replace('""', '"'), match.span()


def split(text: str, separators: str) -> list[str]:
    """The tags of a list that is separated by any of the characters in `separators`."""
    if '"' in text:
        return [tag for tag, _ in items(text, separators)]
    return [tag.rstrip() for tag in _bare_item(separators).findall(text)]


def quote(tag: str, separators: str) -> str:
    """`tag` as an item of a list, in double quotes if `split` would otherwise misread it."""
    if tag.startswith(('"', "[")) or any(separator in tag for separator in separators):
        return '"' + tag.replace('"', '""') + '"'
    return tag


@functools.cache
def _item(separators: str) -> re.Pattern[str]:
    quoted = rf'"((?:[^"\r\n]|"")*+)"(?=[ \t]*(?:[{separators}]|\Z))'
    return re.compile(rf"{quoted}|{_bare_item(separators).pattern}")


@functools.cache
def _bare_item(separators: str) -> re.Pattern[str]:
    return re.compile(rf"[^\s\ufeff{separators}][^{separators}]*")
