"""Keeping a library's suggestions up to date. If nothing has changed, JAX is not even loaded."""

import contextlib
import dataclasses
import hashlib
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tagjax.io import collect, files
from tagjax.library import cache
from tagjax.library.catalogue import finding, opening
from tagjax.library.catalogue.library import Library
from tagjax.library.catalogue.records import Limits, Settings

_TEACHERS = ("method", "backbone", "weights", "ignore_tags", "new_tags", "vocabulary", "propensity")
_FIRST, _PORTION = 300, 2000  # The images that are embedded before a page opens, and then at most.


@contextlib.contextmanager
def up_to_date(
    given: Path | str,
    flags: dict[str, Any],
    limits: Limits | None,
    chosen: Path | None,
    out: Path | None = None,
    in_portions: bool = False,
) -> Iterator[Library]:
    """As `opening.opened`, with its suggestions made and its flags remembered.

    Without `limits` they are the last run's, and new answers alone are no reason to score again.
    With `in_portions`, only a few hundred more images are embedded, and `advance` does the rest.
    """
    with contextlib.ExitStack() as stack:
        # The teacher goes first, since the source may turn out to be a part of it.
        teacher = _open(stack, flags["learn_from"]) if flags.get("learn_from") else None
        library = stack.enter_context(opening.opened(given, flags, chosen=chosen, out=out))
        _update(*_with_teacher(stack, library, teacher), limits, _FIRST if in_portions else None)
        yield dataclasses.replace(library, settings=library.catalogue.facts().settings).with_steps()


def advance(library: Library) -> None:
    """Embeds one more portion of the images, and brings the suggestions up to date."""
    done = len(library.images) - library.catalogue.facts().outcome.waiting
    with contextlib.ExitStack() as stack:
        _update(*_with_teacher(stack, library, None), None, min(max(done // 2, _FIRST), _PORTION))


def _open(stack: contextlib.ExitStack, source: str) -> Library:
    return stack.enter_context(opening.opened(finding.as_source(source)))


def _with_teacher(
    stack: contextlib.ExitStack, library: Library, teacher: Library | None
) -> tuple[Library, Library | None]:
    """A library and that of its --learn_from, if that is another."""
    if not library.settings.learn_from:
        return library, None
    teacher = teacher or _open(stack, library.settings.learn_from)
    if teacher.source == library.source:
        return library.with_flags({"learn_from": ""}), None
    own = {x: getattr(library.settings, x) for x in _TEACHERS}
    return library, teacher.with_flags({x: value for x, value in own.items() if value})


def _update(
    library: Library, teacher: Library | None, limits: Limits | None, more: int | None
) -> None:
    catalogue = library.catalogue
    last = catalogue.facts().outcome
    taught = f"{_digest(teacher)}{teacher.revision}" if teacher else ""
    is_current = (last.limits, last.revision) == (limits, library.revision) or not limits
    if last.inputs == _digest(library) + taught and is_current and not last.waiting:
        for note in last.notes:
            warnings.warn(note, stacklevel=1)
        return
    from tagjax.library.learning import scoring

    with _recording() as notes:
        result = scoring.run(library, teacher, limits or last.limits, more)
    inputs = _digest(dataclasses.replace(library, settings=result.settings)) + taught
    outcome = replace(result.outcome, inputs=inputs, revision=library.revision, notes=tuple(notes))
    with catalogue.transaction():
        catalogue.put_suggestions(result.scored, result.suggestions)
        catalogue.put_seen(result.seen)
        if result.doubts is not None:
            catalogue.put_doubts(result.doubts)
        catalogue.note(outcome=outcome, settings=result.settings)


def _digest(library: Library) -> str:
    """Of all that a library's suggestions depend on, but for its answers and what was applied."""
    images = [(x.id, x.name, x.fingerprint) for x in library.images]
    sets = sorted(library.absent), sorted(library.tested)
    tags = library.tag_checksums(), sets, library.collection.vocabulary
    parts = cache.code_digest(), library.source, _files_named(library.settings), images, tags
    return hashlib.sha256(ascii((library.settings, parts)).encode()).hexdigest()


def _files_named(settings: Settings) -> list[str]:
    model = Path(settings.model, "model.json" * bool(settings.model))
    paths = Path(settings.features), model, settings.vocabulary_file or Path()
    weights = sorted(Path(settings.weights).glob("*.safetensors")) if settings.weights else []
    digests = [files.file_digest(path) for path in paths if collect.is_file(path)]
    return digests + [cache.stamp(path).rstrip("?") for path in weights]


@contextlib.contextmanager
def _recording() -> Iterator[list[str]]:
    """A list that gains the text of each warning that is shown in the block."""
    kept, show = [], warnings.showwarning

    def keep(message: Warning | str, *details: Any) -> None:
        kept.append(str(message))
        show(message, *details)

    with warnings.catch_warnings():
        warnings.showwarning = keep  # type: ignore[assignment]
        yield kept
