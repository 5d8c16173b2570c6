"""Some cells of configs/owners.py, with the floors that docs/blend.md's figures must keep."""

import numpy as np
import pytest

import tagjax
from tagjax import types
from tagjax.runner.config import files
from tests.helpers import ROOT
from tests.not_visual import not_visual_share


def run(only, workdir, features=""):
    config = files.load(ROOT / "configs" / "owners.py")
    config.update(only=only, features=str(features))
    cells = tagjax.run(config, workdir)["cells"]
    return {name: cell["metrics"]["blend"] for name, cell in cells.items()}


def test_the_samples_cells(tmp_path):
    cells = run("sample-complete,sample-50", tmp_path)
    assert cells["sample-complete"]["added"] < 0.03
    assert cells["sample-50"]["F_at_half"] > 0.48 and cells["sample-50"]["ECE"] < 0.01


def test_cells_of_real_data(real_data, tmp_path):
    real_data("ucmerced")
    only = "ucmerced-complete,ucmerced-biased,weak-complete,weak-50"
    cells = run(only, tmp_path, real_data("reference"))
    assert cells["ucmerced-complete"]["added"] < 0.03 and cells["weak-complete"]["added"] < 0.06
    assert cells["ucmerced-biased"]["F_at_half"] > 0.78
    assert cells["weak-50"]["F_at_half"] > 0.8 * cells["weak-50"]["F_ceiling"]
    assert max(cell["ECE"] for cell in cells.values()) < 0.05


@pytest.mark.slow
def test_real_owners_get_few_camera_year_and_site_tags(real_data):
    features = np.load(real_data("reference") / "mirflickr_dinov2_small.npy")
    photos = tagjax.read("mirflickr")
    found = tagjax.complete(tagjax.fit("blend", features, photos.tags, photos.vocabulary))
    counts = np.bincount(types.flatten(found)[1], minlength=len(photos.vocabulary))
    assert counts.sum() > 5 * len(photos) and not_visual_share(counts, photos.vocabulary) < 0.005
