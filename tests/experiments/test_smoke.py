"""Each folder's scripts import. Those with a peer that is slow to import are left to mypy."""

import subprocess
import sys

import pytest

from tests.helpers import ROOT

# Scripts share flag names, so each one's are removed before the next is imported.
IMPORT_ALL = """
import importlib, pkgutil, sys
from absl import flags

sys.modules |= dict.fromkeys(["torch", "transformers", "cvxpy", "sklearn", "playwright"])
for folder in sys.argv[1:]:
    for script in pkgutil.iter_modules([f"experiments/{folder}"], f"experiments.{folder}."):
        try:
            importlib.import_module(script.name)
        except ModuleNotFoundError as error:
            assert error.name.split(".")[0] not in ("tagjax", "experiments", "tests"), error
        else:
            print(folder)
        for flag in list(flags.FLAGS.flags_by_module_dict().get(script.name, [])):
            delattr(flags.FLAGS, flag.name)
"""
FOLDERS = ("benchmarks", "papers", "tools", "tuning")


@pytest.fixture(scope="module")
def imported():
    command = [sys.executable, "-c", IMPORT_ALL, *FOLDERS]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


@pytest.mark.parametrize("folder", FOLDERS)
def test_the_scripts_import(imported, folder):
    assert imported.returncode == 0 and folder in imported.stdout, imported.stderr
