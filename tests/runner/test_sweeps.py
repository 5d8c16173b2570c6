"""Choosing options on validation data, and what a run keeps."""

import json
import shutil

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

import tagjax
from tagjax.config import experiment, grid, log_uniform, row, tuned, uniform
from tagjax.runner import finished, search
from tests.helpers import ROOT, clustered

pytestmark = pytest.mark.usefixtures("no_plots")
FITS = []


def fit(features, tags, ridge=1.0, sign=1):
    """Ridge regression."""
    FITS.append((len(features), ridge))
    gram = features.T @ features + ridge * np.eye(features.shape[1])
    return sign * np.linalg.solve(gram, features.T @ tags)


def score(weights, features, known):
    return features @ weights


@pytest.fixture(autouse=True)
def no_fits_yet():
    FITS.clear()


def test_a_row_chooses_on_validation_images_and_is_then_fitted_once_on_all(table, tmp_path, plots):
    rows = [row((fit, score), "own", sign=grid(-1, 1, 0))]
    results = tagjax.run(experiment(rows=rows, **table, num_seeds=1), tmp_path)
    assert [size for size, _ in FITS] == [96, 96, 96, 108]
    assert results["searches"]["own"]["options"] == {"sign": 1}
    plain = tagjax.run(experiment(rows=[row((fit, score), "own")], **table, num_seeds=1), tmp_path)
    assert results["metrics"] == plain["metrics"]
    assert (tmp_path / "earlier/1/figures/search_1.pdf").read_bytes().startswith(b"%PDF")


def test_the_test_images_tags_do_not_reach_a_search(tmp_path):
    (features, tags), searches = clustered(), []
    np.save(tmp_path / "features.npy", features)
    for shift in (0, 1):
        tags[100:] = np.roll(tags[100:], shift, axis=1)
        lines = [
            f"{i:03}.jpg,{'test' if i >= 100 else 'train'},{';'.join(map(str, np.flatnonzero(x)))}"
            for i, x in enumerate(tags)
        ]
        (tmp_path / "tags.csv").write_text("\n".join(["image,split,tags", *lines]))
        rows = [row((fit, score), ridge=log_uniform(0.1, 1e4))]
        config = experiment(
            tmp_path / "tags.csv", rows, features=tmp_path / "features.npy", budget=3
        )
        results = tagjax.run(config, tmp_path)
        assert results["sizes"]["measured"] == 20
        searches.append((results["searches"]["fit"]["trials"], results["metrics"]))
    assert searches[0][0] == searches[1][0] and searches[0][1] != searches[1][1]


def test_every_row_gets_the_budget_of_the_largest_grid(table, tmp_path):
    rows = [row((fit, score), ridge=grid(1, 2, 3)), tuned("jec"), row("tagvote", k=uniform(1, 50))]
    searches = tagjax.run(experiment(rows=rows, **table, num_seeds=1), tmp_path)["searches"]
    assert [len(each["trials"]) for each in searches.values()] == [3, 3, 3]


def test_a_tie_is_said(table, tmp_path):
    config = experiment(rows=[row((fit, score), sign=grid(-1, 1, 2))], **table, num_seeds=1)
    with pytest.warns(UserWarning, match="a tie: 2 of 3 settings"):
        results = tagjax.run(config, tmp_path)
    assert results["searches"]["fit"]["tied"] == [{"sign": 2}] and "tie" in tagjax.table(results)


def test_a_cut_sweep_resumes(table, tmp_path, monkeypatch):
    config = experiment(rows=[row((fit, score), ridge=grid(1, 10, 100))], **table, num_seeds=1)
    put = finished.FinishedTrials.put

    def cut(store, values):
        put(store, values)
        if len(values) == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(finished.FinishedTrials, "put", cut)
        tagjax.run(config, tmp_path)
    resumed = tagjax.run(config, tmp_path)
    assert FITS[:-1] == [(96, 1), (96, 10), (96, 100)] and resumed["timings"]["resumed"]
    whole = tagjax.run(config, tmp_path)
    assert resumed["searches"]["fit"]["trials"] == whole["searches"]["fit"]["trials"]


def test_a_search_of_version_1_opens(tmp_path):
    path = shutil.copy(ROOT / "tests/fixtures/run_v1/search.json", tmp_path)
    assert finished.FinishedTrials(tmp_path / path).get() == [0.25, 0.5]


def test_a_coordinate_search_moves_one_option_at_a_time_and_only_for_a_clear_gain():
    space = {"a": (0, 1, 2), "b": (0, 1)}
    best, trials = search.coordinate_search(lambda x: x["a"] + 0.001 * x["b"], space, 16)
    assert best.options == {"a": 2, "b": 0} and trials[-1].options == {"a": 2, "b": 1}


def test_kept_scores_give_the_runs_measures(table, tmp_path):
    measures = {"hits": lambda scores, truth, known: (truth & (scores > 0.3)).sum(axis=1)}
    settings = {"num_seeds": 1, "keep_scores": True, "measures": measures}
    results = tagjax.run(experiment(rows=[row((fit, score))], **table, **settings), tmp_path)
    kept, found = np.load(tmp_path / "scores/seed-0/1-fit.npz"), results["metrics"]["fit"]
    columns = zip(kept["scores"].T, kept["truth"].T, kept["open"].T, strict=True)
    judged = [average_precision_score(t[o], s[o]) for s, t, o in columns if t.any()]
    assert found["mAP"] == pytest.approx(np.mean(judged))
    assert found["hits"] == pytest.approx(kept["per_image/hits"].mean()) and found["hits"] > 0
    assert results["intervals"]["fit"]["hits"][1] > found["hits"]  # Though nothing is random.
    first = np.load(ROOT / "tests/fixtures/run_v1/scores.npz")
    assert set(first) <= set(kept) and first["format_version"] == kept["format_version"]


def test_fit_takes_a_pair_of_functions(tmp_path):
    features, tags = clustered()
    model = tagjax.fit((fit, score), features, tags, ridge=3.0)
    expected = features @ fit(features, tags, 3.0)
    np.testing.assert_allclose(tagjax.score(model, features), expected, atol=1e-4)
    with pytest.raises(tagjax.InputError):
        tagjax.save(model, tmp_path)


def test_an_earlier_runs_results_are_kept(table, tmp_path, capsys):
    for seed in (0, 0, 1):
        tagjax.run(
            experiment(rows=[row("most_frequent")], **table, seed=seed, num_seeds=1), tmp_path
        )
    (earlier,) = (tmp_path / "earlier").iterdir()
    assert json.loads((earlier / "results.json").read_text())["seeds"] == [0]
    assert str(earlier) in capsys.readouterr().err
