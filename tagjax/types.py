"""The values that pass between the packages, and the checks on what callers give.

Shapes use m for a collection's images, q for query images, n for tags and d for features.
"""

import dataclasses
import functools
import io
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, BinaryIO, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from tagjax.errors import InputError, check_choice

# [images, tags]: float32 ones, with sorted indices and no stored zero.
Tags: TypeAlias = sparse.csr_array
Blocks = dict[str, np.ndarray]  # Named float32 feature blocks, each [images, dim].
TagsLike: TypeAlias = np.ndarray | sparse.sparray | sparse.spmatrix
FeaturesLike = np.ndarray | Mapping[str, np.ndarray] | None
# A structured array [images] of these fields. NaT, NaN or "" is a missing value.
Context: TypeAlias = np.ndarray
ContextLike = np.ndarray | Mapping[str, Any] | None
_TEXT_FIELDS = "folder", "camera", "lens", "color", "shape", "tone"
_NUMBER_FIELDS = "latitude", "longitude", "exposure", "focal_length", "iso", "flash"
_CONTEXT = np.dtype(
    [("time", "datetime64[s]")]
    + [(name, float) for name in _NUMBER_FIELDS]
    + [(name, object) for name in _TEXT_FIELDS]
)


@dataclasses.dataclass(frozen=True, eq=False)
class Collection:
    """Images and their tags, as `tagjax.read` returns them.

    The attributes below, `context`, `open` and `len` are public. The rest, and the constructor,
    are internal.

    Attributes:
        images: The m images' names: their paths relative to the folder or the table.
        tags: scipy CSR [m, n], with a one where an image has a tag.
        vocabulary: The n tags' names.
        test: A mask [m] of the test images of a benchmark or a table's split; otherwise None.
        validation: The same for validation images, if the split has any.
        absent: scipy CSR [m, n] of the pairs that a table says do not fit, or None if it has none.
    """

    images: tuple[str, ...]
    tags: Tags
    vocabulary: tuple[str, ...]
    # An image's name -> its file's bytes.
    load: Callable[[str], bytes]
    test: np.ndarray | None = None
    # Downloads the images, for a benchmark whose tags come apart from them.
    fetch: Callable[[], object] = lambda: None
    benchmark: str | None = None  # Its name among Guillaumin's descriptor files.
    # A backbone's name -> features that come with the images.
    bundled_features: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    # A sentence for each file or block of metadata that was skipped or salvaged in reading.
    problems: tuple[str, ...] = ()
    # Some images' names -> their context.
    read_context: Callable[[Sequence[str]], Context] = lambda names: no_context(len(names))
    validation: np.ndarray | None = None
    absent: Tags | None = None
    # For a table, what it says when it is read again, to be written back.
    contents: Callable[[], Any] | None = None

    @functools.cached_property
    def context(self) -> Context:
        """What the files say beside their tags, as a structured array [m], for `tagjax.fit`.

        Its fields are time (on the place's own clock), latitude, longitude, exposure (seconds),
        focal_length (mm, the 35 mm equivalent where the file gives it), iso, flash (1 if it fired,
        else 0), folder, camera and lens, and three facts of the pixels: color, shape and tone. Any
        may be missing. The first use decodes every image.
        """
        return self.read_context(self.images)

    def open(self, image: str) -> BinaryIO:
        """The file of one of `images`, such as for `PIL.Image.open`."""
        self.fetch()
        return io.BytesIO(self.load(image))

    def __len__(self) -> int:
        return len(self.images)

    def __repr__(self) -> str:
        return f"Collection({len(self)} images, {len(self.vocabulary)} tags)"

    def _repr_html_(self) -> str:
        from tagjax.reports import notebook

        return notebook.of_collection(self)


class Features(np.ndarray):
    """An array from `embed`. It and its slices know their backbone; arithmetic on it does not."""

    backbone: str | None = None
    collection: Collection | None = None  # Whose images its rows are. A slice has none.

    def __array_finalize__(self, source: Any) -> None:
        self.backbone = getattr(source, "backbone", None)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array


def from_backbone(features: Any, backbone: str | None, collection: Collection | None = None) -> Any:
    """A view of an array, or of a mapping of arrays, that knows its `backbone`."""
    if isinstance(features, Mapping):
        return {name: from_backbone(block, backbone) for name, block in features.items()}
    marked = features.view(Features)
    marked.backbone, marked.collection = backbone, collection
    return marked


def backbone_of(features: Any) -> str | None:
    """The backbone that `from_backbone` gave the features, if any. Those of blocks are joined."""
    blocks = features.values() if isinstance(features, Mapping) else [features]
    names = {block.backbone if isinstance(block, Features) else None for block in blocks}
    return None if None in names or not names else "+".join(sorted(map(str, names)))


