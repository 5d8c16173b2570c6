"""The backbones with an accelerator's settings on the CPU, and lowered for a GPU and a TPU."""

import functools

import jax
import numpy as np
import pytest
from flax import nnx

import tagjax
from tagjax import backbones
from tagjax.api import runtime
from tagjax.backbones import dinov2, siglip
from tagjax.backbones.stages import Encoder, rounded
from tagjax.backbones.weights import Weights
from tagjax.numerics import batching
from tests.accelerator import as_on_accelerator
from tests.methods.ria.test_accelerator import products


class Ones(Weights):
    """Weights of any name and shape, which take no memory."""

    def __init__(self):
        self._prefix, self._files = "", {}

    def array(self, name, *shape):
        return np.broadcast_to(np.float32(1), shape)


@pytest.fixture(autouse=True)
def one_layer(monkeypatch):
    for name, sizes in (("dinov2_small", dinov2.SMALL), ("siglip_base", siglip.IMAGE)):
        spec = backbones.find(name)
        network = functools.partial(spec.network, sizes=sizes._replace(layers=1))
        monkeypatch.setitem(backbones.BACKBONES, name, spec._replace(network=network))


def lowered(module, inputs):
    graph, state = nnx.split(module)
    return products(lambda state, x: nnx.merge(graph, state)(x), state, inputs)


# The others have no layer that these lack. The transformers resample their positions in float32.
@pytest.mark.parametrize(
    ("name", "dtypes"),
    [
        ("dinov2_small", {"bf16", "f32"}),
        ("siglip_base", {"bf16", "f32"}),
        ("resnet18", {"bf16"}),
        ("vgg16_conv5", {"bf16"}),
        ("classic", {"f32"}),
    ],
)
def test_each_network_lowers_in_bfloat16(name, dtypes):
    spec = backbones.find(name)
    pixels = jax.ShapeDtypeStruct((2, *spec.preprocessing.sizes[0], 3), np.uint8)
    encoder = Encoder(spec.preprocessing, spec.network(Ones()))
    assert lowered(rounded(encoder, "bfloat16"), pixels) == {(dtype, dtype) for dtype in dtypes}


def test_the_text_network_lowers():
    tokens = np.zeros((2, 64), np.int32)
    network = siglip.SiglipText(Ones(), 9, siglip.TEXT._replace(layers=1))
    assert lowered(network, tokens) == {("f32", "f32")}


def test_the_weights_go_to_the_device_once(photo_folder, tmp_path, monkeypatch):
    (tmp_path / "model.safetensors").touch()
    monkeypatch.setattr(backbones.backbone, "Weights", lambda path: Ones())
    photos, counts = tagjax.read(photo_folder), []
    for cache in "ab":
        monkeypatch.setenv("TAGJAX_CACHE_DIR", str(tmp_path / cache))
        with as_on_accelerator() as sizes, batching.limit(2), runtime.compile_times() as compiles:
            tagjax.embed(photos, weights=tmp_path, dtype="bfloat16")
        counts.append(len(compiles))
    assert counts[0] > 0 == counts[1]
    weights = nnx.state(rounded(backbones.find("dinov2_small").encoder(tmp_path), "bfloat16"))
    # Of the 37 x 37 positions, the 126 that this shape has go, with the sizes of its tokens.
    positions = 4 * (126 * 384 + 127) - weights["network"]["positions"][...].nbytes
    pixels = len(photos) * 196 * 126 * 3
    assert sum(sizes) == pixels + positions + sum(x.nbytes for x in jax.tree.leaves(weights))
