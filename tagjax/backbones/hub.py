"""`hf:OWNER/NAME`: any checkpoint of DINOv2, SigLIP or ResNet, built from its own config."""

import functools
import json
import math
from pathlib import Path
from typing import Any

from PIL import Image

from tagjax.backbones import dinov2, resnet, siglip, texts
from tagjax.backbones.backbone import (
    DINOV2_GRIDS,
    RESNET_GRIDS,
    Backbone,
    Preprocessing,
    TextEncoder,
    oriented,
)
from tagjax.backbones.transformer import Sizes
from tagjax.backbones.weights import Release, shards
from tagjax.errors import InputError
from tagjax.io import files

_WEIGHTS, _PROCESSOR = "model.safetensors", "preprocessor_config.json"
_GEMMA_TOKENS = 256_000
_Config = dict[str, Any]


class _UnportedError(Exception):
    """Its message is the part of a config that tagjax lacks."""


class _Checkpoint(Release):
    """A release whose weights may be in shards."""

    def identify(self, folder: Path | None) -> str:
        if folder is None:
            return super().identify(folder)
        return "".join(files.file_digest(folder / name) for name in shards(self.find(folder)))

    def find(self, folder: Path | None, name: str = _WEIGHTS) -> Path:
        try:
            return super().find(folder, name)
        except InputError as error:
            if name != _WEIGHTS:
                raise
            try:
                index = super().find(folder, f"{_WEIGHTS}.index.json")
            except InputError:
                raise error from None
        for shard in shards(index):
            super().find(folder, shard)
        return index


def load(name: str, folder: Path | None) -> Backbone:
    """The backbone of `OWNER/NAME[@REVISION]`. Only its configs are fetched.

    Without a revision, it is the one that the hub's cache has, or else the newest.
    """
    repository, _, revision = name.partition("@")
    path = Release(repository, revision or "main").find(folder, "config.json")
    release = _Checkpoint(repository, (revision or "main") if folder else path.parent.name)
    try:
        config = json.loads(path.read_bytes())
        kind = config.get("model_type") or config.get("architecture")
        if kind in resnet.TIMM:
            return _timm(release, resnet.TIMM[kind], config)
        if kind not in _BUILDERS:
            raise _UnportedError(f"the architecture {kind}")
        backbone = _BUILDERS[kind](release, config)
        return backbone._replace(preprocessing=_processed(backbone.preprocessing, release, folder))
    except _UnportedError as error:
        raise InputError(
            f"{repository} has {error}, and tagjax runs DINOv2, SigLIP, SigLIP 2 and ResNet; "
            "compute its features yourself, and give them with --features=FILE.npy."
        ) from None
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"The config of {repository} in {path.parent} is damaged: {error!r}."
        ) from error


def _require(config: _Config, **usual: object) -> None:
    for key, value in usual.items():
        if config.get(key, value) != value:
            raise _UnportedError(f"{key}={config[key]!r}")


def _sizes(config: _Config, activation: str) -> Sizes:
    """A config leaves out whatever is as in the base model."""
    _require(config, layer_norm_eps=1e-6, num_channels=3, qkv_bias=True)
    layers, heads = (config.get(key, 12) for key in ("num_hidden_layers", "num_attention_heads"))
    width, hidden = config.get("hidden_size", 768), config.get("intermediate_size", 3072)
    return Sizes(width, layers, heads, hidden, positions=0, activation=activation)


