"""A researcher's own pair of functions, `fit` and `score`, as a method."""

import copy
import inspect
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tagjax import types
from tagjax.errors import InputError
from tagjax.methods.contract import Method, Query, Training

Pair = tuple[Callable[..., Any], Callable[..., Any]]
# The fields of `Training` that `fit` gets, and of `Query` that `score` gets, if they name them.
_OF_TRAINING = "seed", "vocabulary", "absent", "words", "context"
_OF_QUERY = "self_index", "context"


def name_of(pair: Pair) -> str:
    """The name of the pair's `fit`."""
    if not (isinstance(pair, tuple | list) and len(pair) == 2 and all(map(callable, pair))):
        raise InputError(f"A method is a name or a pair of functions (fit, score), not {pair!r}.")
    return getattr(pair[0], "__name__", "own")


def describe(pair: Pair) -> str:
    """The first paragraph of `fit`'s docstring, in a line."""
    written = inspect.getdoc(pair[0]) if inspect.isroutine(pair[0]) else ""
    return " ".join((written or "A method from the config.").split("\n\n")[0].split())


def check_options(pair: Pair, options: Iterable[str]) -> None:
    """Refuses options that the pair's `fit` does not take, or the lack of one that it needs."""
    name, signature = name_of(pair), inspect.signature(pair[0])
    try:
        signature.bind(None, None, **dict.fromkeys([*_offered(pair), *options]))
    except TypeError as error:
        raise InputError(f"Cannot call {name}{signature} with these options: {error}.") from error


def method(pair: Pair) -> Method:
    """The method whose state is whatever `fit` returns. Both functions get copies."""
    of_fit, of_score = _offered(pair), inspect.signature(pair[1]).parameters

    def fit(training: Training, options: dict[str, Any]) -> Any:
        if training.absent is None:
            training = training._replace(absent=types.no_tags(*training.tags.shape))
        offered = {name: copy.deepcopy(getattr(training, name)) for name in of_fit}
        return pair[0](_as_given(training.features), training.tags.copy(), **offered | options)

    def score(state: Any, _: Any, query: Query) -> np.ndarray:
        if "self_index" not in of_score and (query.self_index >= 0).any():
            warnings.warn(
                f"{name_of(pair)} cannot leave an image out of its own scores, as its score "
                "function takes no self_index.",
                stacklevel=2,
            )
        offered = {x: copy.copy(getattr(query, x)) for x in _OF_QUERY if x in of_score}
        scores = pair[1](state, _as_given(query.features), query.known.copy(), **offered)
        scores = types.as_matrix(scores, "What your score function returns")
        if scores.shape != query.known.shape:
            raise InputError(
                f"Your score function must return {query.known.shape}, not {scores.shape}."
            )
        return scores.copy()

    takes_words, takes_context = "words" in of_fit, "context" in of_fit
    return Method(
        dict,
        object,
        fit,
        score,
        needs_features=False,
        takes_words=takes_words,
        takes_context=takes_context,
    )


def _offered(pair: Pair) -> list[str]:
    """The fields of `Training` that `fit` takes. `**options` takes only the seed."""
    parameters = inspect.signature(pair[0]).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return [x for x in _OF_TRAINING if x in parameters or (takes_any and x == "seed")]


def _as_given(features: types.Blocks) -> types.FeaturesLike:
    """A copy of the features in the form that they came in: one array, named blocks, or None."""
    copies = {name: np.array(block) for name, block in features.items()}
    return copies["features"] if list(copies) == ["features"] else copies or None
