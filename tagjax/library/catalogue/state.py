"""What the owner's steps add up to: the answers, and the changes to the vocabulary."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tagjax.io import collect
from tagjax.library.catalogue.records import Pair, Step

ACCEPTED, WITHDRAWN = ("yes", "bulk"), ("open", "undone")
ANSWER_KINDS = (*ACCEPTED, "no", "removed", *WITHDRAWN)
_TAG_KINDS, _TWO_TAG_KINDS = ("new_tag", "ignore", "unignore", "unmerge"), ("merge", "distinct")
_OTHER_KINDS = ("keep", "finish", "reopen", "applied", "take_back")


class Answer(NamedTuple):
    """The latest word on one image and tag."""

    tag: str  # As it was spelt.
    kind: str  # One of `ANSWER_KINDS`.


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
    # The step that the page can take back next. None reaches back past an apply.
    last_step: Step | None = None

    def merged(self, tag: str) -> str:
        """The name of the tag that `tag` was merged into, or else `tag`."""
        while (key := collect.tag_key(tag)) in self.merges:
            tag = self.merges[key]
        return tag

    def key(self, tag: str) -> str:
        """The key of `merged(tag)`."""
        return collect.tag_key(self.merged(tag))

    def answer(self, step: Step) -> None:
        """Takes in a step of one of the `ANSWER_KINDS`."""
        for image, tag in zip(step.images, map(self.merged, step.tags), strict=True):
            earlier = self.answers.get(pair := (image, collect.tag_key(tag)))
            if step.kind == "bulk" and earlier and earlier.kind in ("yes", "no"):
                continue  # A tab that is out of date must not overrule an answer.
            if step.kind == "removed" and earlier and earlier.kind == "no":
                continue
            self.answers.pop(pair, None)
            if step.kind not in WITHDRAWN:
                self.answers[pair] = Answer(tag, step.kind)
        if step.on_page or step.kind == "undone":
            self.last_step = step

    def _change(self, step: Step) -> None:
        kind, keys = step.kind, [collect.tag_key(tag) for tag in step.tags]
        if kind == "keep":
            self.kept.update(zip(step.images, keys, strict=True))
        elif kind == "finish":
            self.finished.update(step.images)
        elif kind == "reopen":
            self.finished.difference_update(step.images)
        elif kind == "ignore":
            self.ignored.update(keys)
        elif kind == "unignore":
            self.ignored.difference_update(keys)
        elif kind == "new_tag":
            self.new_tags.update(zip(keys, step.tags, strict=True))
        elif kind == "distinct":
            self.distinct.add(frozenset(keys))
        elif kind == "unmerge":
            self.merges = {key: name for key, name in self.merges.items() if key not in keys}
        elif kind == "merge":
            tag, into = map(self.merged, step.tags)
            if collect.tag_key(tag) != collect.tag_key(into):  # So there is never a cycle.
                self.merges[collect.tag_key(tag)] = into


def replay(steps: Sequence[Step]) -> State:
    """The state after `steps`. The answers go last, so that each counts for its merged tag."""
    taken_back = {ref for step in steps if step.kind == "take_back" for ref in step.refs}
    live = [step for step in steps if step.id not in taken_back and step.kind != "take_back"]
    state = State()
    for step in live:
        if step.kind not in ANSWER_KINDS:
            state._change(step)
    for step in live:
        if step.kind in ANSWER_KINDS:
            state.answer(step)
    last = next((x for x in live[::-1] if x.on_page or x.kind in ("undone", "applied")), None)
    state.last_step = last if last and last.kind != "applied" else None
    return state


def checked_tags(kind: str, images: Sequence[object], tags: Iterable[str]) -> tuple[str, ...]:
    """The tags of a step from outside, tidied. A step that is not valid is a `ValueError`."""
    tidy = tuple(map(collect.tidy, tags))
    if kind not in (*ANSWER_KINDS, *_TAG_KINDS, *_TWO_TAG_KINDS, *_OTHER_KINDS):
        raise ValueError(f"{kind!r} is not a kind of step")
    if (kind in (*ANSWER_KINDS, "keep") and len(images) != len(tidy)) or (
        kind in _TWO_TAG_KINDS and len(tidy) != 2
    ):
        raise ValueError("a step has the wrong number of tags")
    if not all(tidy):
        raise ValueError("a tag needs a name")
    return tidy
