"""The interface of every method: its inputs, its options and its functions.

Throughout `methods`, m is the number of training images, q of query images and n of tags.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tagjax import types
from tagjax.errors import InputError, check_choice, check_count, check_number
from tagjax.numerics import batching, sharding
from tagjax.types import Blocks, Context, Suggestions, Tags


class Meaning(NamedTuple):
    """What a tag's name says, apart from its uses."""

    is_everyday: bool = False  # It is a common word, such as `dog` or `reading`.
    places: Sequence[np.ndarray] = ()  # The towns [t, 3] of each place of that name.
    is_place: bool = False  # It surely means one of those.


class Training(NamedTuple):
    """The m images to fit on. Each has at least one tag."""

    features: Blocks  # Each [m, dim].
    tags: Tags  # [m, n]
    vocabulary: tuple[str, ...]  # [n]
    seed: int
    words: np.ndarray | None = None  # [n, dim]; the tag names' text embeddings.
    context: Context | None = None  # [m]
    all_context: Context | None = None  # Of every image given to `fit`, tagged or not.
    absent: Tags | None = None  # [m, n]; for a researcher's own pair.
    meanings: Sequence[Meaning] = ()  # [n], if there are words or a context.

    def take(self, rows: np.ndarray) -> "Training":
        """The training images `rows` alone."""
        context, absent = (None if x is None else x[rows] for x in (self.context, self.absent))
        features, tags = types.take(self.features, rows), self.tags[rows]
        return self._replace(features=features, tags=tags, context=context, absent=absent)

    def left_out(self, rows: np.ndarray) -> "Query":
        """The training images `rows` [q] as leave-one-out queries."""
        return Query(types.take(self.features, rows), self.tags[rows], rows)


class Query(NamedTuple):
    """The q images to score.

    Attributes:
        features: Feature blocks, each [q, dim].
        known: Their known tags, [q, n].
        self_index: Each image's row in `Training`, or -1 for a new image, [q]. A method leaves
            that row out when it scores the image.
        model_rows: Each image's row among all that `fit` was given, [q], or None for new images.
        context: Their context, [q], if it is known.
    """

    features: Blocks
    known: Tags
    self_index: np.ndarray
    model_rows: np.ndarray | None = None
    context: Context | None = None

    def take(self, rows: slice | np.ndarray) -> "Query":
        """The query of the images `rows`."""
        model_rows = None if self.model_rows is None else self.model_rows[rows]
        context = None if self.context is None else self.context[rows]
        features = types.take(self.features, rows)
        return Query(features, self.known[rows], self.self_index[rows], model_rows, context)

    def join(self, size: int) -> tuple["Query", "Query"]:
        """Appends the new tagged images to `size` training images, for a transductive method.

        Returns those images, and this query with `self_index` pointing at their new rows.
        """
        joining = np.flatnonzero((self.self_index < 0) & (types.counts(self.known) > 0))
        self_index = self.self_index.copy()
        self_index[joining] = size + np.arange(len(joining))
        return self.take(joining), self._replace(self_index=self_index)


class Evidence(NamedTuple):
    """A method's scores, as a calibration takes them. Each is [q, n]."""

    logits: np.ndarray  # That each tag is given, if the method is `calibrated`; or else any score.
    added: np.ndarray | None = None  # More logits, which must not count in estimating a propensity.
    from_tags: np.ndarray | None = None  # The part of `logits` that is from the known tags.


def batches(known: Tags, min_batches: int = 1) -> list[slice]:
    """Slices of the images of `known` [q, n], each small enough for its dense scores."""
    count, n = known.shape
    size = min(
        sharding.batch(1024, 8192),
        sharding.batch(1 << 22, 1 << 25) >> n.bit_length(),  # A power of two divides evenly.
        -(-count // min_batches),
    )
    return batching.slices(count, max(size, 1))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """The base class of a method's options, which checks each field by its type.

    By default an int is at least 1, and a float at least 0. See `between`, `one_of` and `function`.
    """

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if "function" in field.metadata:
                if not (value is None or callable(value)):
                    raise InputError(f"{field.name} must be a function or None, not {value!r}.")
            elif field.type is int:
                check_count(field.name, value, field.metadata.get("low", 1))
            elif field.type is float:
                check_number(field.name, value, **field.metadata)
            elif field.type is str:
                check_choice(field.name, value, field.metadata["choices"])
            elif not isinstance(value, bool):
                raise InputError(f"{field.name} must be True or False, not {value!r}.")


def between(default: float, low: float = 0, high: float = math.inf) -> Any:
    """A numeric field of `Options` with inclusive bounds."""
    return dataclasses.field(default=default, metadata={"low": low, "high": high})


def one_of(default: str, *others: str) -> Any:
    """A string field of `Options` that takes `default` or one of `others`."""
    return dataclasses.field(default=default, metadata={"choices": (default, *others)})


def function() -> Any:
    """A field of `Options` that holds a function, or by default None."""
    return dataclasses.field(default=None, metadata={"function": True})


class Method(NamedTuple):
    """A method's types and functions.

    Attributes:
        options: A frozen dataclass of the options, with their defaults, that checks their values.
        state: A NamedTuple of arrays, CSR matrices, numbers, dicts of arrays, None and other such
            NamedTuples. Its field names are the saved format, so a renamed one needs a migration.
        fit: (training, options) -> state.
        score: (state, options, query) -> finite scores [q, n]. It gets a batch of images at a time.
        needs_features: False if it can work from tags alone.
        takes_features: False if it uses nothing else.
        takes_words: True if it uses `Training.words`.
        takes_context: True if it uses `Training.context`.
        calibrated: True if it is always calibrated. Its `score` returns `Evidence`, in which no
            pair depends on whether the image has that tag.
        adapt: For a transductive method, (state, options, query) -> (state, query). It gets all
            the images of a call, before `score` does.
        choose: (state, options, query, top, max_tags) -> Suggestions, for a method that does not
            simply take its highest scores.
        migrate: (arrays, options) -> arrays. It converts the named arrays of a released model's
            state to today's, and leaves today's as they are.
    """

    options: type
    state: type
    fit: Callable[[Training, Any], Any]
    score: Callable[[Any, Any, Query], Any]
    needs_features: bool = True
    takes_features: bool = True
    takes_words: bool = False
    calibrated: bool = False
    adapt: Callable[[Any, Any, Query], tuple[Any, Query]] | None = None
    choose: Callable[[Any, Any, Query, int | None, int], Suggestions] | None = None
    takes_context: bool = False
    migrate: Callable[[dict[str, np.ndarray], Any], dict[str, np.ndarray]] | None = None
