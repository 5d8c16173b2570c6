import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import tagjax
from tagjax import types
from tagjax.methods.contract import Training
from tagjax.methods.ria import sequences, training
from tagjax.methods.ria.options import ORDERS, Options
from tagjax.methods.ria.weights import weights_of
from tests.helpers import clustered

FEATURES, TAGS = clustered()
DATA = Training({"features": FEATURES}, types.as_tags(TAGS), tuple(map(str, range(20))), 0)
TINY = {"hidden": 24, "embedding": 8, "epochs": 8, "learning_rate": 0.02}
rng = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        ("rare_first", "sky Zoo ant"),
        ("frequent_first", "ant Zoo sky"),
        ("dictionary", "ant sky Zoo"),
    ],
)
def test_orders_by_hand(order, expected):
    names, tags = ["Zoo", "sky", "ant"], types.as_tags([[1, 1, 1], [1, 0, 1], [0, 0, 1]])
    ordered = sequences.sequences(tags, sequences.tag_ranks(order, tags, names), rng)
    assert " ".join(names[tag] for tag in ordered[0, :3]) == expected
    assert ordered[2].tolist() == [2, 3, 3, 3]


def test_tags_named_by_index_sort_as_numbers():
    assert sequences.tag_ranks("dictionary", DATA.tags, DATA.vocabulary).tolist() == list(range(20))


@pytest.mark.parametrize(("order", "changes"), [("random", False), ("reshuffled", True)])
def test_a_random_order_is_drawn_once_unless_reshuffled(order, changes):
    run = training.Run(DATA, Options(order=order))

    def first_tags(epoch):
        ((rows,), (targets,)), _ = run.batches(run.everything, epoch, 120)
        return targets[np.argsort(rows), 0]

    assert len(set(first_tags(0))) > 12
    assert (first_tags(0) != first_tags(1)).any() == changes


@given(arrays(bool, (23, 9)), st.integers(1, 30))
def test_an_epoch_has_every_image_once_within_its_packing(tags, size):
    tags[:, 0] |= ~tags.any(axis=1)
    ordered = sequences.sequences(types.as_tags(tags), np.arange(9), np.random.default_rng(0))
    (rows, targets), packing = sequences.batches(ordered, 9, size, np.random.default_rng(0))
    real = targets[..., 0] >= 0
    assert sorted(rows[real]) == list(range(23)) and rows.shape[1] <= size
    np.testing.assert_array_equal(targets[real], ordered[rows[real]])
    for batch, is_real in zip(targets, real, strict=True):
        lengths = ((batch != 9).sum(axis=1) + 1) * is_real
        assert all((lengths[width:] <= step).all() for step, width in enumerate(packing.widths))
        assert len(np.unique(batch[is_real])) <= packing.distinct


@pytest.mark.parametrize(
    "options",
    [{"order": order} for order in ORDERS] + [{"kernel": 16, "decoding": "marginal"}],
    ids=str,
)
def test_it_learns_the_tags_and_when_to_stop(options):
    features, tags = clustered(18, seed=1)
    model = tagjax.fit(
        "ria", FEATURES, TAGS * (np.arange(20) < 18), **TINY | {"epochs": 16} | options
    )
    found = tagjax.predict(model, features)
    right = [
        set(ours) == set(np.flatnonzero(row[:18]))
        for ours, row in zip(found.tags, tags, strict=True)
    ]
    assert np.mean(right) > 0.85


def test_the_best_epoch_on_validation_images_is_kept_and_then_trained_again():
    run = training.Run(DATA, Options(**TINY, refit=False))
    assert len(run.validation) == 13 and not set(run.validation) & set(run.fitting)
    scripted = [{"F_per_class": f, "loss": loss} for f, loss in ((0.1, 1), (0.5, 3), (0.5, 2))]
    scripted += [{"F_per_class": 0.4, "loss": 0}] * 5

    def epochs(run):
        measures = iter(scripted)
        return list(run.epochs(run.start(), agree=lambda _: next(measures)))

    history = epochs(run)
    np.testing.assert_equal(
        *(jax.device_get(weights_of(x)) for x in (history[-1].result, history[2].state.result))
    )
    refitted = epochs(training.Run(DATA, Options(**TINY)))
    assert len(refitted) == 8 + 3 and refitted[-1].state.steps == 3 * 15


def test_the_seed_decides_the_model():
    def scores(seed):
        return tagjax.score(tagjax.fit("ria", FEATURES, TAGS, seed=seed, **TINY), FEATURES[:3])

    assert (scores(1) == scores(1)).all() and (scores(1) != scores(2)).any()


@pytest.mark.parametrize("rate", [1e3, 1e30])
def test_a_diverging_loss_stops(rate):
    with pytest.raises(tagjax.InputError, match=r"diverged in epoch 1.*Lower learning_rate"):
        tagjax.fit("ria", FEATURES, TAGS, **TINY | {"learning_rate": rate})
