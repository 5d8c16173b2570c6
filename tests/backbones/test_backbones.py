import huggingface_hub
import jax
import numpy as np
import pytest
import safetensors.numpy
import torch
import transformers

import tagjax
from tagjax import backbones
from tagjax.backbones.convolution import convolve
from tagjax.io.photos import images
from tests.backbones.test_reference import cosines, published
from tests.peers import backbone_peers


# SigLIP 2 has SigLIP's network and 1.5 GB of weights, so test_hub.py has a miniature instead.
@pytest.mark.parametrize(
    "name", [x for x in backbones.NETWORKS if x != "siglip2_base" and not x.endswith("_quick")]
)
def test_each_backbone_matches_pytorch(name):
    """With the published weights, but for VGG-16, which has random ones under the same names."""
    if not name.startswith("vgg16"):
        published(name)
    backbone, clipart = backbones.find(name), tagjax.read("sample")
    decoded = [images.decode(clipart.load(n), n, 99) for n in clipart.images[::1000]]
    with backbone_peers.load(name) as (peer, folder):
        network = backbone.load(folder)
    for size in backbone.preprocessing.sizes[:2]:
        pixels = np.stack([image.resize(size) for image in decoded])
        ours, theirs = np.asarray(network(pixels)), peer.features(pixels)
        assert ours.shape == (2, backbone.width) and cosines(theirs[:1], theirs[1:]) < 0.9999
        assert np.linalg.norm(ours - theirs) < 1e-4 * np.linalg.norm(theirs)
    if name in ("dinov2_small", "siglip_base", "resnet18"):
        rounded = backbone.load(dtype="bfloat16")(pixels)
        assert rounded.dtype == np.float32
        assert 0.999 <= cosines(ours, rounded).min() < 1 - 1e-7


@pytest.mark.parametrize("name", ["dinov2_small", "siglip_base", "siglip2_base"])
def test_a_quick_backbones_features_are_nearest_to_the_full_ones_of_the_same_image(name):
    published(name)
    clipart = tagjax.read("sample")
    decoded = [images.decode(clipart.load(n), n, 99) for n in clipart.images[::500]]
    full, quick = (
        np.asarray(x.load()(np.stack([y.resize(x.preprocessing.sizes[-1]) for y in decoded])))
        for x in (backbones.find(name), backbones.find(f"{name}_quick"))
    )
    assert 0.6 < cosines(full, quick).min() <= cosines(full, quick).max() < 0.999
    assert [cosines(full, row[None]).argmax() for row in quick] == list(range(len(decoded)))


def test_siglips_text_side_matches_pytorch():
    published("siglip_base")
    repository, revision = backbones.find("siglip_base").release
    words = ["Sky", "tee-shirt", "café 東京", "very " * 80]
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository, revision=revision)
    prompts = [f"this is a photo of {word}." for word in words]
    tokens = tokenizer(prompts, padding="max_length", truncation=True, return_tensors="pt")
    model = transformers.SiglipTextModel.from_pretrained(repository, revision=revision)
    with torch.inference_mode():
        expected = model(tokens.input_ids).pooler_output
    assert cosines(tagjax.embed_words(words), expected).min() > 0.99999
    with pytest.raises(tagjax.InputError, match="no text side"):
        tagjax.embed_words(words, "resnet18")


@pytest.mark.parametrize("name", backbones.NETWORKS)
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "There is no model.safetensors .* https://huggingface.co/"),
        (b"<html>", "is damaged"),
        (safetensors.numpy.save({"x": np.zeros(99, "f4")})[:-9], "is damaged"),
        (safetensors.numpy.save({"x": np.zeros(1, "f4")}), "another model's"),
    ],
    ids=["missing", "not weights", "cut", "another model"],
)
def test_bad_weights_are_named(name, data, message, photo_folder, tmp_path):
    if data:
        (tmp_path / "model.safetensors").write_bytes(data)
    with pytest.raises(tagjax.InputError, match=message):
        tagjax.embed(tagjax.read(photo_folder), name, weights=tmp_path)


def test_a_failed_download_says_what_to_fetch(photo_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(tagjax.InputError, match=r"dinov2-small is not in.*OFFLINE.*fetch"):
        tagjax.embed(tagjax.read(photo_folder))


@pytest.mark.parametrize(
    ("shape", "side", "stride"),
    [((2, 9, 7, 3), 7, 2), ((2, 9, 7, 8), 1, 2), ((1, 5, 4, 32), 3, 2), ((1, 67, 62, 128), 3, 1)],
    ids=["XLA's", "pointwise", "windows", "Winograd"],
)
def test_each_way_to_convolve_matches_pytorch(shape, side, stride):
    rng = np.random.default_rng(0)
    x, kernel = (rng.normal(size=s).astype("f4") for s in (shape, (side, side, shape[3], 5)))
    inputs, weight = torch.tensor(x).permute(0, 3, 1, 2), torch.tensor(kernel).permute(3, 2, 0, 1)
    expected = torch.conv2d(inputs, weight, stride=stride, padding=side // 2).permute(0, 2, 3, 1)
    ours = jax.jit(convolve, static_argnums=2)(x, kernel, stride)
    np.testing.assert_allclose(ours, expected, atol=3e-3)
