"""The backbones in PyTorch, from the same files: references for tagjax's results and speed.

The transformers are the `transformers` library's own, and so are the ResNets, with timm's names
mapped onto theirs. VGG-16 gets random weights, saved under the published names.
"""

import contextlib
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
import transformers
from torch import nn

from tagjax import backbones
from tagjax.backbones.weights import Release


class Peer(nn.Module):
    """uint8 pixels [batch, height, width, 3] -> features, as `output(model(normalised))`."""

    def __init__(self, name: str, model: nn.Module, output: Callable[[Any], torch.Tensor]):
        super().__init__()
        mean, deviation = backbones.find(name).preprocessing[1:3]
        self.mean, self.deviation = (torch.tensor(rgb)[:, None, None] for rgb in (mean, deviation))
        self.model, self.output = model, output

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        # This view is channels-last, the layout in which PyTorch's convolutions are fastest.
        x = pixels.float().permute(0, 3, 1, 2)
        return self.output(self.model((x / 255 - self.mean) / self.deviation))

    @torch.inference_mode()
    def features(self, pixels: np.ndarray) -> np.ndarray:
        """`forward` for NumPy's arrays."""
        return self(torch.tensor(pixels)).numpy()


@contextlib.contextmanager
def load(name: str) -> Iterator[tuple[Peer, Path]]:
    """A backbone in PyTorch, and the folder that holds its weights."""
    with tempfile.TemporaryDirectory() as scratch:
        if name.startswith("vgg16"):
            folder = Path(scratch)
            parts = _vgg16(folder, fc7=name == "vgg16")
        else:
            folder = backbones.find(name).release.find(None).parent
            parts = _resnet(name, folder) if name.startswith("resnet") else _transformer(name)
        yield Peer(name, *parts).eval(), folder


def _transformer(name: str) -> Any:
    release = backbones.find(name).release
    assert isinstance(release, Release)
    repository, revision = release
    if name.startswith("siglip"):
        vision = transformers.SiglipVisionModel.from_pretrained(repository, revision=revision)
        return vision, lambda outputs: outputs.pooler_output
    model = transformers.AutoModel.from_pretrained(repository, revision=revision)

    def features(outputs: Any) -> torch.Tensor:
        tokens = outputs.last_hidden_state
        return torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1)

    return model, features


def _resnet(name: str, folder: Path) -> Any:
    small: Any = {"depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512], "layer_type": "basic"}
    model = transformers.ResNetModel(
        transformers.ResNetConfig(**small if name == "resnet18" else {})
    )
    renames: list[tuple[str, Any]] = [
        ("^conv1", "embedder.embedder.convolution"),
        ("^bn1", "embedder.embedder.normalization"),
        (r"^layer(\d)", lambda match: f"encoder.stages.{int(match[1]) - 1}.layers"),
        (r"conv(\d)", lambda match: f"layer.{int(match[1]) - 1}.convolution"),
        (r"bn(\d)", lambda match: f"layer.{int(match[1]) - 1}.normalization"),
        ("downsample.0", "shortcut.convolution"),
        ("downsample.1", "shortcut.normalization"),
    ]
    state = safetensors.torch.load_file(folder / "model.safetensors")
    for pattern, replacement in renames:
        state = {re.sub(pattern, replacement, key): value for key, value in state.items()}
    model.load_state_dict({key: value for key, value in state.items() if not key.startswith("fc.")})
    _channels_last(model)
    return model, lambda outputs: outputs.pooler_output.flatten(1)


def _vgg16(folder: Path, fc7: bool) -> Any:
    torch.manual_seed(0)
    layers: list[nn.Module] = []
    inputs = 3
    for width, depth in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        for _ in range(depth):
            layers += [nn.Conv2d(inputs, width, 3, padding=1), nn.ReLU(inplace=True)]
            inputs = width
        layers.append(nn.MaxPool2d(2))
    features = nn.Sequential(*layers)
    dense = {"fc1": nn.Conv2d(512, 4096, 7), "fc2": nn.Conv2d(4096, 4096, 1)} if fc7 else {}
    model = nn.ModuleDict({"features": features, "pre_logits": nn.ModuleDict(dense)})
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d):  # PyTorch's own start would fade to the biases.
            nn.init.kaiming_normal_(layer.weight)
    safetensors.torch.save_file(model.state_dict(), folder / "model.safetensors")
    _channels_last(features)
    if not fc7:
        return features[:-1], lambda x: x.mean(dim=(2, 3))
    head: list[nn.Module] = [nn.Flatten()]
    for layer in dense.values():
        linear = nn.Linear(layer.weight[0].numel(), 4096, device="meta")
        linear.weight, linear.bias = nn.Parameter(layer.weight.flatten(1)), layer.bias
        head += [linear, nn.ReLU()]
    return nn.Sequential(features, *head), lambda x: x


def _channels_last(model: Any) -> None:
    model.eval().to(memory_format=torch.channels_last)
