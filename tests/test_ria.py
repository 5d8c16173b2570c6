"""The public module, which is also what `fit` runs."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import tagjax
from tagjax import ria
from tagjax.methods.ria import objective, sequences, weights
from tests.helpers import FIXTURES, clustered

N = 20
FEATURES, TAGS = clustered(13)
FEATURES = FEATURES - 3
TAGS[::4, :18] *= np.arange(18) % 3 == 0  # So that lengths differ.
TARGETS = ria.ordered_tags(TAGS)
TOKENS = np.c_[np.full(13, N), TARGETS[:, :-1]]

logits_of = jax.jit(lambda module: module(FEATURES, TOKENS))


@functools.cache
def decoder(cell="lstm", dtype="float32"):
    """With NumPy's random weights, which need no compiling. No bias is zero."""
    shapes = nnx.eval_shape(lambda: ria.Decoder(16, N, 12, 6, cell=cell, dtype=dtype))
    rng = np.random.default_rng(0)
    return jax.tree.map(lambda w: jax.device_put(rng.normal(0, 0.3, w.shape)), shapes)


def flat(tree):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])


def test_the_logits_are_the_papers_equations():
    w = jax.device_get(weights.weights_of(decoder()))
    h, c, expected = FEATURES @ w["image/kernel"] + w["image/bias"], 0, []
    for token in TOKENS.T:
        gates = w["embed/embedding"][token] @ w["input/kernel"] + h @ w["recurrent/kernel"]
        i, f, g, o = np.split(gates + w["input/bias"], 4, axis=1)
        c = c / (1 + np.exp(-f)) + np.tanh(g) / (1 + np.exp(-i))
        h = np.tanh(c) / (1 + np.exp(-o))
        hidden = np.maximum(h @ w["head/kernel"] + w["head/bias"], 0)
        expected.append(hidden @ w["output/kernel"] + w["output/bias"])
    np.testing.assert_allclose(logits_of(decoder()), np.stack(expected, 1), atol=1e-5)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_jvp_matches_finite_differences(dtype):
    def along(module, step):
        moved = jax.tree.map(lambda w: w + step * jnp.cos(9 * w), module)
        return ria.loss(moved, FEATURES * (1 + step), TARGETS)

    slope = jax.jit(lambda m: jax.jvp(functools.partial(along, m), (0.0,), (1.0,))[1])
    ends = [float(jax.jit(along)(decoder(), step)) for step in (-1e-3, 1e-3)]
    assert slope(decoder(dtype=dtype)) == pytest.approx((ends[1] - ends[0]) / 2e-3, rel=0.03)


class Plain(ria.CELLS["lstm"]):
    """The same cell, which `Decoder` scans with no shortcut."""


@pytest.mark.parametrize("any_order", [False, True])
def test_packing_and_the_lstms_shortcuts_change_no_value_or_gradient(any_order):
    batches, packing = sequences.batches(TARGETS, N, 7, np.random.default_rng(0))
    rows, targets = min(zip(*batches, strict=True), key=lambda batch: batch[1].min())
    real = rows[targets[:, 0] >= 0]
    assert len(set(packing.widths)) > 1 and len(real) < len(rows)

    def gradient(module, rows, targets, **options):
        loss = functools.partial(ria.loss, any_order=any_order, **options)
        return flat(jax.jit(jax.value_and_grad(loss))(module, FEATURES[rows], targets))

    packed = gradient(decoder(), rows, targets, packing=packing)
    np.testing.assert_allclose(packed, gradient(decoder(Plain), real, TARGETS[real]), atol=1e-5)


def test_any_order_spreads_a_steps_target_over_the_tags_that_remain():
    log_p = jax.nn.log_softmax(
        jax.jit(ria.Decoder.__call__)(decoder(), FEATURES[:1], np.array([[N, 4, 7, N]]))
    )
    by_hand = -((log_p[0, 0, 4] + log_p[0, 0, 7]) / 2 + log_p[0, 1, 7] + log_p[0, 2, N])
    loss = jax.jit(functools.partial(ria.loss, any_order=True))
    assert loss(decoder(), FEATURES[:1], np.array([[4, 7, N, N]])) == pytest.approx(
        float(by_hand), 1e-5
    )


