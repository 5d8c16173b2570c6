"""`tagjax evaluate`, its folds and its near-duplicates, on generated collections."""

import re

import numpy as np
import pytest

from tagjax import InputError, methods, types
from tagjax.evaluation import cross_validation
from tagjax.library.learning import evaluation, evaluation_report, near_duplicates
from tests.commands import CHEAP, clusters, command, in_tmp_path, write_table  # noqa: F401
from tests.helpers import clustered


def bursts(count=30, frames=4):
    """Features of unrelated scenes, each in several frames, and each frame's scene."""
    rng = np.random.default_rng(0)
    scenes = np.repeat(np.arange(count), frames)
    return rng.normal(size=(count, 32))[scenes] + 0.1 * rng.normal(size=(len(scenes), 32)), scenes


def rows_of(text, label):
    """The cells after `label`, in each row of a table that has it in one of two first columns."""
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines()]
    return [row[row.index(label) + 1 :] for row in rows if label in row[:2]]


def groups_of(features):
    return near_duplicates.group(near_duplicates.unit_points(types.as_blocks(features)))


def test_a_burst_is_a_group_and_a_subject_is_not():
    features, scenes = bursts()
    np.testing.assert_array_equal(groups_of(features), scenes)
    subjects = bursts(count=3, frames=40)[0]
    subjects[1] = subjects[0]
    groups = groups_of(subjects)
    assert groups[0] == groups[1] and np.bincount(groups).max() <= 12


def test_folds_measure_each_tagged_image_once_and_keep_groups_together():
    scenes = bursts()[1]
    tags = types.as_tags(np.random.default_rng(0).random((120, 6)) < 0.3)
    folds = list(cross_validation.folds(tags, scenes))
    measured = np.concatenate([fold.untagged.query for fold in folds])
    assert sorted(measured) == np.flatnonzero(types.counts(tags)).tolist()
    for trial in (trial for fold in folds for trial in fold):
        assert not set(scenes[trial.train]) & set(scenes[trial.query])
        assert (trial.known + trial.truth != tags[trial.query]).nnz == 0
        assert types.counts(trial.truth).all()


def test_shares_by_hand():
    found = types.Suggestions([np.array([0, 1]), np.array([0]), np.array([], int)], [])
    counts = cross_validation.count(found, types.as_tags([[1, 0, 0], [0, 1, 0], [0, 1, 1]]))
    results = {"untagged": {"m": evaluation_report.Check(counts, 1, {"AP@2": 0.25, "AR@2": 0.5})}}
    assert rows_of(evaluation_report.checks(results, 2, None, True), "m") == [["25%", "50%", "33%"]]
    assert [x.tolist() for x in counts[1:]] == [[1, 2, 1], [2, 1, 0], [1, 0, 0]]


def test_it_reports_each_method_and_kind_of_image_on_one_screen(tmp_path):
    write_table(tmp_path / "t.jsonl", *clusters())
    flags = "--features=t.npy", "--method=jec,most_frequent", "--top=3", "--ignore_tags=b5"
    out = command("evaluate", "t.jsonl", *flags).out
    assert "113 partly tagged" in out and "114 untagged" in out and len(out.splitlines()) < 30
    recalls = {x: [int(row[1][:-1]) for row in rows_of(out, x)] for x in ("jec", "most_frequent")}
    assert min(recalls["jec"]) > 95 and max(recalls["most_frequent"]) < 30 and "AR@3" in out


def test_it_says_how_complete_the_tags_are_and_how_many_suggestions_will_be_right():
    features, fits = clustered(600)
    fits[:, 18] = 0
    given = fits * (np.random.default_rng(0).random(fits.shape) < 0.6)
    absent = (fits - given) * (np.arange(20) == 0)  # The owner says that tag 0 is complete.
    tags, absent = types.as_tags(given), types.as_tags(absent)
    arguments = ["tagvote"], {"features": features}, tags, [f"t{i}" for i in range(20)]
    text = evaluation.report(*arguments, absent=absent, by_tag=True)
    assert abs(int(re.search(r"seems that (\d+)%", text)[1]) - 60) <= 5
    ((suggestions, _, right),) = rows_of(text, "0.5")
    assert int(suggestions) == pytest.approx((fits - given).sum() - absent.nnz, rel=0.1)
    assert int(right[:-1]) > 85
    assert rows_of(text, "t0")[0][1] == "0" and int(rows_of(text, "t1")[0][1]) > 20
    assert [rows_of(text, tag)[0][-1] for tag in ("t1", "t19")] == ["yes", "no"]
    assert all(row[-1] != "0%" for row in rows_of(text, "tagvote"))  # Its share of refused tags.


def test_bursts_do_not_flatter_it(tmp_path):
    features, scenes = bursts()
    tagged = {f"{i}.jpg": [f"scene {scene}", f"day {scene}"] for i, scene in enumerate(scenes)}
    write_table(tmp_path / "t.jsonl", tagged, features)
    done = command("evaluate", "t.jsonl", "--features=t.npy", "--method=jec")
    assert [row[1] for row in rows_of(done.out, "jec")] == ["0%", "0%"]
    assert "120 have some" in done.out and "(30 without near-duplicates)" in done.err


@pytest.mark.parametrize(("count", "status"), [(9, 2), (10, 0)])
def test_too_few_tags_is_said_plainly(tmp_path, count, status):
    write_table(
        tmp_path / "t.jsonl", {f"{i}.jpg": ["a", "b"][: 2 * (i < count)] for i in range(40)}
    )
    done = command("evaluate", "t.jsonl", CHEAP, status=status)
    assert f"With {count} tagged images there are too few" in done.err


def test_a_method_that_refuses_is_left_out(tmp_path, monkeypatch):
    def refuse(*_):
        raise InputError("It is too large.")

    monkeypatch.setitem(methods.METHODS, "lsr", methods.METHODS["lsr"]._replace(fit=refuse))
    tagged = {f"{i}.jpg": ["a", "b", "c"][: 1 + (i < 120) + (i < 40)] for i in range(200)}
    write_table(tmp_path / "t.jsonl", tagged, np.random.default_rng(0).normal(size=(200, 64)))
    given = "evaluate", "t.jsonl", "--features=t.npy"
    done = command(*given, "--method=lsr,most_frequent", "--top=3")
    assert "What most_frequent would suggest" in done.out
    assert "Left out lsr: It is too large." in done.err
    assert "too large" in command(*given, "--method=lsr", status=2).err
