"""`Tagger`, by scikit-learn's own checks and tools."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import tagjax
from tagjax.methods import METHODS
from tagjax.sklearn import Tagger
from tests.helpers import clustered
from tests.methods.test_contract import SMALL

FEATURES, TAGS = clustered()
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.slow
def test_the_estimator_checks_pass():
    check_estimator(Tagger())


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_every_method_is_searched_in_a_pipeline(method):
    pipeline = make_pipeline(StandardScaler(), Tagger(method, **SMALL.get(method, {})))
    halves = [next(KFold(2).split(FEATURES))]
    search = GridSearchCV(
        pipeline, {"tagger__top": [1, 3]}, scoring="f1_micro", cv=halves, refit=False
    )
    one, three = search.fit(FEATURES, TAGS).cv_results_["mean_test_score"]
    if METHODS[method].takes_features:
        assert three > 0.8 > one
    elif method != "most_frequent":  # It goes by the known tags alone.
        known = TAGS * (np.arange(20) % 3 == 0)
        found = (
            pipeline.set_params(tagger__top=2).fit(FEATURES, TAGS).predict(FEATURES, known=known)
        )
        assert TAGS[found > 0].mean() > 0.5 > 2 * TAGS.mean() and not known[found > 0].any()
    assert min(one, three) > 0


def test_an_option_is_a_parameter():
    tagger = clone(Tagger("tagvote", calibrate=False, k=120))
    assert "k=120" in repr(tagger) and not hasattr(tagger, "predict_proba")
    search = GridSearchCV(tagger, {"k": [120, 8]}, scoring="f1_micro", cv=2)
    assert search.fit(FEATURES, TAGS).best_estimator_.model_.options.k == 8
    assert tagger.get_params()["k"] == 120
    with pytest.raises(tagjax.InputError, match="Unknown tagvote option"):
        tagger.set_params(neighbours=3).fit(FEATURES, TAGS)


def test_it_gives_what_the_functions_give():
    frame, new = pd.DataFrame(TAGS, columns=list("abcdefghijklmnopqrst")), clustered(18, seed=1)[0]
    tagger, model = Tagger().fit(FEATURES, frame), tagjax.fit("blend", FEATURES, frame)
    assert tagger.model_.vocabulary == model.vocabulary == tuple(frame.columns)
    np.testing.assert_allclose(tagger.predict_proba(new), tagjax.score(model, new), atol=1e-6)
    assert (tagger.predict(new) == (tagjax.predict(model, new).matrix().toarray() > 0)).all()
    assert ((tagger.decision_function(new) > 0) == (tagger.predict_proba(new) > 0.5)).all()