def _dinov2(release: Release, config: _Config) -> Backbone:
    _require(config, hidden_act="gelu")
    sizes, patch = _sizes(config, "gelu"), config.get("patch_size", 14)
    hidden = int(sizes.width * config.get("mlp_ratio", 4))
    sizes = sizes._replace(
        hidden=hidden, patch=patch, positions=config.get("image_size", 224) // patch
    )
    if config.get("use_swiglu_ffn"):
        sizes = sizes._replace(hidden=math.ceil(hidden * 2 // 3 / 8) * 8, activation="swiglu")
    network = functools.partial(dinov2.Dinov2, sizes=sizes)
    preprocessing = oriented(patch, *DINOV2_GRIDS)
    return Backbone(release, preprocessing, network, 2 * sizes.width, prefers_bfloat16=True)


def _siglip(release: Release, config: _Config) -> Backbone:
    kind = config["model_type"]
    vision = config if kind.endswith("vision_model") else config.get("vision_config") or {}
    words = config.get("text_config") or {}
    for tower in (vision, words):
        _require(tower, hidden_act="gelu_pytorch_tanh", vision_use_head=True)
    patch, is_naflex = vision.get("patch_size", 16), kind.startswith("siglip2")
    grid = vision.get("image_size", 224) // patch
    grid = math.isqrt(vision.get("num_patches", 256)) if is_naflex else grid
    sizes = _sizes(vision, "tanh")._replace(patch=patch, positions=grid)
    network = functools.partial(siglip.SiglipImage, sizes=sizes, flat=is_naflex)
    square = Preprocessing(((grid * patch,) * 2,), (0.5, 0.5, 0.5), (0.5, 0.5, 0.5))
    text = None if vision is config else _siglip_text(words, sizes.width)
    return Backbone(release, square, network, sizes.width, text=text, prefers_bfloat16=True)


def _siglip_text(config: _Config, outputs: int) -> TextEncoder:
    length, tokens = config.get("max_position_embeddings", 64), config.get("vocab_size", 32_000)
    sizes, is_second = _sizes(config, "tanh")._replace(positions=length), tokens == _GEMMA_TOKENS
    return TextEncoder(
        functools.partial(texts.tokenize_gemma if is_second else texts.tokenize, length=length),
        functools.partial(siglip.SiglipText, vocabulary=tokens, sizes=sizes, outputs=outputs),
        texts.PROMPTS if is_second else texts.PROMPTS[:1],
    )


def _resnet(release: Release, config: _Config) -> Backbone:
    _require(config, hidden_act="relu", num_channels=3)
    _require(config, downsample_in_first_stage=False, downsample_in_bottleneck=False)
    stages = tuple(config["depths"]), tuple(config["hidden_sizes"])
    bottleneck, stem = config.get("layer_type") != "basic", config.get("embedding_size", 64)
    return _timm(release, resnet.Sizes(*stages, bottleneck, stem, is_timm=False), {})


def _timm(release: Release, sizes: resnet.Sizes, config: _Config) -> Backbone:
    usual, own = oriented(32, *RESNET_GRIDS), config.get("pretrained_cfg", {})
    mean, deviation = tuple(own.get("mean", usual.mean)), tuple(own.get("std", usual.deviation))
    network = functools.partial(resnet.ResNet, sizes=sizes)
    return Backbone(release, Preprocessing(usual.sizes, mean, deviation), network, sizes.widths[-1])


def _processed(usual: Preprocessing, release: Release, folder: Path | None) -> Preprocessing:
    """The architecture's sizes, with the checkpoint's own normalisation and filter, if any."""
    from huggingface_hub.errors import RemoteEntryNotFoundError

    try:
        own = json.loads(release.find(folder, _PROCESSOR).read_bytes())
    except InputError as error:
        if folder or isinstance(error.__cause__, RemoteEntryNotFoundError):
            return usual
        raise
    _require(own, do_normalize=True, do_rescale=True)
    return Preprocessing(
        usual.sizes,
        tuple(own.get("image_mean", usual.mean)),
        tuple(own.get("image_std", usual.deviation)),
        Image.Resampling(own.get("resample", usual.resample)),
    )


_BUILDERS = {"dinov2": _dinov2, "resnet": _resnet} | dict.fromkeys(
    ("siglip", "siglip_vision_model", "siglip2", "siglip2_vision_model"), _siglip
)
