"""Counting the suggestions that no image could show."""

import re
from collections.abc import Sequence

import numpy as np

# MIRFLICKR's camera, year and site tags. They are counted here, and unknown to blend.
NOT_VISUAL = re.compile(
    r"nikon|canon|olympus|pentax|^sony|powershot|^eos|^d\d+x?$|^\d+d$|\dmm|^(19|20)\d\d$|flickr"
    r"|explore|interesting|geotag|fave|award|finest|someshot|supershot|^aplus|impressed|^soe$"
    r"|excellen|photographer|platinum|blueribbon|ysplix|superb|unforgettable"
)


def not_visual_share(suggestions: np.ndarray, vocabulary: Sequence[str]) -> float:
    """The share of camera, year and site tags, given each tag's number of suggestions [n]."""
    counted = [bool(NOT_VISUAL.search(name)) for name in vocabulary]
    return float(suggestions[counted].sum() / suggestions.sum())
