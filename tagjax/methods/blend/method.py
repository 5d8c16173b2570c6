"""blend as a method: the base scorers and their stackers give the logit that a tag is given."""

import warnings
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tagjax import types
from tagjax.methods import hashing
from tagjax.methods.blend import base_scorers, held_out, stacker
from tagjax.methods.blend.base_scorers import BaseScores
from tagjax.methods.blend.options import Options
from tagjax.methods.calibration import owner
from tagjax.methods.contract import Evidence, Method, Query, Training
from tagjax.numerics import batching, sharding

_MIN_IMAGES = 20  # To fit a stacker on.
_SMOOTHING, _FEW_USES = 0.6, 1200  # With so many uses in all, half of that smoothing is left.
_HABIT_LOGITS = 3.0  # The most that habits are taken to add through an image's other tags.


class Habits(NamedTuple):
    """What discounts an owner's habits, which predict a tag's use and not that it fits.

    Fine visual detail and weak co-occurrence show habits. The smooth score is too coarse to.
    """

    strength: float  # `Owner.habit`.
    smoothing: float  # The smooth score's weight: that, or more where the stacker had few uses.
    gain: np.ndarray  # [n]; with the offset, from the smooth score to the scale of the logits.
    offset: np.ndarray  # [n]


class State(NamedTuple):
    """A fitted blend."""

    scorers: base_scorers.Scorers
    stackers: stacker.Stackers = stacker.Stackers()
    habits: Habits | None = None


def fit(training: Training, options: Options) -> State:
    """Fits blend, or with too few images its base scorers alone."""
    keys = hashing.image_keys(training)
    with batching.limit(options.chunk_size):
        scorers = base_scorers.fit(training, options, keys)
        if options.learn and len(keys) < _MIN_IMAGES:
            warnings.warn(
                f"blend needs {_MIN_IMAGES} tagged images to learn from, and has {len(keys)}. It "
                "uses a fixed formula, and its confidences are rough.",
                stacklevel=4,
            )
        if not options.learn or len(keys) < _MIN_IMAGES:
            return State(scorers)
        samples = held_out.draw(training, scorers, keys)
        has_pairs = int(np.count_nonzero(types.counts(training.tags) > 1)) >= _MIN_IMAGES
        stackers, visual = stacker.fit(samples, options.cooccurrence and has_pairs)
    if (smooth := samples.scores.visual.smooth) is None:
        return State(scorers, stackers)

    def moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count, total, squares = (
            np.bincount(samples.tags, np.float64(values) ** k, len(training.vocabulary))
            for k in range(3)
        )
        mean = total / count.clip(1)
        return mean, np.sqrt((squares / count.clip(1) - mean**2).clip(1e-12))

    (mean, deviation), (smooth_mean, smooth_deviation) = moments(visual), moments(smooth)
    gain, strength = deviation / smooth_deviation, owner.fit(training.tags).habit
    smoothing = max(strength, _SMOOTHING / (1 + (training.tags.nnz / _FEW_USES) ** 2))
    by_tag = np.array([gain, mean - gain * smooth_mean], np.float32)
    return State(scorers, stackers, Habits(strength, smoothing, *by_tag))


def score(state: State, options: Options, query: Query) -> Evidence:
    """The logit [q, n] that each tag is given."""
    results = np.zeros((3, *query.known.shape), np.float32)

    def fill(rows: np.ndarray, scores: BaseScores) -> None:
        results[:, rows] = sharding.map_pairs(_evidence, (scores,), *state[1:])

    with batching.limit(options.chunk_size):
        base_scorers.map_batches(fill, state.scorers, query)
    return Evidence(*results)


@sharding.sharded(1)
def _evidence(
    scores: BaseScores, stackers: stacker.Stackers, habits: Habits | None
) -> tuple[Array, Array, Array]:
    visual, added = jax.lax.optimization_barrier(stacker.logits(scores, stackers))
    if habits is None:
        return visual + added, 0 * added, added
    smooth = habits.gain[None] * scores.visual.smooth + habits.offset[None]
    visual += habits.smoothing * scores.has_examples * (smooth - visual)
    beyond_habit = added - _HABIT_LOGITS * jnp.tanh(added / _HABIT_LOGITS)
    kept = (1 - habits.strength) * added
    return visual + kept, habits.strength * beyond_habit, kept


METHOD = Method(Options, State, fit, score, needs_features=False, takes_words=True, calibrated=True)
