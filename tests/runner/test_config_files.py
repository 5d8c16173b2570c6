"""Configs from files, and the command line's overrides."""

import json
import sys

import pytest

import tagjax
from tagjax.config import experiment, grid, row
from tagjax.runner.config import command_line, files

pytestmark = pytest.mark.usefixtures("no_plots")
OWN = """
from tagjax.config import experiment, grid, row
from counting_method import fit, score

def get_config():
    rows = [row((fit, score), power=grid(-1, 1)), row("most_frequent", "a b.c")]
    return experiment(rows=rows, num_seeds=1, **{table})
"""
CELL = """
from flax import nnx
from tagjax import config, ria

ria.CELLS["mine"] = nnx.SimpleCell
get_config = lambda: config.experiment("sample", [config.row("ria", cell="mine")])
"""
SIBLING = """
import numpy as np

def fit(features, tags, power):
    return tags.sum(axis=0) ** float(power)

def score(counts, features, known):
    return np.tile(counts, (known.shape[0], 1))
"""


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def test_a_config_imports_its_sibling_and_its_json_runs_again(table, tmp_path):
    (tmp_path / "counting_method.py").write_text(SIBLING)
    (tmp_path / "own.py").write_text(OWN.format(table=table))
    first = tagjax.run(tmp_path / "own.py", tmp_path / "run")
    again = tagjax.run(tmp_path / "run/config.json", tmp_path / "again")
    assert (first["metrics"], first["config"]) == (again["metrics"], again["config"])
    (tmp_path / "own.py").unlink()
    with pytest.raises(tagjax.InputError, match=r"needs .*own\.py, which is gone"):
        tagjax.run(tmp_path / "run/config.json")


def test_a_runs_json_finds_a_cell_that_its_config_registered(tmp_path, monkeypatch):
    monkeypatch.setitem(tagjax.ria.CELLS, "mine", None)
    (path := tmp_path / "own.py").write_text(CELL)
    config = files.load(path)
    (tmp_path / "config.json").write_text(json.dumps(files.as_json(config.to_dict())))
    del tagjax.ria.CELLS["mine"]
    assert files.load(tmp_path / "config.json") == config and "mine" in tagjax.ria.CELLS
    before = files.own_code_digest(config)
    assert files.own_code_digest(config) == before
    path.write_text(CELL.replace("SimpleCell", "GRUCell"))
    assert files.own_code_digest(config) != before


def test_an_error_in_a_config_has_its_line(tmp_path):
    (tmp_path / "bad.py").write_text("def get_config():\n    return {}['key']\n")
    with pytest.raises(tagjax.InputError, match=r"bad\.py, line 2: KeyError"):
        files.load(tmp_path / "bad.py")


def override(config, *flags):
    return command_line.apply(config, ["main", *flags])[1:]


def test_each_kind_of_documented_override():
    config = experiment("sample", [row("lsr"), row("ria")], showcase=["lsr"])
    flags = "--config.wordnet --config.seed 3 --config.weights= --config.coordinator=10.0.0.1:8476"
    flags += " --config.rows.ria.options.cell=gru --config.rows.lsr.propensity=0.9"
    flags += " --config.showcase=ria --config.propensities=0.9 --noconfig.rows.ria.options.refit"
    assert not override(config, *flags.split())
    assert (config.wordnet, config.seed, config.coordinator) == (True, 3, "10.0.0.1:8476")
    assert (config.showcase, config.propensities) == (("ria",), (0.9,))
    assert config.rows.ria.options.cell == "gru" and not config.rows.ria.options.refit
    assert config.rows.lsr.propensity == 0.9 and config.rows.ria.propensity is None


@pytest.mark.parametrize("label", ["2pknn", "lsr delta=0.5", "a.options.k"])
def test_any_label_takes_an_override(label):
    config = experiment("sample", [row("2pknn", label, k=grid(1, 2)), row("jec", "a")])
    assert override(config, f"--config.rows.{label}.options.k=3", "-v") == ["-v"]
    assert config.rows[label].options.k == 3 and "search" not in config.rows[label]
    override(config, f"--config.rows.{label}.search.w=1,5")
    assert config.rows[label].search.w == (1, 5)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("rows.own.options.hidden=3", "hidden"),
        ("rows.jec.options.kk=3", "kk"),
        ("rows.other.top=3", "other"),
        ("seed=one", "config.seed=one"),
    ],
)
def test_a_bad_override_is_named(flag, message):
    own = lambda features, tags, hidden=1: 0, lambda *_: 0
    config = experiment("sample", [row(own, "own"), row("jec")])
    with pytest.raises(tagjax.InputError, match=message):
        override(config, f"--config.{flag}")
