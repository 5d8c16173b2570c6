"""The loop over epochs, as a generator, so that the runner can save each one and go on from it.

A run has two stages. The first trains on eight ninths of the images and measures each epoch on the
rest. The second, if `refit` is on, trains afresh on all of them for the best number of epochs.
Every random draw is a function of the seed and the epoch, so a resumed run repeats none.
"""

import collections
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding
from tqdm import tqdm

from tagjax import types
from tagjax.errors import InputError
from tagjax.evaluation import metrics, protocols
from tagjax.methods.contract import Method, Query, Training
from tagjax.methods.ria import inference, migration, objective, sequences, steps
from tagjax.methods.ria.network import Decoder
from tagjax.methods.ria.options import Options, TrainingOptions
from tagjax.methods.ria.recurrence import Packing
from tagjax.methods.ria.sequences import Batches
from tagjax.methods.ria.steps import TrainState
from tagjax.methods.ria.weights import weights_of
from tagjax.numerics import batching, sharding
from tagjax.numerics.kernel import fit_kernel_map, map_features
from tagjax.numerics.projection import fit_scaling, scale

_MIN_TO_VALIDATE = 90  # With fewer images, a ninth says too little; the last epoch is kept.
_MIN_BATCHES = 16  # An epoch; a small collection gets smaller batches.
_STEPS_PER_CALL = 32
_DIVERGED = 100  # Times the loss of a uniform guess.

# An epoch's measures -> those to go by. Hosts that round differently must keep the same epoch.
Agree = Callable[[dict[str, float]], dict[str, float]]


class Progress(NamedTuple):
    """All that a run needs to go on. Its arrays stay on the device."""

    state: TrainState
    kept: Any  # The best epoch's module so far, where it will be the result; or None.
    curves: list[dict[str, float]]  # The first stage's measures, an entry an epoch.
    epochs_done: int  # Of both stages.

    @property
    def result(self) -> Any:
        """The module to decode with, if the run ended here."""
        return self.state.result if self.kept is None else self.kept


