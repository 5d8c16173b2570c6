"""`hf:` backbones against transformers, on random miniatures that transformers saves.

SigLIP 2 has its published tokenizer and preprocessing; `siglip2_peer.compare` takes a published
model too.
"""

import json

import numpy as np
import pytest
import torch
import transformers as hf

import tagjax
from tagjax import backbones
from tests.backbones.test_reference import published
from tests.peers import siglip2_peer

SIZE = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
TOWER = SIZE | {"intermediate_size": 20}
RESNET = {"depths": [1, 2], "embedding_size": 4, "hidden_sizes": [8, 8]}


def dinov2(model, pixels):
    tokens = model.base_model(pixels).last_hidden_state
    return torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1)


def pooled(model, pixels):
    return model.base_model(pixels).pooler_output.flatten(1)


def naflex(model, pixels):
    patches = pixels.reshape(1, 3, 3, 4, 3, 4).permute(0, 2, 4, 3, 5, 1).reshape(1, 9, -1)
    return model(patches, torch.ones(1, 9), torch.tensor([[3, 3]])).pooler_output


@pytest.mark.parametrize(
    ("kind", "config", "features"),
    [
        ("Dinov2Model", SIZE | {"patch_size": 4, "image_size": 20, "mlp_ratio": 3}, dinov2),
        ("Dinov2ForImageClassification", SIZE | {"use_swiglu_ffn": True}, dinov2),
        ("SiglipVisionModel", TOWER | {"image_size": 30, "patch_size": 7}, pooled),
        ("Siglip2VisionModel", TOWER | {"num_patches": 9, "patch_size": 4}, naflex),
        ("ResNetForImageClassification", RESNET, pooled),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_a_miniature_matches_pytorch(tmp_path, kind, config, features):
    """It is saved in bfloat16 and in shards, with a normalisation of its own."""
    torch.manual_seed(0)
    model = getattr(hf, kind)(getattr(hf, kind).config_class(**config)).eval()
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.4)
    model.bfloat16().save_pretrained(tmp_path, max_shard_size="1KB")
    own = {"image_mean": [0.1, 0.2, 0.3], "image_std": [0.5, 0.5, 0.5]}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(own))
    width, height = backbones.find("hf:a/b", tmp_path).preprocessing.sizes[0]
    pixels = np.random.default_rng(0).integers(0, 256, (1, height, width, 3))
    with torch.inference_mode():
        inputs = torch.tensor((pixels / 255 - own["image_mean"]) / 0.5).permute(0, 3, 1, 2)
        expected = features(model.float(), inputs.float())
    found = tagjax.embed(pixels, "hf:a/b", weights=tmp_path, dtype="float32")
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_siglip_on_a_smaller_input_matches_pytorch(tmp_path):
    torch.manual_seed(0)
    model = hf.SiglipVisionModel(hf.SiglipVisionConfig(**TOWER)).eval()
    model.save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text("{}")
    pixels = np.random.default_rng(0).integers(0, 256, (1, 160, 160, 3), np.uint8)
    with torch.inference_mode():
        inputs = torch.tensor(pixels).permute(0, 3, 1, 2) / 127.5 - 1
        expected = model(inputs, interpolate_pos_encoding=True).pooler_output
    found = backbones.find("hf:a/b", tmp_path).load(tmp_path)(pixels)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_both_towers_of_siglip2_match_pytorch(tmp_path):
    spec = backbones.find("siglip2_base")
    try:
        for name in ("tokenizer.json", "preprocessor_config.json"):
            (tmp_path / name).symlink_to(spec.release.find(None, name))
    except tagjax.InputError as error:
        pytest.skip(str(error))
    torch.manual_seed(0)
    text = TOWER | {"vocab_size": 256_000, "hidden_size": 4, "projection_size": 8}
    model = hf.SiglipModel(hf.SiglipConfig(text_config=text, vision_config=TOWER)).eval()
    model.save_pretrained(tmp_path)
    for side in siglip2_peer.compare(model, "hf:a/b", tmp_path).values():
        assert max(side["relative_error"]) < 1e-4
    mini = backbones.find("hf:a/b", tmp_path)
    assert (mini.preprocessing, mini.text.prompts) == (spec.preprocessing, spec.text.prompts)


@pytest.mark.parametrize("name", ["dinov2_small", "resnet50"])
def test_a_named_backbone_is_what_its_config_says(name):
    published(name)
    named = backbones.find(name)
    found = backbones.find("hf:{}@{}".format(*named.release))
    assert (*found[:2], found.width) == (*named[:2], named.width)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ('{"model_type": "clip"}', "the architecture clip.*--features"),
        ('{"architecture": "resnet50d"}', "the architecture resnet50d.*--features"),
        ('{"model_type": "dinov2", "hidden_act": "relu"}', "hidden_act='relu'.*--features"),
        ("[]", "is damaged"),
    ],
)
def test_what_is_not_ported_is_refused(tmp_path, config, message):
    (tmp_path / "config.json").write_text(config)
    with pytest.raises(tagjax.InputError, match=message):
        tagjax.embed([], "hf:a/b", weights=tmp_path)


def test_the_resizing_filter_is_in_the_caches_key():
    first, second = (backbones.find(name).preprocessing for name in ("siglip_base", "siglip2_base"))
    assert first.recipe == (((224, 224),), (0.5,) * 3, (0.5,) * 3) != second.recipe
