"""A config of several cells, and the simulated owners that fill them."""

import json

import numpy as np
import pytest
from sklearn.isotonic import IsotonicRegression

import tagjax
from tagjax import types
from tagjax.config import experiment, row
from tagjax.evaluation import open_pairs, protocols
from tagjax.io import collect
from tests.helpers import clustered, write_table

pytestmark = pytest.mark.usefixtures("no_plots")
CELLS = {"all": {"propensities": 1}, "half": {"propensities": 0.5}, "few": {"limit": 60}}


def test_cells_run_as_experiments_and_share_a_table(table, tmp_path):
    keys = {"rows": [row("jec"), row("most_frequent")], "protocol": "owner", "num_seeds": 1} | table
    config = experiment(**keys, cells=CELLS, only="all, h*", columns=["added"])
    results = tagjax.run(config, tmp_path)
    cells = results["cells"]
    assert list(cells) == ["all", "half"] and cells["all"]["sizes"]["missing"] == 0
    assert list(cells["all"]["metrics"]["jec"]) == ["added"]
    alone = tagjax.run(tmp_path / "cells/half/config.json", tmp_path / "alone")
    assert alone["metrics"] == cells["half"]["metrics"]
    text = (tmp_path / "table.md").read_text()
    assert f"**{alone['metrics']['jec']['mAP']:.3f}**" in text and "all, most_frequent" in text
    assert tagjax.table(tmp_path) == text
    assert json.loads((tmp_path / "config.json").read_text())["cells"]["few"] == {"limit": 60}
    with pytest.raises(tagjax.InputError, match="cell 'hlf'"):
        tagjax.run(experiment(**keys, cells=CELLS, only="hlf"), tmp_path)


def test_an_owner_draws_from_the_truth_if_there_is_one(table, tmp_path):
    complete = clustered()[1][:90, :12]
    truth = write_table(tmp_path / "truth.csv", complete)
    keys = {"protocol": "owner", "propensities": 0.5, "num_seeds": 1, "keep_scores": True}
    results = tagjax.run(experiment(rows=[row("jec")], **table, truth=truth, **keys), tmp_path)
    kept = np.load(tmp_path / "scores/seed-0/1-jec.npz")
    assert (
        results["sizes"]["fitted"] == 90 and results["metrics"]["jec"]["mAP"] > 0.5
    )  # Chance is 0.1.
    rows, columns = ([int(x[3:].split(".")[0]) for x in kept[k]] for k in ("images", "tags"))
    assert ((kept["truth"] | kept["known"]) == complete[rows][:, columns]).all()


def test_an_owner_gives_tags_at_its_rates_and_validates_apart():
    names = [str(tag) for tag in range(30)]
    photos = collect.collect({f"{i:04}": names for i in range(900)}, bytes)
    rates = types.frequencies(protocols.owner(photos, "test", 0, (0.05, 0.6)).known) / 900
    assert 0.03 < rates.min() < 0.08 and 0.4 < rates.max() < 0.65
    trial = protocols.owner(photos, "validation", 0, (0.9,))
    assert trial.train.tolist() == list(range(300))
    assert trial.known.nnz / 9000 == pytest.approx(0.9, abs=0.01)


def test_the_ceiling_is_scikit_learns_isotonic_regression():
    rng = np.random.default_rng(0)
    scores = rng.random((300, 5)).round(2)
    fits, counted = (
        rng.random(scores.shape) < scores ** np.arange(1, 6),
        rng.random(scores.shape) < 0.8,
    )
    chosen = open_pairs.isotonic_choice(scores, fits, counted)
    for score, fit, rows, ours in zip(scores.T, fits.T, counted.T, chosen.T, strict=True):
        theirs = IsotonicRegression().fit_transform(score[rows], fit[rows].astype(float))
        assert (ours[rows] == (theirs > 0.5 + 1e-9)).all() and not ours[~rows].any()
