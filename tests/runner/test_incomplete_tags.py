"""Experiments that measure open pairs, from tag tables to results.json and the report."""

import json

import numpy as np
import pytest
from sklearn import metrics

import tagjax
from tagjax.api import answers, scoring
from tagjax.config import experiment as make_config
from tagjax.config import row
from tagjax.reports import tables
from tagjax.runner import experiment, workdir
from tests.helpers import clustered

pytestmark = pytest.mark.usefixtures("no_plots")
FEATURES, COMPLETE = clustered()
GIVEN = COMPLETE * (np.random.default_rng(0).random(COMPLETE.shape) < 0.6)
MEASURED = np.s_[40:, :12]  # The test split, and the truth's tags.


def write(path, tags, image="{}.jpg", tag="tag {:02}"):
    rows = [
        {"image": image.format(i), "tags": [tag.format(t) for t in some.nonzero()[0]]}
        for i, some in enumerate(tags)
    ]
    path.write_text("\n".join(map(json.dumps, rows)))
    return str(path)


@pytest.fixture
def run(tmp_path):
    np.save(tmp_path / "features.npy", FEATURES)
    defaults = {
        "source": write(tmp_path / "given.jsonl", GIVEN),
        "truth": write(tmp_path / "truth.jsonl", COMPLETE[:, :12], tag="TAG  {:02}"),
        "features": str(tmp_path / "features.npy"),
        "protocol": "real",
        "num_seeds": 1,
    }
    return lambda *rows, **keys: experiment.run(make_config(rows=rows, **defaults | keys), tmp_path)


def test_real_gives_scikit_learns_figures_from_one_pass(run, tmp_path, monkeypatch, plots):
    real, calls = scoring.scores, []

    def scores_of(model, *arguments):
        calls.append(model.method)
        return real(model, *arguments)

    monkeypatch.setattr(scoring, "scores", scores_of)
    results = run(row("tagvote", calibrate=True), row("most_frequent"))
    assert calls == ["tagvote", "most_frequent"]

    model = tagjax.fit("tagvote", FEATURES, GIVEN[:, :19], calibrate=True)
    suggested = np.array([np.isin(range(19), tags) for tags in tagjax.complete(model).tags])
    scores, fits, is_open = tagjax.score(model)[MEASURED], COMPLETE[MEASURED], GIVEN[MEASURED] == 0
    lists = [(f[o], s[o]) for f, s, o in zip(fits.T, scores.T, is_open.T, strict=True)]
    expected = {
        "mAP": np.mean([metrics.average_precision_score(*p) for p in lists if p[0].any()]),
        "micro_F": metrics.f1_score(fits[is_open], suggested[MEASURED][is_open]),
        "Brier": metrics.brier_score_loss(fits[is_open], scores[is_open]),
    }
    assert {name: results["metrics"]["tagvote"][name] for name in expected} == pytest.approx(
        expected
    )
    missing = fits[is_open].sum()
    assert results["sizes"] == {"fitted": 120, "measured": 80, "tags": 12, "missing": missing}
    assert sum(results["reliability"]["tagvote"]["suggested"]) == is_open.sum()
    table = tables.of_runs([results], measures=["ECE"])
    assert [cell is not None for (cell,) in table.rows.values()] == [True, False]
    page = (tmp_path / "report.html").read_text()
    assert "How often a confidence is right" in page and "not measured" in page
    assert "AP@N" not in page


@pytest.mark.parametrize("protocol", ["real", "single_positive", "biased"])
def test_a_researchers_own_pair_is_measured_alike(run, tmp_path, protocol):
    def counts(features, tags, seed):
        return np.asarray(tags.sum(axis=0))

    own = (counts, lambda model, features, known: np.tile(model, (len(features), 1)))
    keys = {"truth": "", "source": write(tmp_path / "complete.jsonl", COMPLETE)}
    results = run(
        row(own), row("most_frequent"), protocol=protocol, **{} if protocol == "real" else keys
    )
    assert results["metrics"]["counts"] == results["metrics"]["most_frequent"]


def test_any_row_may_be_calibrated_and_then_take_answers(run):
    rows = row("tagvote", "raw"), row("tagvote", calibrate=True, propensity=0.6)
    found = run(*rows)["metrics"]
    assert "Brier" not in found["raw"] and found["tagvote"]["F_at_half"] > 0.7
    answered = run(rows[1], protocol="answers", num_answers=2)["metrics"]["tagvote"]
    assert answered["Brier@0"] == pytest.approx(found["tagvote"]["Brier"], rel=1e-3)


