"""A library's model: fitting it, keeping it between commands, and teaching it the answers."""

import contextlib
import dataclasses
import uuid
import warnings
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import filelock
import msgspec
import numpy as np
from scipy import sparse
from tqdm import tqdm

from tagjax import types
from tagjax.api import answers, fitting, storage
from tagjax.api.model import Model
from tagjax.errors import InputError
from tagjax.io import collect, files, vocabularies
from tagjax.io.storage import cache_limit
from tagjax.library import cache
from tagjax.library.catalogue import migration
from tagjax.library.catalogue.library import Library
from tagjax.library.catalogue.records import METHOD, STARTER, Settings
from tagjax.library.learning import copies, features
from tagjax.library.learning.features import Embedded
from tagjax.library.learning.supervision import Supervision
from tagjax.reports.wording import counted

MIN_TAGGED = 50  # With fewer tagged images, the commands warn.
# A kept model serves until this share of its tagged images have changed, or of all its images.
_RETAGGED, _NEW = 0.01, 0.05
Taught = Mapping[int, Mapping[int, bool]]  # For each column, whether it fits each row.


class Fitted(NamedTuple):
    """A model of a library's m images, before any answer."""

    model: Model  # Its columns are those of the supervision.
    name: str  # Another for each fit.
    ids: list[int]  # Of the images that it was fitted on. Its later rows are new ones, untagged.
    rows: np.ndarray  # Each image's row in it, [m].
    groups: np.ndarray  # `Embedded.groups`.

    def teach(self, model: Model, taught: Taught) -> Model:
        """`model`, which was made from this one, updated with some answers."""
        cells = [(row, tag, fits) for tag, rows in taught.items() for row, fits in rows.items()]
        if not cells:
            return model
        images, tags, fits = np.array(cells, int).T
        return answers.update(model, self.rows[images], tags, fits.astype(bool))

    def confidences(self, model: Model, tag: int, known: Supervision, column: int) -> np.ndarray:
        """Each image's confidence [m] in `model`'s `tag`, which is the `column` of `known`."""
        said = dict.fromkeys(known.in_files[column].tolist(), True) | known.taught(column)
        return copies.share(self.groups, answers.tag_confidences(model, tag)[self.rows], said)

    def taught(self, known: Supervision) -> Model:
        """The model with all the answers."""
        return self.teach(self.model, {tag: known.taught(tag) for tag in sorted(known.answers)})


class _Record(msgspec.Struct):
    """fitted.json, beside a kept model: what it was fitted on."""

    name: str
    recipe: str
    images: dict[int, tuple[int, int]]  # An id -> checksums of its inputs and its tags, by row.


def check(settings: Settings) -> None:
    """Refuses, before any slow step, an unknown method, or new tags that it cannot score."""
    flag = "--new_tags" if settings.new_tags else "--vocabulary=starter"
    is_needed = settings.new_tags or settings.vocabulary == STARTER
    if not features.uses_words(settings.method, settings) and is_needed:
        raise InputError(
            f"{flag} needs --backbone=siglip_base or siglip2_base, and the method {METHOD}."
        )
    if path := settings.vocabulary_file:
        vocabularies.read(path)


def fit(embedded: Embedded, known: Supervision) -> Fitted:
    """`tagjax.fit`, on the tags that a person gave."""
    settings, method = embedded.settings, embedded.settings.method or METHOD
    words = features.words(known.vocabulary, method, settings)
    title = f"Learning from {counted(count_tagged(known), 'tagged image')}..."
    with tqdm(desc=title, bar_format="{desc}", leave=False, disable=None):  # On a terminal only.
        model = fitting.fit(
            method,
            types.from_backbone(embedded.features, settings.network),
            known.given,
            known.vocabulary,
            words=words,
            absent=known.absent,
            context=embedded.context,
            calibrate=True,
            propensity=settings.propensity,
        )
    rows = np.arange(len(known.rows))
    return Fitted(model, uuid.uuid4().hex, list(known.rows), rows, embedded.groups)


