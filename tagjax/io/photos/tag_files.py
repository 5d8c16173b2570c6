"""An image's text file: tags separated by commas or lines, or else a caption or settings."""

import re
from collections.abc import Mapping, Sequence

from tagjax.errors import InputError
from tagjax.io import collect, texts

MAX_BYTES = 1 << 20
_SEPARATORS = ",\t\r\n"
_DIVIDER = re.compile(r"\|{3,}|;{3,}")  # kohya's, after the tags to keep first and within a group.
_OPENING = re.compile(r"(an?|this|there|these|two|three|some)\s", re.IGNORECASE)
# A full stop, but not that of "D.C." or "Jr.".
_ENDING = re.compile(r"(?:[^\W\d]{3}|\d|\s[a-z]{2})[.!?]+[\"')]?$")
_IDEOGRAPHIC_SENTENCE = re.compile(r"\w{4}[\u3002\uff01\uff1f]")
_SETTING = re.compile(
    r"(?:^|,)[ \t]*(?:prompt|steps|sampler(?:.name)?|scheduler|cfg(?:.scale)?|guidance(?:.scale)?"
    r"|seed|model.hash|clip.skip|width|height|iso|aperture|exposure.?time|focal.?length"
    r"|file.?(?:name|size))[ \t]*[:=]| --?(?:ar|v|seed|steps|[sWHCS]) ?\d",
    re.IGNORECASE | re.MULTILINE,
)
_DATA = re.compile(r"""\A\s*(?:\[?\s*\{\s*"|<\?xml)|^negative.prompt *:""", re.I | re.M)
# An address, a box's numbers with any label before or after them, or the header of DOTA's boxes.
_DATA_LINE = re.compile(
    r"https?://\S+|(?:[-\d.e]++[ ,\t]++){4,}[-\d.e]+|(?:imagesource|gsd):.*"
    r"|(?:\D*[ ,;\t])?(?!(?:(?:19|20)\d\d\b\W*){4})(?:-?[\d.]++[ ,;\t]++){3}-?[\d.]++(?:[ ,;\t].*)?"
)


class CaptionError(InputError):
    """The file holds prose, or a program's settings or data."""


def read(data: bytes, name: object) -> list[str]:
    """The tags in a file's bytes. Raises `CaptionError` if it holds something else."""
    text = texts.read(data, name)
    if "\0" in text.rstrip("\0"):
        raise InputError(f"{name} is not a text file.")
    if _is_data(text):
        raise CaptionError(f"{name} holds settings or data, not tags.")
    tags = texts.split(_undivided(text), _SEPARATORS)
    if _is_prose(text, tags):
        raise CaptionError(f"{name} holds a caption, not tags.")
    return tags


def add(data: bytes, name: object, tags: Sequence[str]) -> tuple[bytes, list[str]]:
    """The file with the tags that it lacked after its last, in its own style, and those tags."""
    known = read(data, name)
    if not (added := collect.lacking(known, tags)):
        return data, []
    text, codec = texts.decode(data, name)
    body, newline = text.rstrip(), "\r\n" if "\r\n" in text else "\r" if "\r" in text else "\n"
    if len(known) > 1 and len(texts.split(body, "\r\n")) == len(known):
        separator = newline
    else:
        separator = "," if "," in body and ", " not in body else ", "
    more = _spelt(separator.join(texts.quote(tag, _SEPARATORS) for tag in added), text, name)
    joint = "" if not known else separator.removeprefix(",") if body[-1] == "," else separator
    edited = texts.encode(body + joint + more + (text[len(body) :] if text else "\n"), codec)
    try:
        if read(edited, name) == known + added:
            return edited, added
    except CaptionError:
        pass
    raise InputError(f"{name} would no longer read as its tags with {', '.join(added)} added.")


def rename(data: bytes, name: object, renames: Mapping[str, str | None]) -> bytes:
    """The file with new names, or none, for the tags with these keys."""
    text, codec = texts.decode(data, name)
    taken = {key for key in map(collect.tag_key, read(data, name)) if key not in renames}
    listed = list(texts.items(_undivided(text), _SEPARATORS))
    for index, (tag, (start, end)) in reversed(list(enumerate(listed))):
        if (key := collect.tag_key(texts.legible(tag))) not in renames:
            continue
        if (new := renames[key]) and collect.tag_key(new) not in taken:
            taken.add(collect.tag_key(new))
            end = start + len(text[start:end].rstrip())
            text = text[:start] + _spelt(texts.quote(new, _SEPARATORS), text, name) + text[end:]
            continue
        if index:
            start = listed[index - 1][1][1]
        elif following := next(texts.items(_undivided(text[end:]), _SEPARATORS), None):
            end += following[1][0]
        divider = _DIVIDER.search(text, start, end)
        text = text[:start] + (divider[0] if divider else "") + text[end:]
    return texts.encode(text, codec)


def _spelt(more: str, text: str, name: object) -> str:
    """`more` in the encoding of `text`."""
    try:
        is_windows = texts.is_windows(text)
        return more.encode("cp1252").decode("ascii", "surrogateescape") if is_windows else more
    except UnicodeError as error:
        raise InputError(f"{name} cannot hold {more}; save it as UTF-8.") from error


def _undivided(text: str) -> str:
    """`text` with commas for its dividers, and each tag where it was."""
    return _DIVIDER.sub(lambda divider: "," * len(divider[0]), text)


def _is_data(text: str) -> bool:
    """Whether it is an image generator's settings, a dump of metadata, JSON, XML or boxes."""
    lines = list(filter(None, map(str.strip, text.splitlines())))
    return bool(
        _DATA.search(text := "\n".join(lines))
        or len(_SETTING.findall(text)) > 1
        or (lines and all(map(_DATA_LINE.fullmatch, lines)))
    )


def _is_prose(text: str, items: list[str]) -> bool:
    """Whether sentences hold half of the words, or phrases run up to a full stop."""
    lines = {line.strip() for line in text.splitlines()}
    words = in_sentences = 0
    for item in items:
        shortest = (
            3 if _ENDING.search(item) else 4 if _OPENING.match(item) else 5 if item in lines else 6
        )
        count = len(item.split())
        words += count
        in_sentences += count if count >= shortest else 0
    return bool(
        2 * in_sentences >= words > 0
        or (words >= 2 * len(items) > 0 and _ENDING.search(items[-1]))
        or _IDEOGRAPHIC_SENTENCE.search(text)
    )