class Run:
    """Training on one collection with one set of options."""

    def __init__(self, training: Training, options: TrainingOptions):
        self.training, self.options = training, options
        tags = training.tags
        self.everything = self.fitting = np.arange(tags.shape[0])
        self.validation = self.everything[:0]
        if len(self.everything) >= _MIN_TO_VALIDATE:
            self.fitting, self.validation = protocols.hold_out(self.everything, training.seed)
        self.refits = options.refit and len(self.validation) > 0
        self.key = jax.random.PRNGKey(jax.device_put(np.uint32(training.seed % 2**32)))
        self.settings = jax.device_put(steps.Settings.of(options))

        self.kernel = None
        if options.kernel:  # Validation images are no anchors, as new images will not be.
            anchors = np.random.default_rng(training.seed).permutation(self.fitting)
            self.kernel = fit_kernel_map(training.features, options.kernel, anchors)
        self._features = map_features(self.kernel, training.features)
        self.scaling = fit_scaling(self._features, options.input_scale)
        self.architecture = steps.Architecture.of(options, len(self.scaling.mean), tags.shape[1])
        self.ranks = sequences.tag_ranks(options.order, tags, training.vocabulary)

    def start(self) -> Progress:
        """The progress before the first epoch."""
        state = steps.init(self.key, self.settings, self.architecture)
        return Progress(state, None if self.refits else state.result, [], 0)

    def program(self) -> str:
        """What training computes, as text. It changes with the cell, module, loss or optimiser."""
        batches, packing = self.batches(self.everything[:2], 0, 2)

        def train(key: jax.Array, settings: steps.Settings, inputs: jax.Array) -> Any:
            state = steps.init(key, settings, self.architecture)
            return steps.train_steps(state, inputs, batches, 1, settings, key, packing)

        inputs = jax.ShapeDtypeStruct((2, len(self.scaling.mean)), np.float32)
        return program_text(train, self.key, self.settings, inputs)

    def epochs(self, progress: Progress, agree: Agree = dict) -> Iterator[Progress]:
        """The progress after each epoch that is left."""
        first_stage = self.options.epochs
        with tqdm(
            desc="ria",
            initial=progress.epochs_done,
            unit="epoch",
            delay=2,
            leave=False,
            disable=None,
        ) as progress_bar:
            while progress.epochs_done < (total := self._total(progress)):
                state, kept, curves, done = progress
                if done < first_stage:
                    state, loss = self.epoch(state, self.fitting, done)
                    curves = [
                        *curves,
                        agree({"training loss": loss} | self._validate(state.result)),
                    ]
                    if not self.refits and self.kept_epoch(curves) == len(curves):
                        kept = state.result
                else:
                    state = self.start().state if done == first_stage else state
                    state, _ = self.epoch(state, self.everything, done - first_stage)
                progress = Progress(state, kept, curves, done + 1)
                progress_bar.total = total
                progress_bar.update()
                yield progress

    def train(self, progress: Progress | None = None, agree: Agree = dict) -> Progress:
        """The progress after the last epoch."""
        progress = progress or self.start()
        every = itertools.chain([progress], self.epochs(progress, agree))
        return collections.deque(every, maxlen=1).pop()

    def decoder(self, module: Any) -> Decoder:
        """The decoder of the module in training."""
        return module

    def annotator(self, module: Any) -> inference.State:
        """The method's state, with the module's decoder."""
        tags, weights = self.training.tags, sharding.fetch(weights_of(self.decoder(module)))
        statistics = self.ranks, types.frequencies(tags), int(types.counts(tags).max())
        return inference.State(self.kernel, self.scaling, weights, *statistics)

    def kept_epoch(self, curves: list[dict[str, float]]) -> int:
        """The best epoch on the validation images, from 1. Of equals, that with the least loss."""
        if not len(self.validation):
            return len(curves)
        criteria = [(epoch["F_per_class"], -epoch["loss"]) for epoch in curves]
        return criteria.index(max(criteria)) + 1

    def _total(self, progress: Progress) -> int:
        known = self.refits and len(progress.curves) == self.options.epochs
        return self.options.epochs + (self.kept_epoch(progress.curves) if known else 0)

    def batches(self, rows: np.ndarray, epoch: int, size: int) -> tuple[Batches, Packing]:
        """An epoch's batches of at most `size` of the training images `rows`."""
        seed, order, tags = self.training.seed, self.options.order, self.training.tags
        draw = np.random.default_rng([seed, 0 if order == "random" else epoch, 1])
        ordered = sequences.sequences(tags, self.ranks, draw)[rows]
        shuffle = np.random.default_rng([seed, epoch, 2])
        batches, packing = sequences.batches(ordered, tags.shape[1], size, shuffle)
        return batches._replace(rows=rows[batches.rows]), packing

    def epoch(self, state: TrainState, rows: np.ndarray, epoch: int) -> tuple[TrainState, float]:
        """Trains for one epoch on the images `rows`. Returns the new state and the mean loss."""
        size = min(self.options.batch_size, -(-len(rows) // _MIN_BATCHES))
        batches, packing = self.batches(rows, epoch, size)
        state, total = self.learn(state, batches, packing)
        mean = total / len(batches.rows)
        tags = self.training.tags
        uniform = (tags.nnz / tags.shape[0] + 1) * np.log(tags.shape[1] + 1)
        if not (jax.device_get(_is_finite(state.module)) and mean < _DIVERGED * uniform):
            raise InputError(
                f"Training diverged in epoch {epoch + 1}: the loss is {mean:.3g}, where a uniform "
                f"guess has {uniform:.3g}. Lower learning_rate from {self.options.learning_rate}."
            )
        return state, mean

    def learn(
        self, state: TrainState, batches: Batches, packing: Packing
    ) -> tuple[TrainState, float]:
        """A step for each batch, on the devices of all hosts, and the sum of the losses."""
        state, losses = sharding.replicate_globally(state), []  # A copy, which is overwritten.
        split = NamedSharding(sharding.global_mesh(), sharding.SPLIT)
        for part in batching.slices(len(batches.rows), _STEPS_PER_CALL):
            some = Batches(*(batching.pad(array[part], _STEPS_PER_CALL) for array in batches))
            given = some, part.stop - part.start, self.settings, self.key
            state, loss = steps.train_steps(
                state, self.inputs, *sharding.replicate_globally(given), packing, split
            )
            losses.append(loss)
        state, losses = sharding.local_copy((state, losses))
        return state, float(sum(jax.device_get(losses)))

    @functools.cached_property
    def inputs(self) -> jax.Array:
        """The decoder's inputs [m, dim] for the training images, on every device."""
        return sharding.replicate_globally(scale(self.scaling, self._features))

    def validation_features(self, module: Any) -> types.Blocks:
        """The validation images' features, after any kernel map."""
        return types.take(self._features, self.validation)

    def _validate(self, module: Any) -> dict[str, float]:
        """The loss on the validation images, and the annotation measures of greedy decoding."""
        if not len(rows := self.validation):
            return {}
        truth, features = self.training.tags[rows], self.validation_features(module)
        state = self.annotator(module)._replace(kernel=None)
        query = Query(features, types.no_tags(*truth.shape), np.full(len(rows), -1))
        found = inference.likeliest(state, self.options, query, 1, 2 * state.longest)

        batches, packing = self.batches(rows, 0, 256)
        inputs = scale(self.scaling, features)[np.searchsorted(rows, batches.rows)]
        arrays = sharding.replicate((self.decoder(module), inputs, batches.targets))
        loss = jax.device_get(_mean_loss(*arrays, self.settings.any_order, packing))
        return {"loss": float(loss)} | metrics.annotation_metrics(found, truth)


def program_text(function: Callable[..., Any], *arguments: Any) -> str:
    """The function as a CPU's StableHLO, which holds its constants and none of its source."""
    return jax.jit(function).trace(*arguments).lower(lowering_platforms=("cpu",)).as_text()


@functools.partial(jax.jit, static_argnums=(3, 4))
def _mean_loss(decoder: Any, inputs: Any, targets: Any, any_order: bool, packing: Packing) -> Any:
    loss = functools.partial(objective.loss, decoder, any_order=any_order, packing=packing)
    return jax.lax.map(lambda batch: loss(*batch), (inputs, targets)).mean()


@jax.jit
def _is_finite(module: Any) -> jax.Array:
    return jnp.array([jnp.isfinite(x).all() for x in jax.tree.leaves(module)]).all()


def fit(training: Training, options: TrainingOptions) -> inference.State:
    """Trains a decoder to the end, with no checkpoints."""
    run = Run(training, options)
    return run.annotator(run.train().result)


METHOD = Method(
    Options,
    inference.State,
    fit,
    inference.score,
    choose=inference.choose,
    migrate=migration.unfold,
)
