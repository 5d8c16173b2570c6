"""What the number of tags on each image says of the owner.

If a coin decided whether each tag is given, those numbers would vary no more than Poisson's do.
People are thorough with some images and brief with others, so the numbers are modelled as negative
binomial. Only tagged images are counted, because nobody may have looked at the others.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from tagjax import types

_DISPERSIONS = np.array([0.001, 0.1, 0.2, 0.35, 0.5, 0.75, 1, 1.5, 2.5])[:, None]
_MEANS = np.geomspace(0.02, 200, 240)[None]
_EVIDENCE = 5.0  # In nats: what a dispersion must gain, before it is as likely as none.
_FULL_HABIT = 0.5  # The dispersion of MIRFLICKR's owners is 0.75.


class Owner(NamedTuple):
    """Posterior means."""

    dispersion: float  # The variance of an image's thoroughness, whose mean is 1.
    passed_over: float  # The number of images that were looked at, and given no tag.

    @property
    def habit(self) -> float:
        """How far the owner is from a coin, from 0 to 1."""
        return min(self.dispersion / _FULL_HABIT, 1.0)


def fit(tags: types.Tags) -> Owner:
    """The owner of `tags` [m, n], from a zero-truncated negative binomial likelihood."""
    counts = types.counts(tags)
    sizes, images = np.unique(counts[counts > 0], return_counts=True)
    shape, odds = 1 / _DISPERSIONS, _MEANS * _DISPERSIONS
    none = (1 + odds) ** -shape
    log_likelihood = (
        ((special.gammaln(sizes + shape) - special.gammaln(shape)) @ images)[:, None]
        + sizes @ images * np.log(odds / (1 + odds))
        + images.sum() * np.log(none / (1 - none))
    )
    posterior = special.softmax(log_likelihood - _EVIDENCE * (_DISPERSIONS[0] < _DISPERSIONS))
    return Owner(
        float((posterior * _DISPERSIONS).sum()),
        float((posterior * none / (1 - none)).sum() * images.sum()),
    )