def test_scores_resume_but_not_across_a_change_of_truth(run, tmp_path, monkeypatch):
    monkeypatch.setattr(workdir, "finish", lambda _: None)
    first, second = run(row("tagvote")), run(row("tagvote"))
    assert second["timings"]["resumed"] and first["metrics"] == second["metrics"]
    write(tmp_path / "truth.jsonl", COMPLETE[:, :6])
    assert not run(row("tagvote"))["timings"]["resumed"]


def test_a_resumed_run_keeps_the_warnings_of_its_finished_batches(run, monkeypatch):
    monkeypatch.setattr(workdir, "finish", lambda _: None)
    with pytest.warns(UserWarning, match="cannot leave"):
        first = run(row("linear", steps=2))
    monkeypatch.setattr(scoring, "scores", None)
    assert run(row("linear", steps=2))["warnings"] == first["warnings"] != {}


def test_a_truth_may_cover_other_images_and_tags_in_any_order(run, tmp_path):
    whole = run(row("tagvote"))["metrics"]
    lines = (tmp_path / "truth.jsonl").read_text().splitlines()
    extra = json.dumps({"image": "other.jpg", "tags": ["aardvark", "tag 03"]})
    (tmp_path / "truth.jsonl").write_text("\n".join([extra, *lines[:40], *lines[:39:-1]]))
    assert run(row("tagvote"))["metrics"]["tagvote"] == pytest.approx(whole["tagvote"])


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        (lambda path: "", "comes with none; .*--config.truth"),
        (str, "is not a file"),
        (lambda path: write(path, COMPLETE, image="x/{}.jpg"), "names no image .* 'x/0.jpg'"),
        (lambda path: write(path, COMPLETE, tag="other {}"), "no tag in common"),
        (lambda path: write(path, GIVEN), "lacks a measured tag"),
    ],
)
def test_an_unusable_truth_is_named(run, tmp_path, truth, message):
    with pytest.raises(tagjax.InputError, match=message):
        run(row("most_frequent"), truth=truth(tmp_path / "other.jsonl"))


def test_another_protocol_says_that_it_ignores_the_truth(run):
    with pytest.warns(UserWarning, match="The truth is not read"):
        run(row("most_frequent"), protocol="single_positive")


def test_mirflickr_brings_its_own_truth(run, tmp_path, monkeypatch):
    expected = run(row("most_frequent"))["metrics"]
    (tmp_path / "mirflickr").mkdir()
    write(tmp_path / "mirflickr/user_tags.jsonl", GIVEN)
    write(tmp_path / "mirflickr/truth.jsonl", COMPLETE[:, :12])
    monkeypatch.setenv("TAGJAX_DATA_DIR", str(tmp_path))
    assert run(row("most_frequent"), source="mirflickr", truth="")["metrics"] == expected


@pytest.mark.parametrize(("split", "askable"), [("validation", 40), ("test", 120)])
def test_answers_tells_a_method_only_what_it_asks(
    run, tmp_path, monkeypatch, plots, split, askable
):
    told, update = [], answers.update

    def spy(model, images, tags, fits):
        told.extend(zip(images, tags, fits, strict=True))
        return update(model, images, tags, fits)

    monkeypatch.setattr(answers, "update", spy)
    results = run(row("blend"), protocol="answers", num_answers=15, split=split)
    images, tags, fits = np.array(told).T
    assert len(told) == 2 * 12 * 15 and askable / 2 < images.max() < askable
    assert (fits == COMPLETE[images, tags]).all() and not GIVEN[images, tags].any()
    for measured in results["metrics"].values():
        assert [key for key in measured if "ECE" in key] == ["ECE@0", "ECE@10", "ECE@15", "ECE"]
        assert measured["mAP_open@0"] == measured["mAP@0"]
        assert measured.get("micro_F_open", 0) <= measured["micro_F"]
        assert measured["Brier"] == measured["Brier@15"] != measured["Brier@0"]
        assert measured["Brier"] < 0.01 and measured["micro_F"] >= measured["micro_F@0"]
    assert "Learning from answers" in (tmp_path / "report.html").read_text()
    with pytest.raises(tagjax.InputError, match="needs calibrate=True"):
        run(row("jec"), protocol="answers")
