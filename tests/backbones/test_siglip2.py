"""SigLIP 2 from words and image files to features, against transformers.

The tokenizer and the preprocessing are the published ones. The weights are a random miniature;
`siglip2_peer.compare` takes the published model too.
"""

import pytest
import safetensors.torch
import torch
import transformers

import tagjax
from tagjax import backbones
from tests.peers import siglip2_peer

SIZE = {"hidden_size": 8, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}


def test_a_miniature_matches_pytorch(tmp_path, monkeypatch):
    spec = backbones.find("siglip2_base")
    try:
        (tmp_path / "tokenizer.json").symlink_to(spec.release.find(None, "tokenizer.json"))
    except tagjax.InputError as error:
        pytest.skip(str(error))
    torch.manual_seed(0)
    config = transformers.SiglipConfig(
        text_config=SIZE | {"vocab_size": 256_000}, vision_config=SIZE
    )
    model = transformers.SiglipModel(config).eval()
    safetensors.torch.save_file(model.state_dict(), tmp_path / "model.safetensors")
    for name, value in {"_WIDTH": 8, "_LAYERS": 1, "_HEADS": 2}.items():
        monkeypatch.setattr(f"tagjax.backbones.siglip.{name}", value)
    monkeypatch.setitem(backbones.BACKBONES, "siglip2_base", spec._replace(width=8))

    for side in siglip2_peer.compare(model, tmp_path).values():
        assert max(side["relative_error"]) < 1e-4


def test_the_resizing_filter_is_in_the_caches_key():
    first, second = (backbones.find(name).preprocessing for name in ("siglip_base", "siglip2_base"))
    assert first.recipe == (((224, 224),), (0.5,) * 3, (0.5,) * 3) != second.recipe
