import jax
import numpy as np
import pytest
import torch

from tagjax import types
from tagjax.methods.ria import sequences, steps
from tagjax.methods.ria.options import Options
from tagjax.methods.ria.weights import weights_of
from tests.methods.ria.test_training import FEATURES
from tests.peers import ria_peer


def test_loss_gradients_and_an_adam_step_match_pytorchs_lstm():
    rng = np.random.default_rng(0)
    options = Options(hidden=12, embedding=5, dropout=0.0, input_dropout=0.0, epsilon=0.1)
    tags = types.as_tags(
        (rng.random((13, 20)) < np.linspace(0, 0.4, 13)[:, None]) | (np.arange(20) == 3)
    )
    ordered = sequences.sequences(tags, np.arange(20), rng)
    key, settings = jax.random.key(0), steps.Settings.of(options)
    state = steps.init(key, settings, steps.Architecture.of(options, 16, 20))
    first = jax.device_get(weights_of(state.module))
    assert first["input/bias"].reshape(4, -1).mean(axis=1).tolist() == [0, 1, 0, 0]
    peer = ria_peer.Annotator(first, dropout=0)

    batches, packing = sequences.batches(ordered, 20, 7, rng)
    rows = batches.rows[0, batches.targets[0, :, 0] >= 0]
    expected = peer.loss(torch.tensor(FEATURES[rows]), torch.tensor(ordered[rows]).long(), True)
    expected.backward()
    torch.optim.Adam(peer.parameters(), options.learning_rate, eps=0.1).step()

    state, loss = steps.train_steps(state, FEATURES, batches, 1, settings, key, packing)
    # After one step, Adam's first moment is a tenth of the gradient.
    gradient = {name: 10 * x for name, x in weights_of(state.optimizer[0].mu).items()}
    assert loss == pytest.approx(expected.item(), rel=1e-5)
    for name, theirs in ria_peer.NAMES.items():
        parameter = peer.get_parameter(theirs)
        for ours, wanted in (
            (gradient, parameter.grad),
            (weights_of(state.module), parameter.detach()),
        ):
            np.testing.assert_allclose(
                ours[name].T if "kernel" in name else ours[name], wanted, atol=1e-5
            )
