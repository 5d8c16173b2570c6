"""The notebooks' cells run in order on the sample, and store no output."""

import subprocess
import sys

import matplotlib
import nbformat
import pytest

import tagjax
from tagjax import backbones
from tagjax.evaluation import annotation_metrics, completion_metrics
from tests.helpers import ROOT

NOTEBOOKS = ROOT / "notebooks"
pytestmark = pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")


def run(name, folder, monkeypatch):
    notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=4)
    nbformat.validate(notebook)
    matplotlib.use("agg")
    monkeypatch.chdir(folder)
    scope = {}
    for cell in notebook.cells:
        if cell.cell_type == "code":
            assert not cell.outputs and cell.execution_count is None
            exec(cell.source, scope)
    return scope


@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_clone_beside_the_notebook_is_not_taken_for_an_install(path, tmp_path):
    (tmp_path / "tagjax").mkdir()
    cell = nbformat.read(path, as_version=4).cells[0].source
    code = f"import subprocess; subprocess.run = lambda line, check: print(*line)\n{cell}"
    bare = [sys.executable, "-E", "-S", "-c", code]  # Without the installed packages.
    assert subprocess.check_output(bare, cwd=tmp_path, text=True).endswith("install --quiet ..\n")


@pytest.mark.slow
def test_lsr_and_ria(tmp_path, monkeypatch):
    scope = run("lsr_and_ria", tmp_path, monkeypatch)
    test, own = scope["test"], scope["own"]
    assert own.converged.all() and own.x.min() == 0 and own.x.any(axis=1).mean() > 0.9
    assert completion_metrics(scope["found"], scope["hidden"][test])["AR@2"] > 0.4
    assert annotation_metrics(scope["written"], scope["photos"].tags[test])["F"] > 0.15


def test_your_own_folder(tmp_path, monkeypatch):
    try:
        backbones.find("dinov2_small").release.find(None)
    except tagjax.InputError as error:
        pytest.skip(str(error))
    scope = run("your_own_folder", tmp_path, monkeypatch)
    assert scope["applied"] == len(scope["rows"]) > 30
    assert (tagjax.read(tmp_path / "clipart").tags != scope["photos"].tags).nnz == 0


def test_a_new_method(tmp_path, monkeypatch):
    scope = run("a_new_method", tmp_path, monkeypatch)
    low, high = scope["results"]["intervals"]["ridge"]["MRR"]
    assert 0.4 < low < high < 1 and r"\toprule" in scope["latex"]


@pytest.mark.slow
def test_curate_a_data_set(tmp_path, monkeypatch):
    scope = run("curate_a_data_set", tmp_path, monkeypatch)
    assert scope["mended"] > scope["is_planted"].sum() / 3
    is_test = scope["is_test"]
    assert scope["fixed"][is_test].equals(scope["frame"][is_test])