def test_the_module_steps_as_it_scans():
    carry, logits = jax.jit(ria.Decoder.start)(decoder(), FEATURES)
    for step, expected in enumerate(np.asarray(logits_of(decoder())).swapaxes(0, 1)):
        np.testing.assert_allclose(logits, expected, atol=1e-5)
        carry, logits = jax.jit(ria.Decoder.step)(decoder(), carry, TARGETS[:, step])


def test_an_edit_of_the_loss_and_the_lstm_reaches_fit_and_decoding(monkeypatch):
    def forgetful(cell, carry, inputs):
        return nnx.OptimizedLSTMCell.__call__(cell, jax.tree.map(jnp.zeros_like, carry), inputs)

    def other_first_tag(decoder, features, targets, *arguments, loss=ria.loss, **options):
        return loss(decoder, features, jnp.where(targets == 0, 5, targets), *arguments, **options)

    monkeypatch.setattr(ria.CELLS["lstm"], "__call__", forgetful)
    monkeypatch.setattr(objective, "loss", other_first_tag)
    options = {"hidden": 11, "embedding": 5, "learning_rate": 0.05}  # Sizes that compile anew.
    scores = tagjax.score(tagjax.fit("ria", FEATURES, np.eye(N)[[0] * 13], **options), FEATURES)
    assert (scores.argmax(axis=1) == 5).all() and np.ptp(scores, axis=0).max() < 1e-6


def test_a_released_lstm_has_the_scores_that_it_had():
    saved, (features, tags) = FIXTURES / "model_v2_ria", clustered(12)
    scores = tagjax.score(tagjax.load(saved), features + 0.1, tags * (np.arange(20) % 3 == 0))
    np.testing.assert_allclose(scores, np.load(saved / "expected.npy"), atol=2e-5)


def test_any_optimizer_trains_any_cell_to_emit_the_tags_in_order():
    module = decoder(nnx.GRUCell)
    optimizer = optax.chain(optax.adamw(0.03), optax.contrib.reduce_on_plateau())  # Takes the loss.
    state = jax.jit(optimizer.init)(module)
    for _ in range(200):
        module, state, _ = ria.train_step(module, optimizer, state, FEATURES, TARGETS)
    found = ria.decode(module, FEATURES, beam=3, max_tags=TARGETS.shape[1])
    np.testing.assert_array_equal(found, TARGETS)


def test_a_key_turns_dropout_on():
    losses = jax.jit(jax.vmap(ria.loss, (None, None, None, 0)))(
        decoder(), FEATURES, TARGETS, jax.vmap(jax.random.key)(np.array([0, 0, 1]))
    )
    assert losses[0] == losses[1] != losses[2]


def test_a_programs_own_cell_and_optimizer_are_fitted_saved_and_loaded(monkeypatch, tmp_path):
    monkeypatch.setitem(ria.CELLS, "mine", functools.partial(nnx.SimpleCell, residual=True))
    monkeypatch.setitem(ria.OPTIMIZERS, "mine", optax.adamax)
    options = {"hidden": 24, "embedding": 8, "epochs": 60, "learning_rate": 0.03}
    features, tags = clustered(18)
    tags[:, 18] = 0
    tagjax.save(
        tagjax.fit("ria", features, tags, cell="mine", optimizer="mine", **options), tmp_path
    )
    found = tagjax.predict(tagjax.load(tmp_path), features)
    assert [sorted(row) for row in found.tags] == [list(np.flatnonzero(row)) for row in tags]
    monkeypatch.delitem(ria.CELLS, "mine")
    with pytest.raises(tagjax.InputError, match="Unknown cell 'mine'"):
        tagjax.load(tmp_path)
