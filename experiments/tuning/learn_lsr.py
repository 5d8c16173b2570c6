"""Learns equation 4's penalties, and a metric on its features, by gradient on held-out tags.

    python -m experiments.tuning.learn_lsr [--features_dir=DIR]

Corel5k with DINOv2-small and 40% of tags hidden. A training image that has two or more known tags
holds one of them out, and is reconstructed from the other training images. The loss is the
cross-entropy of that tag under a softmax of equation 5's scores, and its gradient goes through
`solve_image`. Learning starts from the defaults of `lsr_img`, which a grid search chose, and sees
no hidden tag and no test image. The metric is diagonal in the principal components, and does not
change which images are neighbours.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from absl import app, flags
from jax import Array

import tagjax
from experiments import common, feature_files
from tagjax import types
from tagjax.evaluation import completion_metrics, hide_tags, protocols
from tagjax.methods.lsr.objectives import merge_weights
from tagjax.methods.lsr.options import ImageOptions
from tagjax.numerics.neighbors import nearest
from tagjax.numerics.projection import fit_projection, normalize_rows, project
from tagjax.numerics.ranking import best_tags, break_ties
from tagjax.numerics.sparse import mix_rows

_SPLIT = flags.DEFINE_string("split", "test", "The images to measure on: test or validation.")
_SEEDS = flags.DEFINE_integer("seeds", 3, "How many draws of the hidden tags.")
_STEPS = flags.DEFINE_integer("steps", 60, "Adam's steps.")
_RATE = flags.DEFINE_float("rate", 0.05, "Adam's first learning rate, which falls to zero.")
_BATCH, _KNOTS, _GRID = 32, 8, ImageOptions()


class Parameters(NamedTuple):
    """What is learnt. All are logarithms, and rho a logit."""

    penalties: Array  # lam, mu, omega and nu.
    rho: Array
    sharpness: Array  # Of the softmax. Only the loss uses it.
    metric: Array  # The components' weights, at knots that are evenly spaced in log rank.


def rescale(features: Any, metric: Array) -> Array:
    """`features` [rows, dim] under the metric, at LSR's length."""
    ranks = np.log(np.arange(1, features.shape[1] + 1))
    weights = jnp.exp(jnp.interp(ranks, np.linspace(0, ranks[-1], _KNOTS), metric))
    return _GRID.length * normalize_rows(features * weights[None])


def loss(learnt: Parameters, points: Array, atom_tags: Array, given: Array, held: Array) -> Array:
    """For one image, which is the first of `points` [1 + k, dim], before its neighbours."""
    points = rescale(points, learnt.metric)
    solved = tagjax.lsr.solve_image(
        points[0], given, points[1:], atom_tags, *jnp.exp(learnt.penalties), tol=1e-6
    )
    scores = merge_weights(solved.alpha, solved.beta, jax.nn.sigmoid(learnt.rho)) @ atom_tags
    # Scores are near probabilities, but may be zero or below: this is a logarithm that allows it.
    logits = jnp.exp(learnt.sharpness) * jnp.arcsinh(scores / 0.02)
    return -held @ jax.nn.log_softmax(jnp.where(given > 0, -1e9, logits))


@jax.jit
def gradient(learnt: Parameters, pool: Array, tags: Array, batch: tuple) -> Parameters:
    """Of the mean loss of a batch: rows [b, 1 + k] of the pool, given tags and held-out tags."""

    def one(image: tuple[Array, Array, Array]) -> Parameters:
        rows, given, held = image
        return jax.grad(loss)(learnt, pool[rows], tags[rows[1:]], given, held)

    return jax.tree.map(lambda each: each.mean(axis=0), jax.lax.map(one, batch))


def learn(start: Parameters, pool: np.ndarray, tags: types.Tags, metric: bool) -> Parameters:
    """Adam from `start`, on the training images' unit features [m, dim] and known tags [m, n]."""
    rng, usable = np.random.default_rng(0), np.flatnonzero(types.counts(tags) > 1)
    rows = np.resize(rng.permutation(usable), _STEPS.value * _BATCH)
    given, held = hide_tags(tags[rows], fraction=1e-6)  # Each image hides one tag.
    near = np.c_[rows, nearest(pool[rows], pool, _GRID.k, exclude=rows)]
    adam = optax.adam(optax.cosine_decay_schedule(_RATE.value, _STEPS.value))
    learnt, moments, arrays = start, adam.init(start), jax.device_put((pool, tags.toarray()))
    for part in np.split(np.arange(len(rows)), _STEPS.value):
        slopes = gradient(
            learnt, *arrays, (near[part], given[part].toarray(), held[part].toarray())
        )
        updates, moments = adam.update(slopes._replace(metric=metric * slopes.metric), moments)
        learnt = optax.apply_updates(learnt, updates)
    return learnt


def measure(learnt: Parameters, features: np.ndarray, trial: protocols.Trial) -> float:
    """The AR@2 of `lsr_img` with these parameters."""
    near = nearest(features[trial.query], features[trial.train], _GRID.k)
    points, tags = np.asarray(rescale(features, learnt.metric)), trial.train_tags
    arrays = points[trial.query], trial.known, points[trial.train], tags, near
    solved = tagjax.lsr.solve_images(*arrays, *np.exp(learnt.penalties).tolist())
    weights = merge_weights(solved.alpha, solved.beta, float(jax.nn.sigmoid(learnt.rho)))
    found = best_tags(break_ties(mix_rows(tags, near, weights), tags), trial.known, 2)
    return completion_metrics(found, trial.truth)["AR@2"]


def main(_: list[str]) -> None:
    corel = tagjax.read("corel5k")
    raw = types.as_blocks(feature_files.read(corel, "corel5k", "dinov2_small"))
    penalties = jnp.log(jnp.array([_GRID.lam, _GRID.mu, _GRID.omega, _GRID.nu]))
    rho = jax.scipy.special.logit(jnp.float32(_GRID.rho))
    start, runs = Parameters(penalties, rho, jnp.zeros(()), jnp.zeros(_KNOTS)), dict[str, list]()
    for seed in range(_SEEDS.value):
        trial = protocols.completion(corel, _SPLIT.value, seed, 0.4, False)
        features = project(fit_projection(types.take(raw, trial.train), _GRID.pca), raw)
        run = functools.partial(learn, start, features[trial.train], trial.train_tags)
        each = {"grid": start, "penalties": run(metric=False), "both": run(metric=True)}
        for name, learnt in each.items():
            record = {
                "AR@2": measure(learnt, features, trial),
                "penalties": np.exp(learnt.penalties).tolist(),
                "rho": float(jax.nn.sigmoid(learnt.rho)),
                "metric": np.exp(learnt.metric).tolist(),
            }
            runs.setdefault(name, []).append(record)
            print(seed, name, common.rounded(record), flush=True)
    recalls = {name: np.array([run["AR@2"] for run in each]) for name, each in runs.items()}
    gains = {name: values - recalls["grid"] for name, values in recalls.items()}
    summary = {
        name: {"AR@2": values.mean(), "gain": gains[name].mean(), "gain_std": gains[name].std()}
        for name, values in recalls.items()
    }
    print(common.rounded(summary))
    if _SPLIT.value == "test":
        common.save("learn_lsr", {"summary": summary, "runs": runs})


if __name__ == "__main__":
    app.run(main)
