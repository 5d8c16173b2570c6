"""Lists of tags to offer: one a line, or a Lightroom keyword list. The starter vocabulary is one.

In Lightroom's, a tab puts a keyword under the one above, {braces} make it a synonym of that one,
and [brackets] make it a heading that is not exported.
"""

import functools
from pathlib import Path
from typing import NamedTuple

from tagjax.errors import InputError
from tagjax.io import collect, texts

STARTER = Path(__file__).with_name("starter") / "keywords.txt"
_MAX_BYTES, _MAX_TAGS = 1 << 23, 50_000


class Keyword(NamedTuple):
    """A tag, with `|` between its levels, and the other names of its last level."""

    name: str
    synonyms: tuple[str, ...] = ()

    @property
    def words(self) -> set[str]:
        """The `stem` of each of its names."""
        return set(map(stem, (self.name, *self.synonyms)))


def read(path: Path) -> list[Keyword]:
    """The tags of a list, once each. A heading is no tag, but is a level of those under it."""
    if not collect.is_file(path):
        raise InputError(f"There is no file {path}; --vocabulary takes a file, starter or none.")
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is over {_MAX_BYTES >> 20} MB, which is no list of keywords.")
    found: dict[str, Keyword] = {}
    above: list[tuple[int, str]] = []  # The indent and the name of each enclosing level.
    for number, line in enumerate(texts.read(collect.read_file(path), path).splitlines(), 1):
        if not (word := collect.tidy(line)):
            continue
        if "\t" in line.strip():
            raise InputError(f"Line {number} of {path} has columns; give one keyword a line.")
        indent = len(line := line.expandtabs(4)) - len(line.lstrip())
        above = [level for level in above if level[0] < indent]
        if word[0] + word[-1] == "{}":
            if its := found.get(key := collect.tag_key("|".join(x for _, x in above))):
                found[key] = its._replace(synonyms=(*its.synonyms, word[1:-1]))
            continue
        is_heading = word[0] + word[-1] == "[]"
        above.append((indent, collect.tidy(word[1:-1]) if is_heading else word))
        name = "|".join(x for _, x in above)
        if not all(map(str.strip, name.split("|"))):
            raise InputError(f"Line {number} of {path} has a level with no name.")
        if not is_heading:
            found.setdefault(collect.tag_key(name), Keyword(name))
    if not 0 < len(found) <= _MAX_TAGS:
        raise InputError(f"{path} has {len(found):,} keywords; it may have 1 to {_MAX_TAGS:,}.")
    return list(found.values())


@functools.cache
def starter() -> list[Keyword]:
    """Everyday keywords of photos."""
    return read(STARTER)


@functools.cache
def everyday() -> frozenset[str]:
    """The `stem` of every word of the starter vocabulary, its headings' too."""
    return frozenset(x for tag in starter() for x in (*tag.words, stem(tag.name.split("|")[0])))


@functools.cache
def are_broad() -> list[bool]:
    """Whether each of the starter's words is of something that many photos show in passing."""
    broad = {stem(keyword.name) for keyword in read(STARTER.with_name("broad.txt"))}
    return [stem(keyword.name) in broad for keyword in starter()]


def stem(tag: str) -> str:
    """What the spellings of a tag's last level share: `Animals|Guinea_pigs` and `guinea pig`."""
    word = "".join(filter(str.isalnum, collect.tag_key(tag.rpartition("|")[2]))) or tag
    if len(word) < 4:
        return word
    return word[:-3] + "y" if word.endswith("ies") else word.removesuffix("s").removesuffix("e")
