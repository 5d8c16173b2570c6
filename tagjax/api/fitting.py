"""`fit`, with the checks that all methods share."""

import collections
import dataclasses
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tagjax import methods, types
from tagjax.api import answers, meanings, prediction
from tagjax.api.model import Model, check_rows
from tagjax.errors import InputError, check_choice, check_count, check_number
from tagjax.methods import own
from tagjax.methods.calibration import left_out, owner
from tagjax.methods.calibration import names as by_name
from tagjax.methods.contract import Training
from tagjax.types import ContextLike, FeaturesLike, TagsLike


def fit(
    method: str | own.Pair,
    features: FeaturesLike,
    tags: TagsLike | types.Collection,
    vocabulary: Sequence[str] | None = None,
    seed: int = 0,
    *,
    words: np.ndarray | None = None,
    absent: TagsLike | None = None,
    context: ContextLike = None,
    calibrate: bool = False,
    propensity: float | None = None,
    **options: Any,
) -> Model:
    """Learns from tagged images. A row with no tags is unlabelled, and no method is trained on it.

    Args:
        method: The method's name, or your own pair of functions. `fit(features, tags, **options)`
            gets the tagged rows, and `seed`, `vocabulary`, `absent`, `words` and `context` if it
            names them. `score(fitted, features, known)` gets what it returned and a batch of
            images, and `self_index` and `context` if it names them. It returns scores [q, n].
        features: Raw features [m, d], a mapping of named blocks of them, or None for a method that
            uses tags alone. Scaling and PCA are learnt here.
        tags: Zeros and ones [m, n], NumPy or scipy.sparse, or a frame of them, whose columns are
            the vocabulary. Or a collection, for its tags, vocabulary and absent tags, without
            those of its test split.
        vocabulary: The n tags' names. Without it, a tag's name is its index.
        seed: The same seed, device and version give the same model.
        words: For blend, `embed_words(vocabulary)`, from the backbone that gave the features.
        absent: Zeros and ones [m, n], with a one where a tag is known not to fit. Such a pair is
            never suggested, and a calibrated model takes it as a no given to `update`.
        context: A collection's `context` [m], or a mapping of some of its fields. A calibrated
            model learns which tags belong to a place, an event or a camera.
        calibrate: Turn the method's scores into confidences, as blend's always are. The method is
            then fitted five times more, by folds.
        propensity: For a calibrated model, the share of the tags that fit which are given, as in
            0.9 for "about a tenth is missing". Without it, each tag's is estimated. A method with
            an option of this name takes it as that.
        **options: The method's options, which are listed below.
    """
    collection = tags if isinstance(tags, types.Collection) else types.collection_of(features)
    if isinstance(tags, types.Collection):
        vocabulary = tags.vocabulary if vocabulary is None else vocabulary
        tags, denied = types.for_learning(tags)
        absent = denied if absent is None else absent
    elif vocabulary is None:
        vocabulary = getattr(tags, "column_names", getattr(tags, "columns", None))
    if propensity is not None and has_option(method, "propensity"):
        options["propensity"], propensity = propensity, propensity if calibrate else None
    model, training = prepare(
        method, features, tags, vocabulary, seed, options, words, context, calibrate, propensity
    )
    return dataclasses.replace(finish(model, training, absent), collection=collection)


def finish(model: Model, training: Training, absent: TagsLike | None, state: Any = None) -> Model:
    """Fits what `prepare` returned, unless its `state` is at hand, and records `absent`."""
    no = types.no_tags(*model.tags.shape) if absent is None else _as_absent(absent, model)
    if model.own:
        training = training._replace(absent=no[types.counts(model.tags) > 0])
    if training.tags.nnz:
        state = model.implementation.fit(training, model.options) if state is None else state
        model = dataclasses.replace(model, state=state)
        if model.calibrated:
            images = prediction.fitted_query(model, None)
            calibration = left_out.calibrate(model.scorer, training, images, model.propensity)
            model = dataclasses.replace(model, calibration=calibration)
        if model.calibrated and training.words is not None:
            model = dataclasses.replace(
                model, names=_weighed_names(model, training, training.words)
            )
    else:  # Every tag is new, and is learnt from its name and from answers alone.
        empty = dataclasses.replace(model, vocabulary=(), tags=model.tags[:, :0])
        model = answers.add_tags(empty, model.vocabulary, training.words)
    rows, columns = no.nonzero()
    return answers.record(model, rows, columns, np.zeros(no.nnz, bool))


def _weighed_names(model: Model, training: Training, words: np.ndarray) -> by_name.Names:
    alone = by_name.fit(words, meanings.everyday_words(words), *model.features.values())
    is_everyday = np.array([meaning.is_everyday for meaning in training.meanings])
    (tagged,), habit = training.features.values(), owner.fit(training.tags).habit
    return by_name.weigh(alone, tagged, training.tags, is_everyday, habit)


def _as_absent(absent: TagsLike, model: Model) -> types.Tags:
    no = types.as_tags(absent, "absent")
    if no.shape != model.tags.shape:
        raise InputError(f"absent has shape {no.shape}, but tags has shape {model.tags.shape}.")
    for row, column in zip(*no.multiply(model.tags).nonzero(), strict=True):
        raise InputError(f"Row {row} has {model.vocabulary[column]!r} both in tags and in absent.")
    return no


