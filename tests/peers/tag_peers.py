"""Equation 6 in float64, and as loops of other libraries' lasso solvers."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import linear_model


def objectives(tags: sparse.csr_array, gamma: np.ndarray, columns: np.ndarray, xi: float) -> Any:
    """The objective of each of `columns`, with gamma [n, len(columns)]."""
    by_tag = sparse.csc_array(tags, dtype=float)
    values = []
    for column, weights in zip(columns, gamma.T.astype(float), strict=True):
        tau = by_tag[:, [column]].toarray().ravel()
        error = np.exp(tau) * (tau - by_tag @ weights)
        values.append(error @ error + xi * np.abs(weights).sum())
    return np.array(values)


def weighted_loop(
    lasso: Callable[..., Any], tags: sparse.csr_array, columns: Iterable[int], xi: float, tol: float
) -> Iterator[np.ndarray]:
    """Each tag's gamma from an estimator like scikit-learn's Lasso, on the weighted rows."""
    by_tag = sparse.csc_matrix(tags, dtype=float)
    design = by_tag.copy()
    for column in columns:
        entries = slice(*by_tag.indptr[column : column + 2])
        weights, target = np.ones(by_tag.shape[0]), np.zeros(by_tag.shape[0])
        weights[by_tag.indices[entries]] = target[by_tag.indices[entries]] = np.e
        design.data = weights[by_tag.indices]
        design.data[entries] = 0
        estimator = lasso(alpha=xi / (2 * len(target)), fit_intercept=False, tol=tol)
        yield estimator.fit(design, target).coef_


def gram_loop(
    tags: sparse.csr_array, columns: Iterable[int], xi: float, tol: float
) -> Iterator[np.ndarray]:
    """Each tag's gamma from scikit-learn's coordinate descent on a Gram matrix updated in place."""
    by_image = sparse.csr_array(tags, dtype=float)
    by_tag = by_image.T.tocsr()
    gram = (by_tag @ by_image).toarray()
    shape_only = np.zeros((1, len(gram)), order="F")
    for column in columns:
        tagged = by_image[by_tag.indices[slice(*by_tag.indptr[column : column + 2])]]
        extra = (tagged.T @ tagged).tocoo()
        correlations, before = np.e**2 * gram[column], gram[extra.coords]
        energy, correlations[column] = correlations[column], 0
        gram[extra.coords] += (np.e**2 - 1) * extra.data
        saved = gram[column].copy()
        gram[column] = gram[:, column] = 0
        path = linear_model.lasso_path(
            shape_only,
            np.sqrt([energy]),
            alphas=[xi / 2],
            precompute=gram,
            Xy=correlations,
            check_input=False,
            tol=tol,
        )
        gram[column] = gram[:, column] = saved
        gram[extra.coords] = before
        yield path[1][:, 0]