def kept(library: Library, embedded: Embedded, known: Supervision) -> Fitted:
    """The model that the cache has, if the library has changed little since, or else a new one."""
    settings, folder = embedded.settings, cache.model_folder(library.catalogue.facts().key)
    absent = [(embedded.images[x].id, y) for x, y in zip(*known.absent.nonzero(), strict=True)]
    flags = settings.method or METHOD, settings.network, settings.weights, settings.propensity
    recipe = ascii((cache.code_digest(), flags, [*map(collect.tag_key, known.vocabulary)], absent))
    by_image = np.split(known.given.indices.astype("<i8") + 1, known.given.indptr[1:-1])
    tags = (zlib.crc32(columns.tobytes()) for columns in by_image)  # 0 if it has none.
    now = dict(zip(known.rows, zip(embedded.checksums(), tags, strict=True), strict=True))
    path = folder / "fitted.json"
    with filelock.FileLock(f"{folder}.lock"):  # Another command may be fitting the same.
        with contextlib.suppress(OSError, InputError, msgspec.MsgspecError):  # It is only a cache.
            record = msgspec.json.decode(path.read_bytes(), type=_Record)
            if record.recipe == recipe and _has_changed_little(record.images, now):
                folder.touch()
                return _extended(storage.load(folder), record, now, embedded)
        fitted = fit(embedded, known)
        files.remove(path)
        for stale in folder.glob("*"):
            files.remove(stale)
        storage.save(fitted.model, folder, context=True)
        with files.writing(path) as file:
            file.write(msgspec.json.encode(_Record(fitted.name, recipe, now)))
    cache_limit.trim_models(folder)
    return fitted


def load(settings: Settings) -> tuple[Model, Settings]:
    """The model of --model, and `settings` with its backbone. Flags must not contradict it."""
    folder = Path(settings.model)
    if settings.new_tags or settings.vocabulary not in ("", "none"):
        flag = "--new_tags" if settings.new_tags else "--vocabulary"
        raise InputError(f"A saved model's tags are fixed, so give {flag} to `tagjax fit`.")
    model, (backbone, weights) = storage.load(folder), migration.model_origin(folder)
    backbone = model.backbone or backbone
    for flag, its in (("method", model.method), ("backbone", backbone)):
        if its and getattr(settings, flag) not in ("", its):
            raise InputError(
                f"The model in {folder} was fitted with {its}, not {getattr(settings, flag)}; "
                f"drop --{flag}, or stop using the model with --model=."
            )
    if model.features and not (backbone or settings.features or settings.backbone):
        raise InputError(
            f"The model in {folder} does not name its backbone, so give --features or --backbone "
            "to match what it was fitted on."
        )
    own = {"backbone": backbone or settings.backbone, "weights": settings.weights or weights}
    return model, msgspec.structs.replace(settings, **own)


def count_tagged(known: Supervision) -> int:
    """The number of images that a person has tagged. It warns if they are few."""
    tagged = int(np.count_nonzero(types.counts(known.given)))
    if 0 < tagged < MIN_TAGGED:
        warnings.warn(
            f"With {counted(tagged, 'tagged image')} there is little to learn from, so expect "
            f"weak suggestions; tag {MIN_TAGGED} or more.",
            stacklevel=1,
        )
    return tagged


def _has_changed_little(then: dict[int, tuple[int, int]], now: dict[int, tuple[int, int]]) -> bool:
    changed = then.items() ^ now.items()
    retagged = {image for image, (_, tags) in changed if tags}
    few_tagged = _RETAGGED * sum(bool(tags) for _, tags in then.values())
    return len(retagged) <= few_tagged and len(dict(changed)) <= _NEW * len(then)


def _extended(
    model: Model, record: _Record, now: dict[int, tuple[int, int]], embedded: Embedded
) -> Fitted:
    """A kept model, with a new row for each image that it has not seen as it is now."""
    fitted = {(image, x[0]): row for row, (image, x) in enumerate(record.images.items())}
    rows = np.array([fitted.get((image, x[0]), -1) for image, x in now.items()])
    if len(new := np.flatnonzero(rows < 0)):
        rows[new], more = len(fitted) + np.arange(len(new)), embedded.take(new)
        tags = sparse.vstack([model.tags, types.no_tags(len(new), model.tags.shape[1])], "csr")
        blocks = {name: np.vstack([x, more.features[name]]) for name, x in model.features.items()}
        context = model.context
        if context is not None and more.context is not None:
            context = np.hstack([context, more.context])
        model = dataclasses.replace(model, features=blocks, tags=tags, context=context, cache={})
    return Fitted(model, record.name, list(record.images), rows, embedded.groups)
