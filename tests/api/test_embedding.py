"""The feature cache, with a small stand-in for a backbone."""

import shutil

import numpy as np
import pytest
import safetensors.numpy
from flax import nnx
from PIL import Image, PngImagePlugin

import tagjax
from tagjax import backbones
from tagjax.io import files
from tagjax.io.photos import decoders, images
from tagjax.io.storage import feature_cache
from tests.libraries import subjects


class MeanColour(nnx.Module):
    def __init__(self, weights):
        self.gain = nnx.Param(weights.array("gain", 1, 3))

    def __call__(self, pixels):
        return pixels.mean(axis=(1, 2)) * self.gain[...]


PLAIN = backbones.Preprocessing(((6, 4), (4, 6)), (0, 0, 0), (1, 1, 1))
TINY = backbones.Backbone(backbones.Release("none/none", "0"), PLAIN, MeanColour, 3)


def write_gain(folder, gain):
    safetensors.numpy.save_file({"gain": np.full((1, 3), gain, "f4")}, folder / "model.safetensors")


@pytest.fixture
def embed(photo_folder, tmp_path, monkeypatch):
    """Embeds the photo folder. Returns the features, and the names that were decoded."""
    monkeypatch.setitem(backbones.BACKBONES, "tiny", TINY)
    write_gain(tmp_path, 1)
    decode, decoded = images.decode, []
    monkeypatch.setattr(images, "decode", lambda *args: decoded.append(args[1]) or decode(*args))

    def run(**how):
        decoded.clear()
        features = tagjax.embed(tagjax.read(photo_folder), "tiny", weights=tmp_path, **how)
        return features, sorted(decoded)

    return run


def test_rows_follow_the_collection_and_a_second_run_decodes_nothing(embed, photo_folder):
    Image.new("RGB", (10, 30), (255, 0, 51)).save(photo_folder / "4.png")
    shutil.copy(photo_folder / "0.png", photo_folder / "copy.png")
    first, decoded = embed()
    assert len(decoded) == 10 and first.argmax(axis=1).tolist() == [0, 2] * 5 + [0]
    np.testing.assert_allclose(first[4], [1, 0, 0.2], atol=1e-6)
    second, decoded = embed()
    assert not decoded and (first == second).all()


def test_a_changed_image_model_or_preprocessing_is_noticed(
    embed, photo_folder, tmp_path, monkeypatch
):
    embed()
    Image.new("RGB", (36, 24), "white").save(photo_folder / "3.png")
    features, decoded = embed()
    assert decoded == ["3.png"] and features[3] == pytest.approx(1)
    write_gain(tmp_path, 2)
    assert embed()[0][3] == pytest.approx(2)
    changed = TINY._replace(preprocessing=PLAIN._replace(deviation=(4, 4, 4)))
    monkeypatch.setitem(backbones.BACKBONES, "tiny", changed)
    assert embed()[0][3] == pytest.approx(0.5)


def test_each_dtype_has_its_own_cache(embed):
    decoded = [len(embed(dtype=dtype)[1]) for dtype in ["float32", "bfloat16"] * 2]
    assert decoded == [10, 10, 0, 0]
    with pytest.raises(tagjax.InputError, match="bfloat16"):
        embed(dtype="float16")


def test_auto_takes_what_float32_has_cached_and_computes_the_rest_in_bfloat16(
    embed, photo_folder, monkeypatch
):
    monkeypatch.setitem(backbones.BACKBONES, "tiny", TINY._replace(prefers_bfloat16=True))
    monkeypatch.setattr(backbones.precision, "has_bfloat16", lambda: False)
    assert len(embed()[1]) == 10 and not embed(dtype="float32")[1]
    monkeypatch.setattr(backbones.precision, "has_bfloat16", lambda: True)
    Image.new("RGB", (36, 24), "white").save(photo_folder / "3.png")
    assert embed()[1] == ["3.png"] and not embed()[1]
    assert "3.png" not in embed(dtype="bfloat16")[1]
    assert embed(dtype="float32")[1] == ["3.png"]


