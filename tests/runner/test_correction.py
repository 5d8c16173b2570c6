"""The protocol that plants label errors, and the config that sets blend beside cleanlab."""

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

import tagjax
from tagjax.config import experiment, grid, row
from tagjax.evaluation import correction
from tagjax.runner.config import files
from tests.helpers import ROOT, clustered, write_table

pytestmark = pytest.mark.usefixtures("no_plots")
FEATURES, TAGS = clustered()
TAGS = TAGS[:, :18]


@pytest.fixture
def source(tmp_path):
    np.save(tmp_path / "features.npy", FEATURES)
    return write_table(tmp_path / "tags.csv", TAGS)


def test_the_measures_are_those_counted_by_hand(source):
    photos, random = tagjax.read(source), np.random.default_rng(0)
    trial = correction.trial(photos, "test", 0, hidden=0.2, wrong=0.5)
    true, given = photos.tags[trial.train].toarray() > 0, trial.known.toarray() > 0
    assert (true > given).sum() == pytest.approx(0.2 * true.sum(), rel=0.3)
    assert (given > true).sum() == pytest.approx(0.5 * true.sum(), rel=0.3)
    assert not set(trial.train) & set(trial.held_out.rows)
    doubts, truth = random.random(true.shape), photos.tags[trial.held_out.rows].toarray()
    scores, used = random.random(truth.shape), truth.any(axis=0)
    found = correction.measure(trial, given, scores, doubts)
    expected = {
        "errors": (given != true).sum(),
        "found@100": (given != true)[doubts >= np.sort(doubts, axis=None)[-100]].sum(),
        "linear_mAP": average_precision_score(truth[:, used], scores[:, used]),
    }
    assert {name: x.value for name, x in found.items()} == pytest.approx(expected)
    ones = np.ones((len(photos), 1), np.float32)
    assert {name: x.weighted(ones)[0] for name, x in found.items()} == pytest.approx(expected)


def test_both_rows_of_the_config_remove_errors(source, tmp_path):
    config = files.load(ROOT / "configs" / "label_errors.py")
    config.cells = {}
    config.update(source=source, features=str(tmp_path / "features.npy"), num_seeds=1)
    config.rows.cleanlab = row(config.rows.cleanlab.method, c=grid(0.01, 10.0))[1]
    errors = {k: x["errors"] for k, x in tagjax.run(config, tmp_path / "run")["metrics"].items()}
    assert errors["true labels"] == 0
    assert max(errors["blend"], errors["cleanlab"]) < errors["as given"] / 2


def test_scores_that_are_no_confidences_are_refused(source, tmp_path):
    config = experiment(source, [row("most_frequent")], protocol="correction", num_seeds=1)
    with pytest.raises(tagjax.InputError, match="calibrate=True"):
        tagjax.run(config, tmp_path / "run")
