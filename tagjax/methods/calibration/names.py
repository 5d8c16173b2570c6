"""A tag's confidence from its name alone, and how far that counts once the tag has uses.

An image's match with a name is counted in deviations of its matches with a thousand everyday
words. That needs no other image, so it holds for a collection of any size and subject.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from tagjax import types
from tagjax.numerics import batching
from tagjax.numerics.projection import normalize_rows

# The logit's slope and intercept, from `experiments.tuning.names`: for a narrow word, for any
# other, and for a match that is counted among the collection's images.
NARROW, AMONG_WORDS, AMONG_IMAGES = (2.09, -7.36), (1.47, -3.64), (1.25, -2.34)
_SAME_WORD = 0.75  # The cosine of `nearest` for two forms of a word.
_NAMELESS = -4.0
# The uses at which a name counts half: an everyday word's, and any other's.
_EVERYDAY_USES, _OTHER_USES = 12.0, 3.0
_HABIT = 4.0  # Habits multiply the first by one more than this, as they hide how much is missing.
_MANY_IMAGES = 1000  # Without habits, so many tagged images show a rare tag to be rare.
# In deviations: how far a telling name lifts its tag's uses. Then the logit that a name is telling,
# and what any number of uses counts as.
_LIFT, _TELLING, _MAX_USES = 1.2, 2.0, 10
_SAMPLE = 4096


class Everyday(NamedTuple):
    """k common words."""

    words: np.ndarray  # [k, dim]
    is_broad: np.ndarray  # [k]; as `tree` is. A narrow one, as `otter`, seldom fits a weak match.

    def nearest(self, words: np.ndarray, least: float) -> np.ndarray:
        """The nearest to each of `words` [n, dim], or -1 if under the `least` centred cosine."""
        mean = normalize_rows(self.words).mean(axis=0)
        ours, theirs = (normalize_rows(normalize_rows(x) - mean) for x in (words, self.words))
        cosines = ours @ theirs.T
        return np.where(cosines.max(axis=1) >= least, cosines.argmax(axis=1), -1)


class Names(NamedTuple):
    """A unit image x has the logits words x / |spread x| + offsets."""

    words: np.ndarray  # [n, dim]; zeros for a tag with no name.
    offsets: np.ndarray  # [n]
    weights: np.ndarray  # [n]; the share of the confidence that is the name's.
    spread: np.ndarray | None = None  # [dim, dim]; None stands for a length of 1.


def fit(words: np.ndarray, everyday: Everyday | None, images: np.ndarray) -> Names:
    """The names `words` [n, dim] of tags that have no uses.

    The `everyday` words are from the same network. Without them, a match is counted
    among those of the collection's `images` [m, dim], so a name cannot fit most of them.
    """
    words, has_name, spread = normalize_rows(np.asarray(words)), words.any(axis=1), None
    if everyday is None:
        products = normalize_rows(_sample(images)) @ words.T
        gains = AMONG_IMAGES[0] / products.std(axis=0).clip(1e-9)
        words, offsets = words * gains[:, None], AMONG_IMAGES[1] - gains * products.mean(axis=0)
    else:
        mean = (unit := normalize_rows(everyday.words)).mean(axis=0)
        spread = np.asarray(np.linalg.qr((unit - mean) / len(unit) ** 0.5, "r"), np.float32)
        is_broad = np.append(everyday.is_broad, True)[everyday.nearest(words, _SAME_WORD)]
        slopes, offsets = np.where(is_broad[:, None], AMONG_WORDS, NARROW).T
        words = slopes[:, None] * (words - mean)
    arrays = words * has_name[:, None], np.where(has_name, offsets, _NAMELESS), np.ones(len(words))
    return Names._make([*(np.asarray(array, np.float32) for array in arrays), spread])


def nameless(count: int, dim: int, weight: float) -> Names:
    """`count` tags whose names cannot be read, and which are thus unlikely anywhere."""
    each = np.ones(count, np.float32)
    return Names(np.zeros((count, dim), np.float32), _NAMELESS * each, weight * each)


def join(first: Names, second: Names) -> Names:
    """The tags of both. Those that have names must have been fitted with the same words."""
    spread = second.spread if first.spread is None else first.spread
    return Names._make([*map(np.concatenate, zip(first[:3], second[:3], strict=True)), spread])


def weigh(
    names: Names, images: np.ndarray, tags: types.Tags, is_everyday: np.ndarray, habit: float
) -> Names:
    """`names`, weighed against the uses `tags` [m, n] on the tagged `images` [m, dim].

    A name gives way as the uses grow, and at once if they are not where it would put them.
    """
    uses, lifts = types.frequencies(tags), np.zeros(tags.shape[1])
    matches = names._replace(words=names.words / AMONG_WORDS[0], offsets=0 * names.offsets)
    for part in batching.slices(len(images), _SAMPLE):
        lifts += tags[part].multiply(logits(matches, images[part])).sum(axis=0)
    # The tagged images are a poor sample of all when they are few, or all have the tag.
    lifts -= uses * logits(matches, _sample(images)).mean(axis=0).clip(max=1)
    telling = special.expit(_TELLING + _LIFT * (lifts - uses * _LIFT / 2) / (1 + uses / _MAX_USES))
    half = np.where(is_everyday, _EVERYDAY_USES * (1 + _HABIT * habit), _OTHER_USES)
    half /= 1 + (1 - habit) * (len(images) / _MANY_IMAGES) ** 2
    weights = (telling / special.expit(_TELLING)).clip(max=1) / (1 + (uses / half) ** 2)
    weights *= names.words.any(axis=1) | (uses == 0)
    return names._replace(weights=weights.astype(np.float32))


def logits(names: Names, images: np.ndarray) -> np.ndarray:
    """The logits [q, n] that each name fits each of `images` [q, dim]."""
    unit = normalize_rows(np.asarray(images))
    if names.spread is not None:
        unit /= np.linalg.norm(unit @ names.spread.T, axis=1, keepdims=True).clip(1e-12)
    return unit @ names.words.T + names.offsets


def _sample(images: np.ndarray) -> np.ndarray:
    return np.asarray(images[:: len(images) // _SAMPLE + 1])
