"""The names of stored arrays, which are the format of saved models."""

from typing import NamedTuple

import numpy as np
import pytest

import tagjax
from tagjax.io.storage import model_files, trees
from tests.helpers import FIXTURES


class Inner(NamedTuple):
    scale: float


class Outer(NamedTuple):
    plain: int
    inner: Inner | None
    blocks: dict[str, np.ndarray]


@pytest.mark.parametrize(("inner", "names"), [(Inner(0.5), {"x/inner/scale"}), (None, set())])
def test_an_array_is_stored_under_its_path(inner, names):
    value = Outer(3, inner, {"a": np.array(7)})
    arrays = trees.flatten(value, "x")
    assert arrays.keys() == {"x/plain", "x/blocks/a"} | names
    assert trees.rebuild(Outer, arrays, "x") == value


@pytest.mark.parametrize("saved", sorted(FIXTURES.glob("model_v3_*")), ids=lambda path: path.name)
def test_a_released_model_is_saved_again_under_the_same_names(saved, tmp_path):
    tagjax.save(tagjax.load(saved), tmp_path, context=True)
    np.testing.assert_equal(model_files.read(tmp_path)[1], model_files.read(saved)[1])
