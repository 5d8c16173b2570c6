"""The scripts that run the papers' experiments and write their page."""

import json

import pytest
from absl import flags

from experiments import common
from experiments.papers import jobs, reproduce, results_page, sweeps
from tagjax import types
from tagjax.io import collect
from tagjax.methods import METHODS
from tagjax.runner.config import files
from tests.helpers import ROOT, clustered


def test_the_results_page_is_what_the_saved_results_give():
    saved = results_page.Saved.read(common.RESULTS)
    assert results_page.text(saved) == (results_page.DOCS / "results.md").read_text()
    assert all((name in saved) != bool(job.needs) for name, job in jobs.JOBS.items())
    for name, svg in results_page.figures(saved).items():
        assert "<svg" in svg and (common.FIGURES / f"{name}.svg").exists()


@pytest.mark.parametrize("name", jobs.JOBS)
def test_a_saved_result_is_of_its_jobs_config(name):
    job, path = jobs.JOBS[name], common.RESULTS / "papers" / f"{name}.json"
    wanted = common.rounded(job.resolve().to_dict())
    assert wanted["rows"] and path.exists() != bool(job.needs)
    if job.needs:
        return
    result = json.loads(path.read_text())
    saved = result["config"]
    assert saved.keys() >= {"source", "backbone", "protocol", "split", "num_seeds", "rows"}
    assert len(result["seeds"]) == wanted["num_seeds"]
    assert job.has(saved) and not job.has(saved | {"hidden": 0.9})


@pytest.mark.parametrize(
    ("name", "folder"),
    [("corel", "dinov2_small"), ("corel_annotation", "dinov2_small"), ("mirflickr", "mirflickr")],
)
def test_the_defaults_are_what_tuning_chose(name, folder):
    config = files.load(ROOT / f"configs/tune_{name}.py")
    assert config.split == "validation"
    for label, row in config.rows.items():
        chosen = json.loads((common.RESULTS / f"tuning/{folder}/{label}.json").read_text())
        assert len(chosen["trials"]) == 1 + sum(len(x) - 1 for x in row.search.values()) <= 16
        fixed = {"loss": label} if row.method == "linear" else {}
        if (name, label) == ("mirflickr", "lsr"):
            fixed = files.load(ROOT / "configs/lsr_mirflickr.py").rows.lsr.options.to_dict()
        options = METHODS[row.method].options
        if label != "tagvote":  # Its default k depends on the collection's size.
            assert options(**chosen["options"]) == options(**fixed)


def test_a_finished_job_is_not_run_again_unless_its_config_changes(tmp_path, monkeypatch, capsys):
    flags.FLAGS.mark_as_parsed()
    for seed, runs in ((0, True), (0, False), (1, True)):
        job = jobs.Job("lsr_tags_only", {"source": "sample", "num_seeds": 1, "seed": seed})
        monkeypatch.setitem(jobs.JOBS, "small", job)
        reproduce.run_missing(tmp_path, ["small"], tmp_path / "runs")
        assert ("small:" in capsys.readouterr().out) == runs


@pytest.mark.slow
def test_sweeps_move_the_result_and_compile_nothing(monkeypatch):
    features, tags = clustered()
    photos = collect.collect(
        {str(i): map(str, row.nonzero()[0]) for i, row in enumerate(tags)}, bytes
    )
    ends = {
        name: (*rest, values[:: len(values) - 1]) for name, (*rest, values) in sweeps.SWEEPS.items()
    }
    monkeypatch.setattr(sweeps, "SWEEPS", ends)
    curves = sweeps.run(photos, types.as_blocks(features), splits=1)["curves"]
    assert [curve["recompiled"] for curve in curves.values()] == [0] * 7
    ((free, crushed),) = curves["xi"]["AR@2"]
    assert free > crushed
