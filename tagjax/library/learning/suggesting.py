"""Keeping a library's suggestions up to date. If nothing has changed, JAX is not even loaded."""

import contextlib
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

_TEACHERS = ("method", "backbone", "weights", "ignore_tags", "new_tags", "propensity")


@contextlib.contextmanager
def up_to_date(
    given: Path | str,
    flags: dict[str, Any],
    limits: Limits | None,
    chosen: Path | None,
    out: Path | None = None,
) -> Iterator[Library]:
    """As `opening.opened`, with its suggestions made and its flags remembered.

    Without `limits` they are the last run's, and new answers alone are no reason to score again.
    """
    with contextlib.ExitStack() as stack:

        def teacher_at(source: str) -> Library:
            return stack.enter_context(opening.opened(finding.as_source(source)))

        # The teacher goes first, since the source may turn out to be a part of it.
        teacher = teacher_at(flags["learn_from"]) if flags.get("learn_from") else None
        library = stack.enter_context(opening.opened(given, flags, chosen=chosen, out=out))
        if library.settings.learn_from:
            teacher = teacher or teacher_at(library.settings.learn_from)
            if teacher.source == library.source:
                teacher, library = None, library.with_flags({"learn_from": ""})
            else:
                own = {x: getattr(library.settings, x) for x in _TEACHERS}
                teacher = teacher.with_flags({x: value for x, value in own.items() if value})
        _update(library, teacher, limits)
        yield library.with_steps()


def _update(library: Library, teacher: Library | None, limits: Limits | None) -> None:
    catalogue = library.catalogue
    last = catalogue.facts().outcome
    inputs = _digest(library) + (f"{_digest(teacher)}{teacher.revision}" if teacher else "")
    is_current = (last.limits, last.revision) == (limits, library.revision) or not limits
    if last.inputs == inputs and is_current:
        for note in last.notes:
            warnings.warn(note, stacklevel=1)
        return
    from tagjax.library.learning import scoring

    with _recording() as notes:
        result = scoring.run(library, teacher, limits or last.limits)
    outcome = replace(result.outcome, inputs=inputs, revision=library.revision, notes=tuple(notes))
    with catalogue.transaction():
        catalogue.put_suggestions(result.scored, result.suggestions)
        catalogue.put_seen(result.seen)
        if result.doubts is not None:
            catalogue.put_doubts(result.doubts)
        catalogue.note(outcome=outcome, settings=library.settings)


def _digest(library: Library) -> str:
    """Of all that a library's suggestions depend on, but for its answers and what was applied."""
    images = [(x.id, x.name, x.fingerprint) for x in library.images]
    tags = library.tag_checksums(), sorted(library.absent), library.collection.vocabulary
    parts = cache.code_digest(), library.source, _files_named(library.settings), images, tags
    return hashlib.sha256(ascii((library.settings, parts)).encode()).hexdigest()


def _files_named(settings: Settings) -> list[str]:
    paths = Path(settings.features), Path(settings.model, "model.json" * bool(settings.model))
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
