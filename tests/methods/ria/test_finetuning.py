import jax
import numpy as np
import pytest
import safetensors.numpy
from flax import nnx
from PIL import Image

import tagjax
from tagjax import backbones, ria
from tagjax.backbones.convolution import Conv
from tagjax.config import experiment as make_config
from tagjax.config import row
from tagjax.methods.ria import finetuning, training, weights
from tagjax.methods.ria.options import Options
from tagjax.runner import experiment
from tests.methods.ria.test_training import DATA, TINY
from tests.peers import backbone_peers


class OneLayer(nnx.Module):
    def __init__(self, weights):
        self.conv = Conv(weights.affine("conv", 4, 3, 3, 3))

    def __call__(self, pixels):
        return self.conv(pixels).mean(axis=(1, 2))


@pytest.mark.slow
def test_a_step_of_vgg16_over_images_of_two_shapes_has_the_gradient_of_the_whole():
    with backbone_peers.load("vgg16_conv5") as (_, folder):
        encoder = backbones.find("vgg16_conv5").encoder(folder)
    rng = np.random.default_rng(0)
    pixels = [rng.integers(0, 255, (16, 16 if i % 3 else 32, 3), np.uint8) for i in range(5)]
    data = DATA._replace(features={"features": rng.normal(size=(5, 512))}, tags=DATA.tags[:5])
    frozen = training.Run(data, Options(**TINY, dropout=0.0, input_dropout=0.0, refit=False))
    decoder = frozen.start().state.module
    first = finetuning.Annotator(encoder, decoder)
    run = finetuning.FineTuning(frozen, first, lambda rows: [pixels[i] for i in rows], 1, 0.1)
    batches, packing = run.batches(run.everything, 0, 5)
    state, loss = run.learn(run.start().state, batches, packing)

    def whole(backbone):
        stacks = [np.stack([pixels[i] for i in alike]) for alike in ((0, 3), (1, 2, 4))]
        rows = np.array([0, 2, 3, 1, 4])[batches.rows[0]]
        features = jax.numpy.concatenate(list(map(backbone, stacks)))[rows]
        mean, factor = run.scaling
        return ria.loss(decoder, (features - mean[None]) * factor[None], batches.targets[0])

    expected, gradient = jax.jit(jax.value_and_grad(whole))(encoder)
    moments = weights.weights_of(state.optimizer[0].mu)
    assert loss == pytest.approx(float(expected), rel=1e-4)
    for key, wanted in weights.weights_of(
        gradient
    ).items():  # After one step, ten times the moment.
        error = np.linalg.norm(10 * moments[f"backbone/{key}"] - wanted)
        assert error < 0.02 * np.linalg.norm(wanted)


def test_fine_tuning_learns_what_frozen_features_miss_and_resumes(tmp_path, monkeypatch):
    """The tags follow the blue channel, which the published filters ignore."""
    rng = np.random.default_rng(0)
    for i in range(130):
        colour = (*rng.integers(100, 140, 2).tolist(), 255 * (i % 2))
        Image.new("RGB", (6, 4) if i % 3 else (4, 6), colour).save(tmp_path / f"{i}.png")
        (tmp_path / f"{i}.txt").write_text("blue" if i % 2 else "yellow")
    kernel = (rng.normal(size=(4, 3, 3, 3)) * np.array([1, 1, 0])[:, None, None]).astype("f4")
    arrays = {"conv.weight": kernel, "conv.bias": np.zeros(4, "f4")}
    safetensors.numpy.save_file(arrays, tmp_path / "model.safetensors")
    sizes = backbones.Preprocessing(((6, 4), (4, 6)))
    tiny = backbones.Backbone(backbones.Release("none/none", "0"), sizes, OneLayer, 4)
    monkeypatch.setitem(backbones.BACKBONES, "tiny", tiny)

    options = TINY | {"epochs": 2, "refit": False}
    rows = [
        row("ria", "frozen", **options),
        row("ria", finetune_epochs=4, finetune_rate=0.02, **options),
    ]
    settings = {
        "backbone": "tiny",
        "weights": str(tmp_path),
        "protocol": "annotation",
        "num_seeds": 1,
    }
    config = make_config(tmp_path, rows, **settings)
    first, again = (experiment.run(config, tmp_path / "run") for _ in range(2))
    assert first["metrics"]["frozen"]["F"] < 0.8 and first["metrics"]["ria"]["F"] == 1
    assert (
        again["metrics"] == first["metrics"]
        and again["training"]["ria (backbone too)"][0]["resumed"]
    )


@pytest.mark.parametrize(
    ("chosen", "settings"),
    [
        (row("lsr", finetune_epochs=1), {}),
        (row("ria", finetune_epochs=1), {}),
        (row("ria", finetune_epochs=1, refit=False), {"backbone": "guillaumin"}),
    ],
)
def test_what_cannot_be_fine_tuned_is_refused_at_once(tmp_path, chosen, settings):
    with pytest.raises(tagjax.InputError, match="finetune_epochs needs"):
        experiment.run(make_config("absent", [chosen], **settings), tmp_path)
