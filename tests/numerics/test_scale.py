"""What large collections rest on, at small sizes."""

import gc
import weakref

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import tagjax
from tagjax import types
from tagjax.api import explanation
from tagjax.io import arrays
from tagjax.numerics import inverted_file, neighbors, normal_equations, sharding
from tests.helpers import as_lists, clustered

RNG = np.random.default_rng(0)


@pytest.fixture
def indexed(monkeypatch):
    pytest.importorskip("faiss")
    monkeypatch.setattr(inverted_file, "SMALLEST_POOL", 1000)
    monkeypatch.setattr(sharding, "choose", lambda for_cpu, _: for_cpu)


def recall(pool, k=200):
    rows = np.arange(0, len(pool), 97)
    found = neighbors.nearest(pool[rows], pool, k, exclude=rows)
    assert found.min() >= 0 and not (found == rows[:, None]).any()
    return np.mean(list(map(np.isin, np.argsort(cdist(pool[rows], pool))[:, 1 : k + 1], found)))


def test_an_index_finds_nearly_all_neighbours_and_goes_with_its_pool(indexed):
    pool = np.float32(
        np.repeat(RNG.normal(size=(30, 24)), 300, 0) * 2 + RNG.normal(size=(9000, 24))
    )
    assert recall(pool) >= 0.95
    index = weakref.ref(inverted_file.index_of(pool, 200, None).lists)  # It is not built again.
    del pool
    gc.collect()
    assert index() is None


def test_where_an_index_would_not_pay_the_search_is_exact(indexed):
    pool = RNG.standard_normal((3000, 64), np.float32)
    assert recall(pool) > 0.999 and inverted_file.index_of(pool, 200, None) is None


def test_the_reasons_for_a_common_tag_come_from_a_sample_and_the_neighbours(monkeypatch):
    model = tagjax.fit("jec", *clustered())
    wanted = [[3 * (image % 6), 18] for image in range(120)]

    def images():
        return [[why.images.tolist() for why in each] for each in tagjax.explain(model, wanted)]

    among_all = images()
    monkeypatch.setattr(explanation, "_MAX_POSITIVES", 4)
    assert images() == among_all
    monkeypatch.setattr(explanation, "_NEIGHBORS", 1)
    assert images() != among_all and all(len(rows) == 3 for each in images() for rows in each)


def test_mapped_features_are_not_copied_and_give_the_same_tags(tmp_path):
    features, tags = clustered()
    np.save(tmp_path / "x.npy", features)
    mapped = arrays.read_features(tmp_path / "x.npy", 120)
    on_disk, in_memory = (tagjax.fit("jec", x, tags) for x in (mapped, features))
    assert np.shares_memory(on_disk.features["features"], mapped)
    assert as_lists(tagjax.complete(on_disk, 2)) == as_lists(tagjax.complete(in_memory, 2))
    writable = np.load(tmp_path / "x.npy", mmap_mode="r+")
    assert not np.shares_memory(tagjax.fit("jec", writable, tags).features["features"], writable)


def test_sums_and_searches_over_40001_rows_match_numpy():
    """JAX 0.10.2 has got some reductions over more than 32,768 rows wrong on a CPU."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((40_001, 8), np.float32) + 1
    tags = types.as_tags(rng.random((40_001, 3)) < 0.2)
    gram, correlations = normal_equations.sums(abs, x, tags)
    np.testing.assert_allclose(gram, np.abs(x, dtype=float).T @ np.abs(x), rtol=1e-4)
    np.testing.assert_allclose(correlations, tags.T @ np.abs(x, dtype=float), rtol=1e-4)
    nearest = neighbors.exact(x[-3:], x, 5, np.full(3, -1))
    np.testing.assert_array_equal(nearest, np.argsort(cdist(x[-3:], x))[:, :5])
