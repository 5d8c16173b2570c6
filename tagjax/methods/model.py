"""`fit` and what takes a model: the checks and the chunking that all methods share."""

import collections
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from tagjax import methods, types
from tagjax.errors import InputError, check_choice, check_count
from tagjax.methods import reasons
from tagjax.methods.contract import Query, Training
from tagjax.numerics import chunks, mesh
from tagjax.numerics.ranking import best_tags, usual_number
from tagjax.types import Blocks, FeaturesLike, Found, Tags, TagsLike

MAX_TAGS = 20
_Rows = Sequence[int] | np.ndarray | slice


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted method. Only `method` and `vocabulary` are for reading."""

    method: str
    vocabulary: tuple[str, ...]
    _options: Any
    _features: Blocks  # Of every image given to `fit`, tagged or not, for `complete`.
    _tags: Tags
    _state: Any = None

    def __repr__(self) -> str:
        return f"Model({self.method!r}, {self._tags.shape[0]} images, {len(self.vocabulary)} tags)"


def fit(
    method: str,
    features: FeaturesLike,
    tags: TagsLike,
    vocabulary: Sequence[str] | None = None,
    seed: int = 0,
    *,
    words: np.ndarray | None = None,
    **options: Any,
) -> Model:
    """Learns from tagged images. A row with no tags is unlabelled, and nothing is learnt from it.

    Args:
        method: The method's name.
        features: Raw features [m, d], a mapping of named blocks of them, or None for a method that
            uses tags alone. Scaling and PCA are learnt here.
        tags: Zeros and ones [m, n], NumPy or scipy.sparse.
        vocabulary: The n tags' names. Without it, a tag's name is its index.
        seed: The same seed, device and version give the same model.
        words: For blend, `embed_words(vocabulary)`, from the backbone that gave the features.
        **options: The method's own; see docs/.
    """
    model, training = prepare(method, features, tags, vocabulary, seed, options, words)
    return dataclasses.replace(model, _state=methods.find(method).fit(training, model._options))


def complete(
    model: Model,
    top: int | None = None,
    *,
    rows: _Rows | None = None,
    max_tags: int = MAX_TAGS,
) -> Found:
    """New tags for the images that the model was fitted on. None is its own neighbour.

    RIA cannot leave out an image that it was trained on, and warns of that.

    Args:
        model: What `fit` or `load` returned.
        top: Exactly this many tags an image, while so many are left. Without it, the method picks.
        rows: The images to complete, as indices, a mask or a slice; all by default.
        max_tags: The most that the method may pick.
    """
    return _choose(model, fitted_images(model, rows), top, max_tags)


def predict(
    model: Model,
    features: FeaturesLike,
    known: TagsLike | None = None,
    top: int | None = None,
    *,
    max_tags: int = MAX_TAGS,
) -> Found:
    """New tags for other images, with raw `features` [q, d] and any `known` tags [q, n].

    `top` and `max_tags` are as in `complete`.
    """
    return _choose(model, other_images(model, features, known), top, max_tags)


def score(model: Model, features: FeaturesLike, known: TagsLike | None = None) -> np.ndarray:
    """Finite scores [q, n] for other images. Higher is likelier; ignore those of known tags."""
    query = other_images(model, features, known)
    state, query = _adapt(model, query)
    scores = np.zeros(query.known.shape, np.float32)
    for part in _progress(model, query):
        scores[part] = methods.find(model.method).score(state, model._options, query.take(part))
    return scores


def explain(
    model: Model,
    tags: Sequence[Sequence[int]] | Sequence[np.ndarray],
    features: FeaturesLike = None,
    known: TagsLike | None = None,
    *,
    rows: _Rows | None = None,
    most: int = 3,
) -> list[list[reasons.Reason]]:
    """What supports each of some images' suggested `tags`, such as `found.tags`.

    The images are other ones if `features` or `known` is given, as in `predict`, and otherwise the
    fitted ones, as in `complete`. A reason has `.images`, the rows given to `fit` that have the tag
    and are most like this image, and `.tags`, its known tags that most often come with the tag.
    Both are strongest first, and `most` long at most.
    """
    check_count("most", most)
    if features is None and known is None:
        query = fitted_images(model, rows)
    elif rows is None:
        query = other_images(model, features, known)
    else:
        raise InputError(
            "rows picks among the fitted images, so it goes without features or known."
        )
    wanted, n = [np.asarray(some) for some in tags], len(model.vocabulary)
    types.check_same("images", tags=len(wanted), input=len(query.own))
    for some in wanted:
        if some.ndim != 1 or not all(tag in range(n) for tag in some.tolist()):
            raise InputError(f"tags must hold a list of indices in 0..{n - 1} for each image.")
    return reasons.find(model._features, model._tags, query, wanted, most)


def make_options(method: str, options: Mapping[str, Any]) -> Any:
    kind = methods.find(method).options
    for name in options:
        check_choice(f"{method} option", name, [field.name for field in dataclasses.fields(kind)])
    # NumPy's and JAX's scalars become Python's, which can be saved and do not widen float32.
    plain = {k: v.item() if getattr(v, "shape", None) == () else v for k, v in options.items()}
    return kind(**plain)


def prepare(
    method: str,
    features: FeaturesLike,
    tags: TagsLike,
    vocabulary: Sequence[str] | None,
    seed: int,
    options: Mapping[str, Any],
    words: np.ndarray | None = None,
) -> tuple[Model, Training]:
    """Checks `fit`'s arguments. Returns a model that lacks its state, and what to learn it from."""
    chosen = make_options(method, options)
    check_count("seed", seed, low=0)
    matrix, blocks = types.as_tags(tags), types.as_blocks(features)
    _check_rows(blocks, tags=matrix.shape[0])
    found = methods.find(method)
    if not found.needs_features and not (found.takes_features and blocks):
        blocks = {}
    elif not blocks or not all(block.shape[1] for block in blocks.values()):
        raise InputError(f"{method} needs features; get them with tagjax.embed.")
    if not matrix.nnz:
        raise InputError("No image has a tag, so there is nothing to learn from.")
    names = tuple(map(str, range(matrix.shape[1]) if vocabulary is None else vocabulary))
    types.check_same("tags", tags=matrix.shape[1], vocabulary=len(names))
    if repeated := [name for name, uses in collections.Counter(names).items() if uses > 1]:
        raise InputError(f"The vocabulary names {repeated[0]!r} more than once.")
    if words is not None:
        if not found.takes_words:
            raise InputError(f"{method} does not use words; blend does.")
        if len(blocks) != 1:
            raise InputError("words need one array of features, from the same backbone.")
        words, (block,) = types.as_matrix(words, "words"), blocks.values()
        types.check_same("tags", tags=matrix.shape[1], words=len(words))
        types.check_same("columns", features=block.shape[1], words=words.shape[1])

    blocks = {name: _keep(block) for name, block in blocks.items()}
    labelled = np.flatnonzero(types.counts(matrix))
    training = Training(blocks, matrix, names, int(seed), words)
    if len(labelled) < matrix.shape[0]:
        training = training._replace(features=types.take(blocks, labelled), tags=matrix[labelled])
    return Model(method, names, chosen, blocks, matrix), training


