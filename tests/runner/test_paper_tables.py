"""Tables for a paper, judged by the programs that read them."""

import csv
import io
import shutil
import subprocess

import pytest

import tagjax
from tagjax.config import experiment, row
from tests.helpers import ROOT

pytestmark = pytest.mark.usefixtures("no_plots")
HOSTILE = "=[λ] 100% & $a_b^{c}$ \\input{x} #~|<>"


@pytest.fixture
def results(table, tmp_path):
    rows = [row("most_frequent", HOSTILE), row("jec", k=5), row("jec", "jec again", k=6)]
    return tagjax.run(experiment(rows=rows, **table, num_seeds=1, hidden=1.0), tmp_path)


def test_tables_mark_the_best_and_its_ties_under_a_true_caption(results, tmp_path):
    caption, *_, worst, first, second = (tmp_path / "table.md").read_text().splitlines()
    assert "100%" not in caption and "keeps one" in caption
    assert "**" in first + second and "*" in first and "*" in second and "*" not in worst
    text = (tmp_path / "table.csv").read_text("utf-8-sig")
    lines = list(csv.DictReader(io.StringIO(text)))
    assert lines[0]["method"] == f"'{HOSTILE}" and float(lines[0]["mAP p"]) < 0.05
    assert float(lines[1]["mAP"]) == pytest.approx(results["metrics"]["jec"]["mAP"], 1e-5)
    page = (tmp_path / "report.html").read_text()
    assert page.index("jec again") < page.index("100% &amp;")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex with booktabs")
def test_latex_compiles(results, tmp_path):
    both = tagjax.table(results, tmp_path, format="latex", measures=["mAP"], names=[HOSTILE, "b"])
    body = rf"\begin{{document}}\input{{table}}{both}\end{{document}}"
    (tmp_path / "paper.tex").write_text(rf"\documentclass{{article}}\usepackage{{booktabs}}{body}")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout


def test_the_first_releases_results_and_config_still_open(tmp_path):
    old = ROOT / "tests/fixtures/run_v1/results.json"
    line = tagjax.table(old).splitlines()[-1]
    again = tagjax.run(old, tmp_path)["metrics"]["most_frequent"]
    assert f"{again['AR@2']:.3f}" in line


def test_the_manuals_config_tunes_and_tests_three_methods(table, tmp_path, monkeypatch):
    page = (ROOT / "docs/experiments.md").read_text().partition("## Your own method")[2]
    code = page.split("```")[1].removeprefix("python\n")
    assert len(code.splitlines()) < 25
    header, *lines = (tmp_path / "tags.csv").read_text().splitlines()
    lines = [f"{x},{('train', 'train', 'val', 'test')[i // 30]}" for i, x in enumerate(lines)]
    (tmp_path / "tags.csv").write_text("\n".join([f"{header},split", *lines]))
    (tmp_path / "paper.py").write_text(code)
    monkeypatch.chdir(tmp_path)
    results = tagjax.run("paper.py")
    assert [len(search["trials"]) for search in results["searches"].values()] == [4, 4, 4]
    assert (results["sizes"]["fitted"], results["sizes"]["measured"]) == (90, 30)
    assert "{ridge} &" in (tmp_path / "runs/paper/table.tex").read_text()
