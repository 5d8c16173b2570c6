"""Taking in what other catalogues, or an earlier release's DIR, know of the same images."""

import collections
import itertools
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from tagjax.errors import InputError
from tagjax.io import collect
from tagjax.io.files import file_digest
from tagjax.library.catalogue import finding, identity
from tagjax.library.catalogue.finding import Known
from tagjax.library.catalogue.records import Change, History, Image, Memory, Settings, Step
from tagjax.library.catalogue.store import Catalogue


def inside(source: Path | str, others: Sequence[Known]) -> dict[str, tuple[Known, str]]:
    """The catalogues of parts of a source, with their names' prefixes, by a mark of their state."""
    found = ((x, finding.scope_of(x.source, source)) for x in others if x.facts.is_started)
    return {f"{x.facts.key} {finding.last_use(x.path)}": (x, y) for x, y in found if y is not None}


def of_original(folder: Path, images: Sequence[Image], others: Sequence[Known]) -> list[History]:
    """What the one other folder that shares most of these images, if any does, knows of them."""
    digests, shared = {image.digest for image in images} - {""}, collections.Counter[int]()
    for place, other in enumerate(others):
        if other.facts.is_folder and finding.scope_of(other.source, folder) is None:
            try:
                shared[place] = sum(image.digest in digests for image in other.images())
            except InputError as error:  # It may be this library's, from before a move.
                warnings.warn(str(error), stacklevel=1)
    return [_of_copy(others[x].history(), folder, images) for x, _ in (+shared).most_common(1)]


def absorb(catalogue: Catalogue, history: History, prefix: str = "") -> None:
    """Adds a history, whose names lack `prefix`. An image that is not here is kept as missing."""
    with catalogue.transaction():
        here = catalogue.images()
        theirs = [replace(image, name=prefix + image.name) for image in history.images]
        ids: dict[int, int] = {}
        for is_present in (True, False):
            ours = [image for image in here if image.is_present == is_present]
            matches = identity.match((x for x in theirs if x.id not in ids), ours)
            ids |= {image.id: ours[place].id for place, image in matches.items()}
        remembered = {ids[x.id]: x.memory for x in theirs if x.id in ids and x.memory.files}
        catalogue.put_images(
            replace(x, memory=remembered[x.id], files_stamp="") for x in here if x.id in remembered
        )
        missing = [image for image in theirs if image.id not in ids]
        fresh = itertools.count(max((image.id for image in here), default=0) + 1)
        ids |= {image.id: next(fresh) for image in missing}
        catalogue.put_images(replace(x, id=ids[x.id], is_present=False) for x in missing)

        steps = [replace(x, images=tuple(map(ids.__getitem__, x.images))) for x in history.steps]
        catalogue.add_steps(steps)
        for run in history.runs:
            catalogue.put_run(run)
        catalogue.add_changes([_moved(change, ids, prefix) for change in history.changes])
        catalogue.add_listed((name, ids[image], time) for name, image, time in history.listed)
        if not catalogue.seen():
            rows = [row._replace(image=ids[row.image]) for row in history.suggestions]
            catalogue.put_suggestions({row.image for row in rows}, rows)
        if catalogue.facts().settings == Settings():
            count, own = (sum(x.is_present for x in each) for each in (theirs, here))
            features = history.settings.features * (count == own)  # It has a row for each image.
            catalogue.note(settings=replace(history.settings, features=features))
        catalogue.next_edition()


def _of_copy(history: History, root: Path, images: Sequence[Image]) -> History:
    """The part of a history that holds for `images`, some of which are copies of its own.

    A change counts if its tags were copied too. One that was undone counts if its very file is
    here, since the other may have been the copy. A completed table stays the other's.
    """
    matches = identity.match(history.images, images)
    here = {old.id: images[place] for place, old in matches.items() if old.digest}
    is_most = 2 * len(here) > len(images)

    def is_copied(change: Change) -> bool:
        if change.image not in here:
            return False
        tags = [each.tag for each in change.added if each.origin != "removed"]
        if change.state == "undone" or not tags:
            return collect.is_file(path := root / change.name) and file_digest(path) == change.after
        return len(collect.lacking(here[change.image].tags, tags)) < len(tags)

    def cut(step: Step) -> Step:
        kept = [image in here for image in step.images]
        shared = (tuple(itertools.compress(x, kept)) for x in (step.images, step.tags))
        return replace(step, images=next(shared), tags=next(shared)) if kept else step

    def own(image: Image) -> Image:
        """Where the copy's files differ, that is no edit of the owner's."""
        keywords = ([x[:4] for x in y.memory.files.values()] for y in (image, here[image.id]))
        return image if next(keywords) == next(keywords) else replace(image, memory=Memory())

    steps = (cut(x) for x in history.steps if is_most or x.images or x.kind == "take_back")
    return History(
        [own(image) for image in history.images if image.id in here],
        [step for step in steps if step.images or step.tags or step.kind == "take_back"],
        history.runs,
        [replace(x, state="done") for x in history.changes if is_copied(x)],
        history.settings if is_most else Settings(),
        [row for row in history.listed if row[1] in here],
        [row for row in history.suggestions if row.image in here and is_most],
    )


def _moved(change: Change, ids: Mapping[int, int], prefix: str) -> Change:
    added = tuple(each._replace(image=ids[each.image]) for each in change.added)
    if change.image is None:
        return replace(change, added=added)
    names = {"name": prefix + change.name, "image_name": prefix + change.image_name}
    return replace(change, image=ids[change.image], added=added, **names)
