"""Pixels -> features: the table of backbones."""

import os
from pathlib import Path

from PIL import Image

from tagjax.backbones import classic, texts
from tagjax.backbones.backbone import (
    DINOV2_GRIDS,
    RESNET_GRIDS,
    Backbone,
    Preprocessing,
    TextEncoder,
    network,
    oriented,
)
from tagjax.backbones.weights import Release
from tagjax.errors import check_choice

HUB = "hf:"
_VGG16 = Release("timm/vgg16.tv_in1k", "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f")
_SQUARE = Preprocessing(((224, 224),))
_SIGLIP = _SQUARE._replace(mean=(0.5, 0.5, 0.5), deviation=(0.5, 0.5, 0.5))
_PLAIN = oriented(32, (5, 5), (6, 4), (7, 4))._replace(mean=(0, 0, 0), deviation=(1, 1, 1))

NETWORKS = {
    "dinov2_small": Backbone(
        Release("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"),
        oriented(14, *DINOV2_GRIDS),
        network("dinov2:Dinov2"),
        width=768,
        prefers_bfloat16=True,
    ),
    "siglip_base": Backbone(
        Release("google/siglip-base-patch16-224", "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"),
        _SIGLIP,
        network("siglip:SiglipImage"),
        width=768,
        prefers_bfloat16=True,
        text=TextEncoder(
            texts.tokenize,
            network("siglip:SiglipText", vocabulary=32_000),
            texts.PROMPTS[:1],
        ),
    ),
    "siglip2_base": Backbone(
        Release("google/siglip2-base-patch16-224", "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"),
        _SIGLIP._replace(resample=Image.Resampling.BILINEAR),
        network("siglip:SiglipImage"),
        width=768,
        prefers_bfloat16=True,
        text=TextEncoder(
            texts.tokenize_gemma,
            network("siglip:SiglipText", vocabulary=256_000),
            texts.PROMPTS,
        ),
    ),
    "resnet18": Backbone(
        Release("timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf"),
        oriented(32, (5, 5), (6, 4), (7, 4)),
        network("resnet:from_timm", name="resnet18"),
        width=512,
        cpu_batch=8,
    ),
    "resnet50": Backbone(
        Release("timm/resnet50.a1_in1k", "767268603ca0cb0bfe326fa87277f19c419566ef"),
        oriented(32, *RESNET_GRIDS),
        network("resnet:from_timm", name="resnet50"),
        width=2048,
    ),
    "vgg16": Backbone(_VGG16, _SQUARE, network("vgg:Vgg16", fc7=True), width=4096),
    "vgg16_conv5": Backbone(_VGG16, _SQUARE, network("vgg:Vgg16", fc7=False), width=512),
}
# The same networks, on fewer tokens. Caches and saved models depend on `keep`.
NETWORKS["dinov2_small_quick"] = NETWORKS["dinov2_small"]._replace(
    preprocessing=oriented(14, (10, 10), (11, 9), (12, 8), (14, 7)),
    network=network("dinov2:Dinov2", keep={6: 64, 9: 40}, counts=(100,)),
)
NETWORKS["siglip_base_quick"] = NETWORKS["siglip_base"]._replace(
    network=network("siglip:SiglipImage", keep={2: 144, 5: 104, 8: 72}),
)
NETWORKS["siglip2_base_quick"] = NETWORKS["siglip2_base"]._replace(
    preprocessing=NETWORKS["siglip2_base"].preprocessing._replace(sizes=((160, 160),)),
    network=network("siglip:SiglipImage", keep={8: 64}),
)
BACKBONES = NETWORKS | {
    name: Backbone(
        words,
        _PLAIN,
        network(f"classic.networks:{kind}"),
        width=sum(blocks.values()),
        blocks=blocks,
    )
    for name, words, kind, blocks in (
        ("classic", classic.SIFT_WORDS, "Classic", classic.BLOCKS),
        ("classic10", classic.SURF_WORDS, "Classic10", classic.TEN_BLOCKS),
    )
}


def find(name: str, weights: str | os.PathLike[str] | None = None) -> Backbone:
    """The backbone called `name`; an `InputError` lists the names if there is none.

    One from the hub has its config in the folder `weights`, if that is given.
    """
    if (found := get(name, weights)) is None:
        check_choice("backbone", name, [*BACKBONES, f"{HUB}OWNER/NAME"])
    return found or BACKBONES[name]


def get(name: str | None, weights: str | os.PathLike[str] | None = None) -> Backbone | None:
    """As `find`, but None for any other name, such as one that selects descriptors."""
    if name and name.startswith(HUB):
        from tagjax.backbones import hub

        return hub.load(name.removeprefix(HUB), Path(weights).expanduser() if weights else None)
    return BACKBONES.get(name or "")