def collection_of(features: Any) -> Collection | None:
    """The collection that `embed` computed all these features of, if that is known."""
    return features.collection if isinstance(features, Features) else None


class _Lists(NamedTuple):
    tags: list[np.ndarray]
    scores: list[np.ndarray]


class Suggestions(_Lists):
    """New tags for q images, as `tagjax.complete` and `tagjax.predict` return them.

    Attributes:
        tags: For each image, an array of indices into the vocabulary, best first.
        scores: For each image, an array of those tags' scores. Higher is likelier.
    """

    vocabulary: Sequence[str] = ()
    rows: np.ndarray | None = None  # The images' places among those fitted or given, [q].
    collection: Collection | None = None  # What those are, if that is known.

    def matrix(self, tags: int | None = None) -> sparse.csr_array:
        """The scores as a sparse matrix [q, n], with an entry for each suggestion.

        `tags` is n, for suggestions that no model made.
        """
        sizes, columns, scores = flatten(self)
        width = max(tags or len(self.vocabulary), columns.max(initial=-1) + 1)
        rows = np.repeat(np.arange(len(sizes)), sizes)
        return sparse.csr_array((scores, (rows, columns)), shape=(len(sizes), width))

    def frame(self) -> Any:
        """A pandas frame of `image`, `tag` and `confidence`, with a row for each suggestion.

        An image is given by its name if the model or the features came from a collection, and
        otherwise by its row. The confidence of a model that is not calibrated is only a score.
        """
        import pandas

        sizes, tags, scores = flatten(self)
        images = np.repeat(np.arange(len(sizes)) if self.rows is None else self.rows, sizes)
        if self.collection is not None:
            images = np.array(self.collection.images, object)[images]
        tags = np.array(self.vocabulary, object)[tags] if self.vocabulary else tags
        return pandas.DataFrame({"image": images, "tag": tags, "confidence": scores})

    def about(
        self, vocabulary: Sequence[str], collection: Collection | None, rows: np.ndarray | None
    ) -> "Suggestions":
        """Notes what the suggestions are for, and returns them."""
        self.vocabulary, self.collection, self.rows = vocabulary, collection, rows
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"collection": None}  # It has functions.

    def _repr_html_(self) -> str:
        from tagjax.reports import notebook

        return notebook.of_suggestions(self)


def join(parts: Iterable[Suggestions]) -> Suggestions:
    """Concatenates the suggestions for several batches of images."""
    whole = Suggestions([], [])
    for part in parts:
        whole.tags.extend(part.tags)
        whole.scores.extend(part.scores)
    return whole


def flatten(suggestions: Suggestions) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each image's number of tags [q], and all the tags and all the scores concatenated."""
    sizes = np.array([len(tags) for tags in suggestions.tags], np.int64)
    tags = np.concatenate([np.zeros(0, np.int64), *suggestions.tags])
    return (
        sizes,
        tags,
        np.concatenate([np.zeros(0, np.float32), *suggestions.scores], dtype=np.float32),
    )


def unflatten(sizes: np.ndarray, tags: np.ndarray, scores: np.ndarray) -> Suggestions:
    """The inverse of `flatten`."""
    return Suggestions(*(np.split(values, np.cumsum(sizes))[:-1] for values in (tags, scores)))


def counts(tags: Tags) -> np.ndarray:
    """The number of tags on each image, [m]."""
    return np.diff(tags.indptr)


def names(collection: Collection) -> list[tuple[str, ...]]:
    """The names of each image's tags."""
    tags = [collection.vocabulary[tag] for tag in collection.tags.indices.tolist()]
    return [tuple(tags[a:b]) for a, b in itertools.pairwise(collection.tags.indptr.tolist())]


def frequencies(tags: Tags) -> np.ndarray:
    """The number of images with each tag, [n]."""
    return np.bincount(tags.indices, minlength=tags.shape[1])


def take(features: Blocks, rows: Any) -> Blocks:
    """The given rows (indices, a mask or a slice) of every feature block."""
    return {name: block[rows] for name, block in features.items()}


def subset(collection: Collection, rows: slice | np.ndarray) -> Collection:
    """The collection of some of the images, with the same vocabulary and no standard split."""
    images = tuple(collection.images[row] for row in np.arange(len(collection))[rows])
    bundled = {name: features[rows] for name, features in collection.bundled_features.items()}
    return dataclasses.replace(
        collection,
        images=images,
        tags=collection.tags[rows],
        absent=None if collection.absent is None else collection.absent[rows],
        test=None,
        validation=None,
        bundled_features=bundled,
    )


def no_tags(images: int, vocabulary: int) -> Tags:
    """An empty tag matrix, [images, vocabulary]."""
    return sparse.csr_array((images, vocabulary), dtype=np.float32)


