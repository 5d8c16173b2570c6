"""Correcting planted label errors, beside cleanlab on the same features. Results: docs/curating.md.

python -m tagjax.main --config=configs/label_errors.py [--config.features=FOLDER]

It needs `pip install cleanlab`. FOLDER may hold SOURCE_BACKBONE.npy.
"""

from typing import Any

import numpy as np
from ml_collections import ConfigDict
from scipy import sparse

from tagjax.config import experiment, grid, row


def cleanlab(features: np.ndarray, tags: sparse.csr_array, c: float, seed: int) -> np.ndarray:
    """cleanlab's label issues, from five-fold logistic regression for each tag."""
    from cleanlab.multilabel_classification.filter import find_multilabel_issues_per_class
    from sklearn import linear_model, model_selection, multiclass, preprocessing

    given, points = tags.toarray() > 0, preprocessing.normalize(features - features.mean(axis=0))
    model = multiclass.OneVsRestClassifier(linear_model.LogisticRegression(C=c, max_iter=1000))
    folds = model_selection.KFold(5, shuffle=True, random_state=seed)
    fits = model_selection.cross_val_predict(model, points, given, cv=folds, method="predict_proba")
    labels = [np.flatnonzero(each).tolist() for each in given]
    is_issue = find_multilabel_issues_per_class(labels, fits.astype(float), n_jobs=1)
    # Its issues are on the far side of a half, in cleanlab's order: the least self-confident first.
    doubts = (is_issue + np.abs(given - fits).clip(1e-6, 1 - 1e-6)) / 2
    return np.where(given, 1 - doubts, doubts)


def look_up(confidences: np.ndarray, features: Any, known: Any, self_index: np.ndarray) -> Any:
    return confidences[self_index]


def get_config() -> ConfigDict:
    return experiment(
        "ucmerced",
        [row("blend"), row((cleanlab, look_up), c=grid(0.1, 0.3, 1.0, 3.0))],
        protocol="correction",
        hidden=0.1,
        cells={name: {"source": name} for name in ("ucmerced", "mirflickr")},
        num_seeds=5,
    )
