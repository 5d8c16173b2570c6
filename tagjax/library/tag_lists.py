"""Tags that are named on the command line, and the levels of hierarchical ones."""

import collections
import csv
import re
from collections.abc import Iterable, Sequence

from tagjax.io import collect

_LEVEL = "|"  # Between the levels of a hierarchical keyword.


def split(lists: Sequence[str], vocabulary: Sequence[str] = ()) -> list[str]:
    """The names in some lists with commas. A name with a comma is quoted, or is a known tag."""
    known, names = set(map(collect.tag_key, vocabulary)), []
    for text in lists:
        lines = csv.reader(text.splitlines(), skipinitialspace=True)
        names += [text] if collect.tag_key(text) in known else [n for line in lines for n in line]
    return [name for name in map(collect.tidy, names) if name]


def ignored(lists: Sequence[str], vocabulary: Sequence[str]) -> set[str]:
    """The keys of the tags that `lists` name, where `*` is any text and `?` any one character.

    In a hierarchy a level takes all below it along, and a path takes the flat tag that it ends in:
    `People` covers `People|Anna`, and with it `Anna`.
    """
    keys = [collect.tag_key(name) for name in vocabulary]
    covered: set[str] = set()
    for name in split(lists, vocabulary):
        pattern = re.escape(collect.tag_key(name)).replace(r"\*", ".*").replace(r"\?", ".")
        levels = re.compile(rf"(?:^|[{_LEVEL}]){pattern}(?:$|[{_LEVEL}])")
        found = [key for key in keys if levels.search(key)]
        covered.update(found, map(leaf, found))
    return covered


def leaf(tag: str) -> str:
    """The last level of a hierarchical keyword, and any other tag as it is."""
    return tag.rpartition(_LEVEL)[2].strip() or tag


def without_leaves(tags: Sequence[str]) -> list[str]:
    """`tags`, less the flat ones that only repeat the last level of another."""
    leaves = {collect.tag_key(leaf(tag)) for tag in tags if leaf(tag) != tag}
    return [tag for tag in tags if collect.tag_key(tag) not in leaves]


def redundant_leaves(pairs: Iterable[tuple[int, str]]) -> set[str]:
    """Of (image, key) pairs, keys such as `paris` that only ever stand beside `france|paris`.

    Managers write both, and so does `apply`. Learnt apart, each would give the other away.
    """
    own, with_path = (collections.defaultdict[str, set[int]](set) for _ in range(2))
    for image, key in pairs:
        (own[key] if leaf(key) == key else with_path[leaf(key)]).add(image)
    return {end for end, images in with_path.items() if end in own and images >= own[end]}