def finder(model: Model, query: Query, top: int | None, max_tags: int) -> Callable[[slice], Found]:
    """A function that finds the new tags of one of the query's `parts`."""
    check_count("max_tags", max_tags)
    if top is not None:
        check_count("top", top, low=0)
    method, (state, query) = methods.find(model.method), _adapt(model, query)

    def find(part: slice) -> Found:
        chunk = query.take(part)
        if method.choose:
            return method.choose(state, model._options, chunk, top, max_tags)
        wanted = usual_number(model._tags, chunk.known, max_tags) if top is None else top
        return best_tags(method.score(state, model._options, chunk), chunk.known, wanted)

    return find


def parts(known: Tags, fewest: int = 1) -> list[slice]:
    """Runs of images whose dense scores are of bounded size."""
    count, n = known.shape
    size = min(mesh.batch(1024, 8192), mesh.batch(1 << 23, 1 << 25) // n, -(-count // fewest))
    return chunks.slices(count, max(size, 1))


def _choose(model: Model, query: Query, top: int | None, max_tags: int) -> Found:
    return types.join(map(finder(model, query, top, max_tags), _progress(model, query)))


def _adapt(model: Model, query: Query) -> tuple[Any, Query]:
    adapt = methods.find(model.method).adapt
    return adapt(model._state, model._options, query) if adapt else (model._state, query)


def _progress(model: Model, query: Query) -> Iterator[slice]:
    with tqdm(desc=model.method, total=len(query.own), unit="image", delay=5, leave=False) as bar:
        for part in parts(query.known):
            yield part
            bar.update(part.stop - part.start)


def fitted_images(model: Model, rows: _Rows | None) -> Query:
    _check_model(model)
    labelled = types.counts(model._tags) > 0
    query = Query(model._features, model._tags, np.where(labelled, np.cumsum(labelled) - 1, -1))
    return query if rows is None else query.take(_as_rows(rows, len(labelled)))


def _keep(block: np.ndarray) -> np.ndarray:
    """A copy, as the caller's array may change, unless that is a file mapped for reading alone."""
    base: Any = block
    while isinstance(base, np.ndarray) and not isinstance(base, np.memmap):
        base = base.base
    return block if isinstance(base, np.memmap) and base.mode == "r" else block.copy()


def other_images(model: Model, features: FeaturesLike, known: TagsLike | None) -> Query:
    _check_model(model)
    blocks, n = types.as_blocks(features), len(model.vocabulary)
    if model._features and blocks.keys() != model._features.keys():
        raise InputError(
            f"This {model.method} model was fitted on {_describe(model._features)}, "
            f"but was given {_describe(blocks)}."
        )
    for name, fitted in model._features.items():
        types.check_same(f"columns of {name}", model=fitted.shape[1], input=blocks[name].shape[1])
    if known is not None:
        tags = types.as_tags(known, "known")
    elif blocks:
        tags = types.no_tags(len(next(iter(blocks.values()))), n)
    else:
        raise InputError("Give features or known tags, or there is no telling how many images.")
    types.check_same("tags", model=n, known=tags.shape[1])
    _check_rows(blocks, known=tags.shape[0])
    return Query(blocks if model._features else {}, tags, np.full(tags.shape[0], -1))


def _as_rows(rows: _Rows, count: int) -> np.ndarray:
    index = rows if isinstance(rows, slice) else np.atleast_1d(rows)
    if not isinstance(index, slice) and not index.size:
        return np.arange(0)
    try:
        return np.arange(count)[index].ravel()
    except IndexError as error:
        raise InputError(f"rows must pick from the model's {count} images: {error}.") from error


def _describe(blocks: Blocks) -> str:
    if list(blocks) == ["features"]:
        return "one array of features"
    return f"the feature blocks {', '.join(blocks)}" if blocks else "no features"


def _check_rows(blocks: Blocks, **others: int) -> None:
    types.check_same("images", **({name: len(block) for name, block in blocks.items()} | others))


def _check_model(model: object) -> None:
    if not isinstance(model, Model):
        raise InputError(f"Expected a model from fit or load, not {type(model).__name__}.")
