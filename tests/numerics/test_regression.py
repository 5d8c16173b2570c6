"""Ridge and logistic regression, against scikit-learn."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import PolynomialFeatures

from tagjax.numerics import batching, linear_ridge, logistic, ridge
from tagjax.numerics.projection import normalize_rows
from tests.helpers import clustered

FEATURES, TAGS = clustered()
UNITS, SPARSE = normalize_rows(FEATURES - 3), sparse.csr_array(TAGS)


def test_exact_ridge_leaves_a_row_out_as_a_refit_does():
    regression = ridge.fit_exact(UNITS, SPARSE, (0.4, 2.5))
    ours = ridge.predict(regression, UNITS[[7, 7]], np.array([7, -1]), TAGS[[7, 7]])
    for (left_out, kept), penalty in zip(ours, (0.4, 2.5), strict=True):
        peer = KernelRidge(alpha=penalty, kernel="rbf", gamma=1)
        np.testing.assert_allclose(kept, peer.fit(UNITS, TAGS).predict(UNITS[[7]])[0], atol=1e-4)
        peer.fit(np.delete(UNITS, 7, 0), np.delete(TAGS, 7, 0))
        np.testing.assert_allclose(left_out, peer.predict(UNITS[[7]])[0], atol=1e-4)


def test_anchored_ridge_leaves_a_row_out_as_a_refit_does(monkeypatch):
    monkeypatch.setattr(batching, "chunk_size", lambda: 50)
    regression = ridge.fit_anchored(UNITS, SPARSE, (0.4,), 30, np.arange(120))
    design, prior = (
        rbf_kernel(rows, regression.anchors, 1) for rows in (UNITS, regression.anchors)
    )
    rest = np.delete(design, 7, 0).astype(float)
    normal = rest.T @ rest + 0.4 * (prior + 0.01 * np.eye(30))
    expected = design[7] @ np.linalg.solve(normal, rest.T @ np.delete(TAGS, 7, 0))
    ours = ridge.predict(regression, UNITS[[7]], np.array([7]), TAGS[[7]])
    np.testing.assert_allclose(ours[0][0], expected, atol=1e-3)


@pytest.mark.parametrize("copies", [1, 140], ids=["narrow", "hashed"])
def test_linear_ridge_leaves_a_row_out_as_a_refit_does(copies):
    features = np.tile(UNITS, copies)
    regression = linear_ridge.fit(features, SPARSE, 2.0)
    design = np.asarray(linear_ridge.design(features, regression.factors), float)
    assert design.shape[1] == min(16 * copies, 2048) + 1
    left_out, kept = linear_ridge.predict(
        regression, features[[7, 7]], np.array([7, -1]), TAGS[[7, 7]]
    )
    peer = Ridge(2.0, fit_intercept=False)
    np.testing.assert_allclose(kept, peer.fit(design, TAGS).predict(design[[7]])[0], atol=1e-3)
    peer.fit(np.delete(design, 7, 0), np.delete(TAGS, 7, 0))
    np.testing.assert_allclose(left_out, peer.predict(design[[7]])[0], atol=1e-3)


def test_quadratic_logistic_regression_reaches_the_optimum():
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(9000, 3)), rng.integers(0, 4, 9000)
    labels = rng.logistic(size=9000) < x[:, 0] * x[:, 1] + x[:, 2] - 1
    design = PolynomialFeatures(2).fit_transform(x) * np.where(np.arange(10) > 3, 0.15, 1)
    peer = LogisticRegression(C=1 / 5, fit_intercept=False, tol=1e-9).fit(design, labels, weights)
    ours = logistic.fit(x.T, np.zeros(9000), labels, weights, 5.0)
    np.testing.assert_allclose(ours, peer.coef_[0], atol=2e-3)
    np.testing.assert_allclose(logistic.quadratic(ours, x.T), design @ ours, atol=1e-4)
