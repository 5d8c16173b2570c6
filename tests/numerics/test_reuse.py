import collections
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse

import tagjax
from tagjax import lsr, methods
from tagjax.methods.lsr import image_solver, tag_solver
from tagjax.numerics import distances, neighbors, projection, reuse
from tagjax.numerics.reuse import reusing
from tests.helpers import clustered
from tests.peers import image_peers, tag_peers

FEATURES, TAGS = clustered()
NEIGHBORS = np.tile(np.arange(100), (6, 1))
IMAGES = FEATURES[100:106] - 3, TAGS[100:106], FEATURES[:100] - 3, TAGS[:100], NEIGHBORS


def score(method, **options):
    model = tagjax.fit(method, FEATURES[:100], TAGS[:100], **options)
    return tagjax.score(model, FEATURES[100:], TAGS[100:])


@pytest.fixture
def work(monkeypatch):
    """A function that gives the names of the costly steps that ran since it was last called."""
    ran = set()

    def spy(module, name):
        function = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, **k: ran.add(name) or function(*a, **k))

    spy(projection, "_principal_axes"), spy(neighbors, "_search"), spy(distances, "_distances")
    spy(image_solver, "_solve_batch")
    spy(tag_solver, "make_blocks"), spy(tag_solver, "_solve_shares")
    return lambda: {ran.pop() for _ in range(len(ran))}


@pytest.fixture
def doubled():
    """A reused function, which counts its calls."""
    calls = collections.Counter()

    @reuse.reused
    def double(array):
        calls["double"] += 1
        return 2 * array

    return double, calls


def test_a_change_repeats_only_the_work_that_it_touches(work):
    with reusing():
        score("lsr"), work()
        for options, expected in [
            ({"delta": 0.5, "rho": 0.2}, set()),
            ({"xi": 1.0}, {"_solve_shares"}),
            ({"lam": 1.0}, {"_solve_batch"}),
        ]:
            score("lsr", **options)
            assert work() == expected
        score("jec"), work()
        score("jec", k=3), score("mbrm")
        assert not work()
    score("lsr")
    assert len(work()) == 5


@pytest.mark.parametrize(
    "method",
    [m if m == "lsr" else pytest.param(m, marks=pytest.mark.slow) for m in methods.METHODS],
)
def test_scores_equal_those_of_a_cold_run(method):
    options = {"epochs": 2, "kernel": 8} if method == "ria" else {}
    expected = score(method, **options)
    with reusing():
        for _ in range(2):
            np.testing.assert_allclose(score(method, **options), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["lam", "mu", "omega", "nu"])
def test_images_reach_the_optimum_in_fewer_steps_from_the_last_penalty(name):
    penalties = {"lam": 1.0, "mu": 0.3, "omega": 1.0, "nu": 0.5}
    with reusing():
        lsr.solve_images(*IMAGES, **penalties | {name: 1.2 * penalties[name]})
        warm = lsr.solve_images(*IMAGES, **penalties)
    assert warm.steps.sum() < lsr.solve_images(*IMAGES, **penalties).steps.sum()
    problem = image_peers.Problem.of(IMAGES[0][0], IMAGES[1][0], *IMAGES[2:4], **penalties)
    optimum = image_peers.clarabel(problem)[0]
    assert problem.objective(warm.alpha[0], warm.beta[0]) <= (1 + 1e-4) * optimum


def test_tags_reach_the_optimum_in_fewer_steps_from_the_last_penalty():
    tags, columns = sparse.csr_array(TAGS), np.arange(19)
    with reusing():
        lsr.solve_tags(tags, 2.5)
        warm = lsr.solve_tags(tags, 2.0)
    assert warm.steps.sum() < lsr.solve_tags(tags, 2.0).steps.sum()
    exact = np.stack(list(tag_peers.gram_loop(tags, columns, 2.0, 1e-8)), axis=1)
    ours, optima = (
        tag_peers.objectives(tags, gamma, columns, 2.0)
        for gamma in (warm.gamma.toarray()[:, columns], exact)
    )
    assert (ours <= (1 + 1e-4) * optima).all()


@pytest.mark.parametrize(
    "first, second",
    [({}, {"mu": 0, "nu": 0}), ({}, {"max_steps": 3}), ({"lam": 3, "max_steps": 3},) * 2],
)
def test_no_solve_starts_from_one_that_would_change_its_answer(first, second):
    second = second | {"lam": 1}
    with reusing():
        lsr.solve_images(*IMAGES, **first)
        ours = lsr.solve_images(*IMAGES, **second)
    np.testing.assert_array_equal(ours[:2], lsr.solve_images(*IMAGES, **second)[:2])


def test_arguments_are_known_by_their_content(doubled):
    (double, calls), array = doubled, np.arange(6)
    view = array[:]
    view.flags.writeable = False
    with reusing():
        double(array), double(array.copy()), double(view)
        assert calls["double"] == 1
        array[0] = 7
        assert double(array)[0] == double(view)[0] == 14
        assert double(array.reshape(2, 3)).shape == (2, 3)
        assert double(array.view(float)).dtype == float


def test_a_caller_cannot_change_what_the_next_one_gets(doubled):
    double, _ = doubled
    with reusing():
        with pytest.raises(ValueError, match="read-only"):
            double(np.ones(3))[0] = 0
        for _ in range(3):
            matrix = double(sparse.csr_array(np.eye(2)))
            assert matrix.sum() == 4
            matrix.data[:] = 0


def test_a_nested_block_shares_and_another_thread_does_not(doubled):
    double, calls = doubled
    with reusing(), ThreadPoolExecutor(1) as pool:
        double(1)
        with reusing():
            double(1)
        assert calls["double"] == 1
        pool.submit(double, 1).result()
    assert double(np.ones(1)).flags.writeable and calls["double"] == 3


def test_the_bulkiest_kind_makes_room_by_forgetting_its_oldest():
    with reusing(max_bytes=1000):
        memo = reuse.memo()
    memo.keep("small", 0, np.zeros(100, np.uint8))
    memo.keep("too large", 0, np.zeros(1001, np.uint8))
    for key in range(10):
        memo.keep("bulky", key, np.zeros(300, np.uint8))
        memo.recall("bulky", 0)
    assert [key for key in range(10) if memo.recall("bulky", key) is not None] == [0, 8, 9]
    assert memo.recall("small", 0) is not None and memo.recall("too large", 0) is None
