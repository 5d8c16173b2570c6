"""Every method as a scikit-learn classifier."""

import numbers
from typing import Any, Self

import numpy as np
from scipy import sparse, special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from tagjax import types
from tagjax.api import fitting, prediction

__all__ = ["Tagger"]

_LEAST = 1e-7  # How near a confidence may come to 0 and 1, so that its logit is finite.


class Tagger(ClassifierMixin, BaseEstimator):
    """A classifier of features X [m, d], for tags y [m, n] or for one class each, y [m].

    A zero in y is a tag that was not given, and a row of zeros is unlabelled. The predictions also
    take the `known` tags [q, n] of their images, which are all that `lsr_tag` goes by.

    Args:
        method: The method's name, or your own pair of functions, as in `tagjax.fit`.
        top: `predict` gives exactly this many tags. Without it, the model picks how many.
        calibrate: As in `tagjax.fit`, but on by default, as `predict_proba` needs it.
        propensity: As in `tagjax.fit`.
        random_state: The seed.
        **options: The method's options. They are parameters like the others.

    Attributes:
        model_: The `tagjax.Model`. Its vocabulary is y's columns, if y is a frame.
        classes_: The indices of the tags, or the classes.
    """

    def __init__(
        self,
        method: Any = "blend",
        *,
        top: int | None = None,
        calibrate: bool = True,
        propensity: float | None = None,
        random_state: Any = 0,
        **options: Any,
    ):
        self.method, self.top, self.calibrate = method, top, calibrate
        self.propensity, self.random_state, self._options = propensity, random_state, options

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters, with the options that were given."""
        return super().get_params(deep) | self._options

    def set_params(self, **params: Any) -> Self:
        """Any name that is not a parameter of the constructor is an option, checked in `fit`."""
        own = {name: params.pop(name) for name in super().get_params(False) if name in params}
        self._options = self._options | params
        return super().set_params(**own)

    def fit(self, X: Any, y: Any) -> Self:
        """Learns the tags or the classes y."""
        names = getattr(y, "columns", None)
        X, y = validate_data(self, X, y, accept_sparse="csr", multi_output=True)
        self._is_single = y.ndim == 1 or (y.shape[1] == 1 and not sparse.issparse(y))
        if self._is_single:
            check_classification_targets(y := column_or_1d(y, warn=True))
            self.classes_, indices = np.unique(y, return_inverse=True)
            names = self.classes_
            y = types.tags_from_pairs(np.arange(len(y)), indices, (len(y), len(names)))
        else:
            self.classes_, self._dtype = np.arange(y.shape[1]), y.dtype
        seed = self.random_state
        seed = (
            seed if isinstance(seed, numbers.Integral) else check_random_state(seed).randint(2**31)
        )
        settings: dict[str, Any] = {"calibrate": self.calibrate, "propensity": self.propensity}
        self.model_ = fitting.fit(self.method, X, y, names, int(seed), **settings, **self._options)
        return self

    def predict(self, X: Any, known: Any = None) -> np.ndarray:
        """Ones [q, n] for the new tags, or the likeliest classes [q]."""
        X = self._checked(X)
        if self._is_single:
            return self.classes_[self._scores(X, known).argmax(axis=1)]
        found = prediction.predict(self.model_, X, known, self.top, max_tags=len(self.classes_))
        sizes, tags, _ = types.flatten(found)
        marks = np.zeros((len(sizes), len(self.classes_)), self._dtype)
        marks[np.repeat(np.arange(len(sizes)), sizes), tags] = 1
        return marks

    @available_if(lambda self: self.calibrate or self.method == "blend")
    def predict_proba(self, X: Any, known: Any = None) -> np.ndarray:
        """Confidences [q, n]. Those of classes sum to 1."""
        return self._scores(self._checked(X), known)

    def decision_function(self, X: Any, known: Any = None) -> np.ndarray:
        """The confidences' logits [q, n], or the method's own scores; [q] for two classes."""
        scores = self._scores(self._checked(X), known)
        scores = special.logit(scores) if self.model_.calibrated else scores
        if self._is_single and len(self.classes_) == 2:
            return (scores[:, 1] - scores[:, 0]) / 2
        return scores

    def _checked(self, X: Any) -> Any:
        check_is_fitted(self)
        return validate_data(self, X, accept_sparse="csr", reset=False)

    def _scores(self, X: Any, known: Any) -> np.ndarray:
        scores = prediction.score(self.model_, X, known).astype(float)
        if not self.model_.calibrated:
            return scores
        scores = scores.clip(_LEAST, 1 - _LEAST)
        return scores / scores.sum(axis=1, keepdims=True) if self._is_single else scores

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.classifier_tags.multi_label = True
        return tags