def has_option(method: str | own.Pair, name: str) -> bool:
    """Whether the method has an option of that name."""
    if isinstance(method, str):
        return hasattr(make_options(method, {}), name)
    return bool(own.name_of(method)) and name in inspect.signature(method[0]).parameters


def make_options(method: str | own.Pair, options: Mapping[str, Any]) -> Any:
    """The method's options dataclass, checked, with `options` in place of the defaults."""
    if not isinstance(method, str):
        own.check_options(method, options)
        return dict(options)
    kind = methods.find(method).options
    for name in options:
        check_choice(f"{method} option", name, [field.name for field in dataclasses.fields(kind)])
    # NumPy's and JAX's scalars become Python's, which can be saved and do not widen float32.
    plain = {k: v.item() if getattr(v, "shape", None) == () else v for k, v in options.items()}
    return kind(**plain)


def prepare(
    method: str | own.Pair,
    features: FeaturesLike,
    tags: TagsLike,
    vocabulary: Sequence[str] | None,
    seed: int,
    options: Mapping[str, Any],
    words: np.ndarray | None = None,
    context: ContextLike = None,
    calibrate: bool = False,
    propensity: float | None = None,
) -> tuple[Model, Training]:
    """Checks `fit`'s arguments. Returns a model without its state, and its training data."""
    resolved = make_options(method, options)
    check_count("seed", seed, low=0)
    matrix, blocks = types.as_tags(tags), types.as_blocks(features)
    check_rows(blocks, tags=matrix.shape[0])
    pair = None if isinstance(method, str) else own.method(method)
    method = method if isinstance(method, str) else own.name_of(method)
    spec = pair or methods.find(method)
    if not isinstance(calibrate, bool):
        raise InputError(f"calibrate must be True or False, not {calibrate!r}.")
    calibrated = calibrate or spec.calibrated
    if propensity is not None:
        check_number("propensity", propensity, low=0.001, high=1)
        if not calibrated:
            raise InputError(f"{method} takes a propensity only with calibrate=True.")
    if not spec.takes_features or not (blocks or spec.needs_features):
        blocks = {}
    elif not blocks or not all(block.shape[1] for block in blocks.values()):
        raise InputError(f"{method} needs features; get them with tagjax.embed.")
    if not (matrix.nnz or (calibrated and blocks and matrix.shape[0])):
        raise InputError("No image has a tag, so there is nothing to learn from.")
    if blocks and matrix.shape[0] and not any(block.any() for block in blocks.values()):
        raise InputError("Every feature is zero, so no image can be told from another.")
    backbone = types.backbone_of(features) if blocks else None
    names = tuple(map(str, range(matrix.shape[1]) if vocabulary is None else vocabulary))
    types.check_same("tags", tags=matrix.shape[1], vocabulary=len(names))
    if repeated := [name for name, uses in collections.Counter(names).items() if uses > 1]:
        raise InputError(f"The vocabulary names {repeated[0]!r} more than once.")
    if words is not None:
        if not spec.takes_words:
            raise InputError(f"{method} does not use words; blend does.")
        if len(blocks) != 1:
            raise InputError("words need one array of features, from the same backbone.")
        # A quick backbone shares its text side with the full one.
        sides = {x.removesuffix("_quick") for x in (backbone, types.backbone_of(words)) if x}
        if len(sides) > 1:
            raise InputError(
                f"The features are {backbone}'s, but the words are {types.backbone_of(words)}'s; "
                f"call embed_words(vocabulary, {backbone!r})."
            )
        words, (block,) = types.as_matrix(words, "words"), blocks.values()
        types.check_same("tags", tags=matrix.shape[1], words=len(words))
        types.check_same("columns", features=block.shape[1], words=words.shape[1])

    blocks = {name: _snapshot(block) for name, block in blocks.items()}
    labelled = np.flatnonzero(types.counts(matrix))
    training = Training(blocks, matrix, names, int(seed), words)
    if len(labelled) < matrix.shape[0]:
        training = training._replace(features=types.take(blocks, labelled), tags=matrix[labelled])
    checked = types.as_context(context, matrix.shape[0])
    model = Model(method, names, resolved, blocks, matrix, own=pair, backbone=backbone)
    if checked is not None and (calibrated or spec.takes_context):
        training = training._replace(context=checked[labelled], all_context=checked)
        model = dataclasses.replace(model, context=checked)
    if words is not None or checked is not None:
        training = training._replace(meanings=meanings.of_tags(names, words, checked))
    stated = None if propensity is None else float(propensity)
    return dataclasses.replace(model, calibrated=calibrated, propensity=stated), training


def _snapshot(block: np.ndarray) -> np.ndarray:
    """A copy, as the caller's array may change, unless that is a file mapped for reading alone."""
    base: Any = block
    while isinstance(base, np.ndarray) and not isinstance(base, np.memmap):
        base = base.base
    return block if isinstance(base, np.memmap) and base.mode == "r" else block.copy()