def test_only_other_pixels_or_another_decoder_are_embedded_again(embed, photo_folder, monkeypatch):
    first, _ = embed()
    turned, notes = Image.Exif(), PngImagePlugin.PngInfo()
    turned[0x0112] = 6
    notes.add_itxt("XML:com.adobe.xmp", subjects("sea"))
    for name, options in [("1.png", {"pnginfo": notes}), ("2.png", {"exif": turned})]:
        Image.open(photo_folder / name).copy().save(photo_folder / name, **options)
    second, decoded = embed()
    assert decoded == ["2.png"] and (first[1] == second[1]).all()
    monkeypatch.setattr(decoders, "series", lambda _: b"Pillow 99")
    assert len(embed()[1]) == 10


def test_a_cache_that_is_over_its_limit_is_cut_after_the_run(embed, monkeypatch):
    monkeypatch.setenv("TAGJAX_CACHE_GB", "0")
    assert embed()[0].any(axis=1).all() and len(embed()[1]) == 10


def test_an_interrupted_run_keeps_its_work(embed, monkeypatch):
    put = feature_cache.FeatureCache.put

    def put_and_stop(*arguments):
        put(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(feature_cache.FeatureCache, "put", put_and_stop)
        embed()
    assert len(embed()[1]) < 10


def test_a_broken_image_is_named_and_the_rest_are_kept(embed, photo_folder):
    whole = (photo_folder / "5.png").read_bytes()
    (photo_folder / "5.png").write_bytes(whole[:200])
    with pytest.raises(tagjax.InputError, match=r"1 of 10 images cannot be read. 5\.png"):
        embed()
    (photo_folder / "5.png").write_bytes(whole)
    assert embed()[1] == ["5.png"]


def test_each_word_is_computed_once(tmp_path, monkeypatch):
    asked = []

    def tokenize(_, prompts):
        asked.append(prompts)
        return np.array([np.full((1, 1, 3), len(prompt), "f4") for prompt in prompts])

    text = backbones.TextEncoder(tokenize, MeanColour, ("a {}",))
    monkeypatch.setitem(backbones.BACKBONES, "tiny", TINY._replace(text=text))
    write_gain(tmp_path, 1)
    (tmp_path / "tokenizer.json").touch()
    for words in (["ox"], ["bear", "ox", "cat"], ["cat"], []):
        features = tagjax.embed_words(words, "tiny", weights=tmp_path)
        assert features.tolist() == [[len(word) + 2] * 3 for word in words]
    assert asked == [["a ox"], ["a bear", "a cat"]]


def test_a_damaged_cache_is_named(embed):
    embed()
    (path,) = files.cache_folder().rglob("*.sqlite")
    path.write_bytes(b"not a database" * 100)
    with pytest.raises(tagjax.InputError, match=path.name):
        embed()


@pytest.mark.usefixtures("embed")
def test_paths_images_and_arrays_are_embedded_as_their_files_are(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (8, 12, 3), np.uint8)
    (image := Image.fromarray(pixels)).save(path := tmp_path / "a.png")
    same = [
        path,
        str(path),
        path.read_bytes(),
        image,
        image,
        Image.open(path),
        pixels,
        pixels / 255,
    ]
    features = tagjax.embed([*same, 255 - pixels], "tiny", weights=tmp_path)
    np.testing.assert_allclose(features[0], pixels.mean(axis=(0, 1)) / 255, atol=0.02)
    assert (features[:-1] == features[0]).all() and (features[-1] != features[0]).all()
    for wrong, message in [
        (pixels, "a list of images"),
        (str(path), "a list of images"),
        ([pixels.T], r"not \[3, 12, 8\]"),
        ([pixels / 9 - 1], "before it was normalised"),
        ([path, None], "Item 1 is a NoneType"),
    ]:
        with pytest.raises(tagjax.InputError, match=message):
            tagjax.embed(wrong, "tiny", weights=tmp_path)
