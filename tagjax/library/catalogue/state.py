"""What the owner's steps add up to: the answers, and the changes to the vocabulary."""

import collections
import dataclasses
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tagjax.io import collect
from tagjax.library.catalogue.records import Pair, Step

ACCEPTED = ("yes", "bulk")
PAIR_KINDS = (*ACCEPTED, "no", "removed", "open", "undone", "keep")  # Each image has its own tag.
IMAGE_KINDS = ("finish", "reopen")
_TAG_KINDS = ("new_tag", "delete_tag", "ignore", "unignore", "unmerge")
_TWO_TAG_KINDS = ("merge", "distinct", "reconsider")
_KINDS = (*PAIR_KINDS, *IMAGE_KINDS, *_TAG_KINDS, *_TWO_TAG_KINDS, "take_back")
# A step of the first kind leaves an answer of the second as it is.
_OVERRULED = {("bulk", "yes"), ("bulk", "no"), ("removed", "no"), ("undone", "no")}


class Answer(NamedTuple):
    """The latest word on one image and tag."""

    tag: str  # As it was spelt.
    kind: str  # "yes", "bulk", "no" or "removed".


@dataclasses.dataclass
class State:
    """The replay of some steps. Images are given by their ids, and tags by their keys."""

    # The oldest first. Merged tags are one here, and a withdrawn answer is none.
    answers: dict[Pair, Answer] = dataclasses.field(default_factory=dict)
    kept: set[Pair] = dataclasses.field(default_factory=set)  # Doubtful tags that are right.
    finished: set[int] = dataclasses.field(default_factory=set)
    ignored: set[str] = dataclasses.field(default_factory=set)
    new_tags: dict[str, str] = dataclasses.field(default_factory=dict)  # Key -> name.
    merges: dict[str, str] = dataclasses.field(default_factory=dict)  # Key -> another's name.
    distinct: set[frozenset[str]] = dataclasses.field(default_factory=set)  # Declined merges.

    def merged(self, tag: str) -> str:
        """The name of the tag that `tag` was merged into, or else `tag`."""
        while (key := collect.tag_key(tag)) in self.merges:
            tag = self.merges[key]
        return tag

    def key(self, tag: str) -> str:
        """The key of `merged(tag)`."""
        return collect.tag_key(self.merged(tag))

    def parts(self) -> dict[str, list[str]]:
        """For each tag that others are merged into, their keys."""
        found = collections.defaultdict(list)
        for key in self.merges:
            found[self.key(key)].append(key)
        return found

    def take(self, step: Step) -> None:
        """Takes in one more step of the `PAIR_KINDS` or `IMAGE_KINDS`. Others need a `replay`."""
        if step.kind == "finish":
            self.finished.update(step.images)
        elif step.kind == "reopen":
            self.finished.difference_update(step.images)
        else:
            for image, tag in zip(step.images, step.tags, strict=True):
                self._answer(image, tag, step.kind)

    def _answer(self, image: int, tag: str, kind: str) -> None:
        pair = image, collect.tag_key(tag := self.merged(tag))
        was = earlier.kind if (earlier := self.answers.get(pair)) else ""
        if kind == "keep":
            self.kept.add(pair)
            if was == "no":
                del self.answers[pair]
        elif (kind, was) not in _OVERRULED:
            self.kept.discard(pair)
            self.answers.pop(pair, None)
            if kind not in ("open", "undone"):
                self.answers[pair] = Answer(tag, kind)

    def _change(self, step: Step) -> None:
        kind, keys = step.kind, [collect.tag_key(tag) for tag in step.tags]
        if kind in IMAGE_KINDS:
            self.take(step)
        elif kind == "ignore":
            self.ignored.update(keys)
        elif kind == "unignore":
            self.ignored.difference_update(keys)
        elif kind == "new_tag":
            self.new_tags.update(zip(keys, step.tags, strict=True))
        elif kind == "delete_tag":
            self.new_tags = {key: x for key, x in self.new_tags.items() if key not in keys}
            self.merges = {x: y for x, y in self.merges.items() if collect.tag_key(y) not in keys}
            self.ignored.difference_update(keys)
        elif kind == "distinct":
            self.distinct.add(frozenset(keys))
        elif kind == "reconsider":
            self.distinct.discard(frozenset(keys))
        elif kind == "unmerge":
            self.merges = {key: name for key, name in self.merges.items() if key not in keys}
        elif kind == "merge":
            tag, into = map(self.merged, step.tags)
            if collect.tag_key(tag) != collect.tag_key(into):  # So there is never a cycle.
                self.merges[collect.tag_key(tag)] = into


def replay(steps: Sequence[Step]) -> State:
    """The state after `steps`. The answers go last, so that each counts for its merged tag.

    An answer on a merged tag replaces those on its parts, also once they have been separated.
    """
    taken_back = {ref for step in steps if step.kind == "take_back" for ref in step.refs}
    state, answers, parts = State(), list[tuple[Step, dict]](), dict[str, list[str]]()
    deleted: dict[str, int] = {}  # For a tag, the number of `answers` before it was deleted.
    for step in (step for step in steps if step.id not in taken_back):
        if step.kind in PAIR_KINDS:
            answers.append((step, parts))
            continue
        state._change(step)
        if step.kind in ("merge", "unmerge", "delete_tag"):
            parts = state.parts()
        if step.kind == "delete_tag":
            deleted |= dict.fromkeys(map(collect.tag_key, step.tags), len(answers))
    for place, (step, parts) in enumerate(answers):
        for image, tag in zip(step.images, step.tags, strict=True):
            if place >= deleted.get(key := collect.tag_key(tag), 0):
                for part in parts.get(key, ()):
                    if earlier := state.answers.get((image, state.key(part))):
                        state._answer(image, earlier.tag, step.kind)
                state._answer(image, tag, step.kind)
    return state


def checked_tags(kind: str, images: Sequence[object], tags: Iterable[str]) -> tuple[str, ...]:
    """The tags of a step from outside, tidied. A step that is not valid is a `ValueError`."""
    tidy = tuple(map(collect.tidy, tags))
    if kind not in _KINDS:
        raise ValueError(f"{kind!r} is not a kind of step")
    if (kind in PAIR_KINDS and len(images) != len(tidy)) or (
        kind in _TWO_TAG_KINDS and len(tidy) != 2
    ):
        raise ValueError("a step has the wrong number of tags")
    if not all(tidy):
        raise ValueError("a tag needs a name")
    return tidy
