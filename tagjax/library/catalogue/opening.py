"""From what a command was given, a source or a DIR, to its library."""

import contextlib
import os
import uuid
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from tagjax.errors import InputError
from tagjax.io import sources
from tagjax.library import exports
from tagjax.library.catalogue import finding, inheritance, library, migration, scan
from tagjax.library.catalogue.library import Library
from tagjax.library.catalogue.records import Settings
from tagjax.library.catalogue.store import Catalogue


@contextlib.contextmanager
def opened(
    given: Path | str,
    flags: dict[str, Any] | None = None,
    *,
    chosen: Path | None = None,
    out: Path | None = None,
    only_reads: bool = False,
) -> Iterator[Library]:
    """A library, freshly scanned. Its catalogue is open for the block, and backed up after it.

    Args:
        given: A source, or a DIR that leads to one.
        flags: The settings that were given. They are not remembered here.
        chosen: The flag --catalogue.
        out: The flag --out. What an earlier release kept there is imported.
        only_reads: The command changes no DIR, and starts no catalogue around known libraries.
    """
    if marker := exports.marker_in(given):
        source = exports.source_of(marker)
        chosen = chosen or exports.catalogue_of(marker, source)
    else:
        source = sources.locate(given)
        if isinstance(source, Path) and not source.exists():
            sources.read(given)  # It says what a source can be.
    markers = [x for x in (marker, out and exports.check_folder(out, source)) if x]
    markers += exports.earlier_markers_within(source)

    with contextlib.ExitStack() as stack:
        finding.data_folder().mkdir(0o700, parents=True, exist_ok=True)
        with filelock.FileLock(finding.data_folder() / ".lock"):  # So that a library gets only one.
            path, whole, scope, others = finding.find(source, chosen)
            is_around = any(prefix for _, prefix in inheritance.inside(whole, others).values())
            is_passing = only_reads and is_around and not path.exists()
            catalogue = Catalogue(None if is_passing else path)
            stack.callback(catalogue.close)
            facts = catalogue.facts()
            catalogue.note(
                source=str(whole),
                is_folder=isinstance(whole, Path) and whole.is_dir(),
                home=str(path),
                key=facts.key or uuid.uuid4().hex[:16],
            )
            finding.remember(path, whole)
        _inherit(catalogue, whole, flags or {}, others, markers, scope)
        for each in () if only_reads else markers:
            exports.adopt(each, catalogue, source, scope)
        found = library.read(
            catalogue, whole, scope, catalogue.facts().settings.updated(flags or {})
        )
        for problem in found.collection.problems:
            warnings.warn(problem, stacklevel=1)
        if not found.in_scope:
            raise InputError(f"{source} holds no images.")
        yield found
        catalogue.back_up()


def _inherit(
    catalogue: Catalogue,
    source: Path | str,
    flags: dict[str, Any],
    others: list[finding.Known],
    markers: list[exports.Marker],
    scope: str,
) -> None:
    """Takes in, all or none, what is new in the catalogues inside it and in earlier releases' DIRs.

    A new catalogue also starts from that of the library which it is a copy of.
    """
    facts, parts = catalogue.facts(), inheritance.inside(source, others)
    parts = {mark: x for mark, x in parts.items() if mark not in facts.imports}
    folders = {x.digest: x for x in (migration.Folder(m.path) for m in markers if m.is_earlier)}
    folders = {digest: x for digest, x in folders.items() if digest not in facts.imports}
    if facts.is_started and not (parts or folders):
        return
    earlier = [x.settings() for x in folders.values()]
    earlier += [x.facts.settings for x, prefix in parts.values() if not prefix]
    images, _ = scan.scan(catalogue, source, [*earlier, facts.settings][0].updated(flags).layout)
    histories = [(x.history(), prefix) for x, prefix in parts.values()]
    if facts.is_folder and not facts.is_started:
        histories += [(x, "") for x in inheritance.of_original(Path(source), images, others)]
    root = sources.root_of(source)
    histories += [(x.history(root, scope, images), scope) for x in folders.values()]
    with catalogue.transaction():
        for history, prefix in histories:
            inheritance.absorb(catalogue, history, prefix)
        if not (facts.is_started or histories) and isinstance(source, Path):
            backbone = os.environ.get("TAGJAX_BACKBONE") or "siglip2_base"
            catalogue.note(settings=Settings(first_backbone=backbone))
        # With a DIR's key, the page finds what its browser could not send.
        keys = [x.key for x in folders.values() if not facts.is_started]
        catalogue.note(
            is_started=True, imports=(*facts.imports, *parts, *folders), key=[*keys, facts.key][0]
        )
    for folder in folders.values():
        warnings.warn(f"Imported {folder.path} into the catalogue.", stacklevel=1)
