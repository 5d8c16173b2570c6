"""The accelerator's branches, run on the CPU, and every kernel lowered for a GPU and a TPU."""

import contextlib
import functools
import gc
import sys
import weakref

import jax
import numpy as np
import pytest

import tagjax.lsr
from tagjax import types
from tagjax.api import runtime
from tagjax.methods.blend import names, visual
from tagjax.methods.calibration import answers as correction
from tagjax.numerics import batching, kernel, neighbors, projection, ridge, sharding
from tests.accelerator import as_on_accelerator
from tests.helpers import assert_lowers, clustered

FEATURES, TAGS = clustered()
BASELINES = "jec", "tagprop", "2pknn", "mbrm", "folksonomy", "lr", "sug", "tmc", "dlc", "linear"
BASELINES += ("vote_plus",)


ROW, INDEX, SQUARE = np.ones(8, np.float32), np.arange(8), np.eye(8, dtype=np.float32)
BY_SHAPES = {
    visual._vote_weights: (SQUARE,),
    names.fit: (SQUARE, SQUARE),
    names.match: (SQUARE, names.Names(SQUARE, ROW)),
    correction.correct: (SQUARE[:, :6], SQUARE, SQUARE),
    correction._fit: (SQUARE[:, :6], ROW, ROW, ROW, ROW),
    correction._select: (SQUARE[:, :6], ROW, correction.Posterior(ROW, SQUARE), ROW > 0, 2),
}
LOWERED_ELSEWHERE = {
    *(each.__name__ for each in BY_SHAPES),
    *("_solve_image", "_solve_tag", "group_threshold"),  # In test_problems.py.
    *("_distances", "_nearest"),  # With the baselines.
    "_unsolved",  # In a sweep.
    *("_prior_whitener", "_solve_whitened", "_map"),
}


@contextlib.contextmanager
def lowering(*packages):
    """Exports for a GPU and a TPU each kernel of `packages` that the block calls.

    Yields the names of those that have not been called.
    """
    jitted, sharded = type(jax.jit(abs)), sharding.sharded(1)(abs).__code__
    calls, unseen = {}, set()

    def spy(name, function, *arguments, **static):
        if not any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(arguments)):
            calls.setdefault(name, functools.partial(function, *arguments, **static))
        unseen.discard(name)
        return function(*arguments, **static)

    with pytest.MonkeyPatch.context() as patch:
        for module in [m for name, m in sys.modules.items() if name.startswith(packages)]:
            for key, value in list(vars(module).items()):
                if isinstance(value, jitted) or getattr(value, "__code__", None) is sharded:
                    unseen.add(name := f"{module.__name__.removeprefix('tagjax.')}.{key}")
                    patch.setattr(module, key, functools.partial(spy, name, value))
        yield unseen
    for call in calls.values():
        assert_lowers(call)


def fit_and_score(method, **options):
    """The model and its scores, of tagged and untagged images."""
    features, tags = np.r_[FEATURES, FEATURES[:8] + 0.1], np.r_[TAGS, 0 * TAGS[:8]]
    model = tagjax.fit(method, features, tags, **options)
    return model, tagjax.score(model, rows=range(110, 128))


def test_an_accelerator_gives_the_cpus_scores_and_gets_each_array_once():
    methods = "lsr", "blend"
    packages = (
        "tagjax.numerics",
        *(f"tagjax.methods.{method}." for method in (*methods, "calibration")),
    )
    with lowering(*packages) as unseen, as_on_accelerator():
        ours = [fit_and_score(method, chunk_size=128)[1] for method in methods]
    assert {name.split(".")[-1] for name in unseen} == LOWERED_ELSEWHERE
    for method, scores in zip(methods, ours, strict=True):
        np.testing.assert_allclose(scores, fit_and_score(method)[1], atol=5e-3)
        with as_on_accelerator() as sizes, runtime.compile_times() as compiles:
            model, _ = fit_and_score(method, chunk_size=128)
            sizes.clear()
            tagjax.score(model, rows=range(110, 128))
        assert not compiles and sizes and FEATURES.nbytes not in sizes  # The pool stayed there.


@pytest.mark.parametrize("function", BY_SHAPES, ids=lambda function: function.__name__)
def test_the_kernels_of_names_and_answers_lower(function):
    assert_lowers(functools.partial(function, *BY_SHAPES[function]))


@pytest.mark.filterwarnings("ignore:.* cannot leave an image out")
def test_every_kernel_of_the_baselines_lowers():
    with lowering("tagjax.methods.baselines", "tagjax.numerics.distances") as unseen:
        for method in BASELINES:
            tagjax.score(tagjax.fit(method, FEATURES, TAGS), FEATURES[:18], TAGS[:18])
    assert not unseen


def test_the_guard_refuses_an_upload_that_would_not_be_counted():
    with as_on_accelerator(), pytest.raises(Exception, match="Disallowed host-to-device"):
        list(batching.parallel_map(jax.jit(abs), [FEATURES]))


def test_anchored_ridge_needs_no_float64():
    units, tags = projection.normalize_rows(FEATURES - 3), types.as_tags(TAGS)
    fit = functools.partial(ridge.fit_anchored, units, tags, (0.4,), 30, np.arange(120))
    with lowering("tagjax.numerics.ridge"), as_on_accelerator(), batching.limit(64):
        on_device = fit()
    ours, expected = (ridge.predict(r, units, np.arange(120), TAGS) for r in (on_device, fit()))
    np.testing.assert_allclose(ours, expected, atol=1e-3)


def test_the_kernel_map_is_the_cpus_up_to_a_rotation():
    def products():
        fitted = kernel.fit_kernel_map({"x": FEATURES}, 5, np.arange(120))
        mapped = kernel.map_features(fitted, {"x": FEATURES})["features"]
        return mapped @ mapped.T

    with lowering("tagjax.numerics.kernel"), as_on_accelerator(), batching.limit(128):
        ours = products()
    np.testing.assert_allclose(ours, products(), atol=1e-3)


def test_a_pool_with_no_room_on_the_device_goes_in_batches(monkeypatch):
    model = tagjax.fit("lsr_img", FEATURES, TAGS)
    expected = tagjax.score(model, FEATURES[:3], TAGS[:3])
    monkeypatch.setattr(sharding, "_CPU_BYTES", -1)
    monkeypatch.setattr(neighbors, "_POOL_BLOCK", 60)
    np.testing.assert_allclose(tagjax.score(model, FEATURES[:3], TAGS[:3]), expected, atol=1e-5)


def test_a_devices_copy_goes_with_its_array():
    with as_on_accelerator() as sizes:
        uploaded = np.ones((64, 16), np.float32)
        assert sharding.resident(uploaded) is sharding.resident(uploaded)
        fetched = sharding.fetch(jax.jit(abs)(sharding.resident(uploaded)))
        assert isinstance(sharding.resident(fetched), jax.Array) and sum(sizes) == uploaded.nbytes
    with pytest.raises(ValueError, match="read-only"):
        uploaded[0] = 2
    copies = [weakref.ref(sharding.resident(array)) for array in (uploaded, fetched)]
    assert all(copy() is not None for copy in copies)
    del uploaded, fetched
    gc.collect()
    assert all(copy() is None for copy in copies)


def test_chunk_size_and_two_calls_in_flight_bound_an_accelerators_work():
    source = iter(range(1000))
    with as_on_accelerator():
        with batching.limit(10):
            assert sharding.batch(128, 2048) == 10 * sharding.local().size
        assert sharding.batch(128, 2048) == 2048 * sharding.local().size
        results = sharding.device_map(abs, source)
        assert next(results) == 0 and next(source) == 5