def tags_from_pairs(rows: Any, columns: Any, shape: tuple[int, int]) -> Tags:
    """Tags with a one at each (row, column), however often the pair is listed."""
    pairs = np.asarray(rows, np.int32), np.asarray(columns, np.int32)
    tags = sparse.csr_array((np.ones(len(pairs[0]), np.float32), pairs), shape=shape)
    tags.data[:] = 1
    return tags


def as_tags(value: Any, name: str = "tags") -> Tags:
    """A checked copy of a dense or sparse 0/1 matrix."""
    if not sparse.issparse(value):
        value = _as_numbers(value, name)
    if value.ndim != 2:
        raise InputError(f"{name} must be a matrix [images, tags], but has shape {value.shape}.")
    tags = sparse.csr_array(value, dtype=np.float32, copy=True)
    tags.sum_duplicates()
    tags.eliminate_zeros()
    if len(wrong := np.flatnonzero(tags.data != 1)):
        row = np.searchsorted(tags.indptr, wrong[0], side="right") - 1
        raise InputError(
            f"{name} must hold only 0 and 1, but has {tags.data[wrong[0]]} "
            f"in row {row}, column {tags.indices[wrong[0]]}."
        )
    return tags


def for_learning(collection: Collection) -> tuple[Tags, Tags | None]:
    """Its tags and its absent tags, with none on the images of a test split."""
    kept = np.ones((len(collection), 1)) if collection.test is None else ~collection.test[:, None]
    absent = None if collection.absent is None else as_tags(collection.absent.multiply(kept))
    return as_tags(collection.tags.multiply(kept)), absent


def as_matrix(value: Any, name: str) -> np.ndarray:
    """A checked float32 matrix, which may share memory with `value`."""
    matrix = _as_numbers(value.toarray() if sparse.issparse(value) else value, name)
    if matrix.ndim != 2:
        raise InputError(f"{name} must be a matrix [images, dim], but has shape {matrix.shape}.")
    if len(bad := np.flatnonzero(~np.isfinite(matrix).all(axis=1))):
        raise InputError(
            f"{name} must be finite, but NaN or infinity is in {len(bad)} of its rows, "
            f"first in row {bad[0]}."
        )
    return matrix


def as_blocks(features: FeaturesLike) -> Blocks:
    """Checked feature blocks, sorted by name. A plain array is the one block "features"."""
    if features is None:
        return {}
    if not isinstance(features, Mapping):
        return {"features": as_matrix(features, "features")}
    if not all(isinstance(name, str) for name in features):
        raise InputError(f"Feature blocks must be named by strings, not {list(features)}.")
    return {name: as_matrix(features[name], f"features[{name!r}]") for name in sorted(features)}


def on_globe(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    """Positions [m] in degrees as points [m, 3] in kilometres. A missing one is all NaN."""
    north, east = np.radians(latitude), np.radians(longitude)
    axes = np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north) + 0 * east
    return 6371.0 * np.stack(axes, axis=1)


def no_context(images: int) -> Context:
    """A context [images] in which every value is missing."""
    missing = ("NaT", *[np.nan] * len(_NUMBER_FIELDS), *[""] * len(_TEXT_FIELDS))
    return np.array([missing], _CONTEXT).repeat(images)


def as_context(value: Any, images: int) -> Context | None:
    """A checked copy of a context, or of a mapping of some of its fields. None stays None."""
    if value is None:
        return None
    names = value.dtype.names if isinstance(value, np.ndarray) else None
    if not (names or hasattr(value, "keys")):
        raise InputError("context must be a Collection's context, or a mapping of its fields.")
    context = no_context(images)
    for name in names or value.keys():
        check_choice("context field", name, _CONTEXT.names or ())
        try:
            column = np.array(value[name], _CONTEXT[name], ndmin=1)
        except (TypeError, ValueError) as error:
            raise InputError(f"The context's {name} cannot be read: {error}") from error
        check_same("images", **{f"the context's {name}": len(column), "the rest": images})
        if column.dtype == object:  # A table has None or NaN where a value is missing.
            column = np.array(["" if x is None or x != x else str(x) for x in column], object)
        context[name] = column
    return context


def check_same(what: str, **sizes: int) -> None:
    """Refuses arrays that disagree on the number of `what`."""
    if len(set(sizes.values())) > 1:
        listing = ", ".join(f"{name} has {size}" for name, size in sizes.items())
        raise InputError(f"Shapes do not match in the number of {what}: {listing}.")


def _as_numbers(value: Any, name: str) -> np.ndarray:
    try:
        with np.errstate(over="ignore"):
            return np.asarray(value, np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from error
