"""Hand-crafted descriptors, with no download.

`classic10` has the LSR paper's ten. `classic` has six of them, and dense SIFT.
"""

from pathlib import Path

from tagjax.backbones.classic import sift, surf
from tagjax.backbones.weights import Bundled

SIFT_WORDS = Bundled(Path(__file__).with_name("sift_words.safetensors"))
SURF_WORDS = Bundled(Path(__file__).with_name("surf_words.safetensors"))

# Each block's width. Its name ends with the distance that the paper compares it by.
_SHARED_BLOCKS = {
    "rgb:l1": 512,
    "correlogram:l1": 256,
    "color_layout:chi2": 33,
    "scalable_color:l1": 64,
    "edges:l2": 80,
    "jpeg:l1": 192,
}
BLOCKS = _SHARED_BLOCKS | {"sift:l1": sift.WORDS}
TEN_BLOCKS = _SHARED_BLOCKS | {
    "cedd:l1": 144,
    "fcth:l2": 192,
    "jcd:chi2": 168,
    "surf:l1": surf.WORDS,
}
