"""Training RIA with checkpoints and logs. The result is the one that `tagjax.fit` would give."""

import dataclasses
import json
import time
import urllib.parse
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import nnx

from tagjax import backbones
from tagjax.api import embedding, runtime
from tagjax.api.image_reader import ImageReader
from tagjax.errors import InputError
from tagjax.io.storage import trees
from tagjax.methods.contract import Training
from tagjax.methods.ria.finetuning import Annotator, FineTuning
from tagjax.methods.ria.inference import State
from tagjax.methods.ria.network import Decoder
from tagjax.methods.ria.options import TrainingOptions
from tagjax.methods.ria.steps import TrainState
from tagjax.methods.ria.training import Progress, Run
from tagjax.methods.ria.weights import weights_of, with_weights
from tagjax.runner import checkpoints, hosts, tensorboard
from tagjax.types import Blocks, Collection


class History(NamedTuple):
    """How a training run went."""

    curves: list[dict[str, float]]  # The metrics at each epoch.
    kept_epoch: int
    resumed: bool
    seconds: float  # Of all its epochs, those before it was resumed included.


class Trainer:
    """Trains the RIA rows of one trial, in the work folder's checkpoints/ and tensorboard/."""

    def __init__(
        self,
        workdir: Path,
        backbone: str,
        weights: str,
        collection: Collection,
        train: np.ndarray,
        query: np.ndarray,
    ):
        """Checkpoints record `backbone`, which may be a features file's name.

        Only fine-tuning uses the rest: the backbone's `weights` folder, and the collection's rows
        of the tagged training images and of the query images.
        """
        self._workdir, self._backbone, self._weights = workdir, backbone, weights
        self._collection, self._train, self._query = collection, train, query
        self.histories: dict[str, History] = {}

    def train(
        self, label: str, training: Training, options: TrainingOptions
    ) -> tuple[Run, Decoder, State]:
        """Trains the decoder on fixed features. Returns the run, its decoder and a model state."""
        started = time.perf_counter()
        run = Run(training, options)
        decoder = self._drive(label, run, {}, started).result
        return run, decoder, run.annotator(decoder)

    def finetune(
        self, label: str, frozen: Run, decoder: Decoder, epochs: int, learning_rate: float
    ) -> tuple[State, Blocks]:
        """The decoder after fine-tuning, and the tuned backbone's features of the query images."""
        started = time.perf_counter()
        encoder = backbones.find(self._backbone, self._weights).encoder(
            embedding.as_folder(self._weights)
        )
        first = Annotator(encoder, decoder)
        run = FineTuning(
            frozen, first, lambda rows: self._pixels(self._train[rows]), epochs, learning_rate
        )
        arrays = (array for _, array in sorted(weights_of(decoder).items()))
        identity = {"first decoder": runtime.digest(*arrays)}
        tuned = self._drive(f"{label} (backbone too)", run, identity, started).result
        return run.annotator(tuned), run.encode(tuned, self._pixels, self._query)

    def _pixels(self, rows: np.ndarray) -> list[np.ndarray]:
        reader = ImageReader(self._collection.load)
        names = [self._collection.images[row] for row in rows]
        decoded = list(
            reader.pixels(names, backbones.find(self._backbone, self._weights).preprocessing)
        )
        reader.raise_problems(len(names))
        return [pixels for _, pixels in decoded]

    def _drive(self, label: str, run: Run, identity: dict[str, Any], started: float) -> Progress:
        training = run.training
        name = Path(urllib.parse.quote(label, safe=" ,()"), f"seed-{training.seed}")
        identity = {
            "vocabulary": training.vocabulary,
            "backbone": self._backbone,
            "seed": training.seed,
            **dataclasses.asdict(run.options),
            "set of tags": runtime.digest(training.tags.indptr, training.tags.indices),
            "set of features": runtime.digest(*training.features.values()),
        } | identity
        progress, self.histories[label] = drive(run, identity, self._workdir, name, started)
        return progress


def drive(
    run: Run, identity: dict[str, Any], workdir: Path, name: Path, started: float
) -> tuple[Progress, History]:
    """Runs the epochs that the checkpoints lack, saving and logging each on the first host."""
    progress, folder = run.start(), workdir / "checkpoints" / name
    saved, origin = None, {}
    if hosts.is_first():
        versions = runtime.versions("optax")
        origin = {
            "identity": json.loads(json.dumps(identity)),
            "code": runtime.digest(text=run.program()),
            "versions": {x: versions.get(x) for x in ("tagjax", "jax", "flax", "optax")},
        }
        saved = _resumable(folder, origin, _arrays(progress))
    notes, done = hosts.first_record((saved.notes, saved.epochs) if saved else ({}, 0))
    if done:
        arrays = hosts.first_arrays(saved.arrays if saved else _arrays(progress))
        progress = _unpack(progress, arrays, notes["curves"], done)
        started = time.perf_counter() - notes.get("seconds", 0)

    if not hosts.is_first():
        progress = run.train(progress, hosts.first_record)
    else:
        path = saved and saved.path
        with tensorboard.open_events(workdir / "tensorboard" / name) as log:
            log(progress.curves)
            try:
                for progress in run.epochs(progress, hosts.first_record):  # noqa: B020
                    notes = {"curves": progress.curves, "seconds": time.perf_counter() - started}
                    arrays = _arrays(progress)
                    path = checkpoints.save(folder, progress.epochs_done, arrays, origin | notes)
                    log(progress.curves)
            except InputError as error:
                if not path:
                    raise
                raise InputError(f"{error} The last good checkpoint is {path}.") from error
    curves, seconds = progress.curves, time.perf_counter() - started
    return progress, History(curves, run.kept_epoch(curves), done > 0, seconds)


def _resumable(
    folder: Path, origin: dict[str, Any], like: dict[str, np.ndarray]
) -> checkpoints.Checkpoint | None:
    """The latest checkpoint, unless other data, options or code made it. Then it is set aside."""
    if not (saved := checkpoints.latest(folder)):
        return None
    changes = [
        f"another {name} ({_difference(saved.notes['identity'][name], value)})"
        for name, value in origin["identity"].items()
        if saved.notes["identity"].get(name, value) != value
    ]
    # Another version of a library compiles the same code to another program.
    comparable = saved.notes.get("versions") == origin["versions"]
    reshaped = jax.tree.map(np.shape, saved.arrays) != jax.tree.map(np.shape, like)
    if reshaped or (comparable and saved.notes["code"] != origin["code"]):
        changes.append("other code (the cell, the module, the loss or the optimiser has changed)")
    where = f"checkpoints/{folder.parent.name}/"
    if changes:
        warnings.warn(
            f"RIA starts again: its checkpoints were made with {changes[0]}. "
            f"They are now in {where}{checkpoints.set_aside(folder).name}.",
            stacklevel=2,
        )
        return None
    if not comparable:
        untimed = "" if "seconds" in saved.notes else " Its time leaves out those epochs."
        warnings.warn(
            f"RIA goes on from a checkpoint of another version of tagjax or JAX, whose code cannot "
            f"be compared. If you changed the code, delete {where}{folder.name}.{untimed}",
            stacklevel=2,
        )
    return saved


def _difference(found: Any, wanted: Any) -> str:
    if isinstance(found, list) and isinstance(wanted, list):
        if len(found) != len(wanted):
            return f"{len(found)} entries, and now {len(wanted)}"
        found, wanted = next(pair for pair in zip(found, wanted, strict=True) if pair[0] != pair[1])
    return f"{found!r}, and now {wanted!r}"


def _is_module(node: Any) -> bool:
    return isinstance(node, nnx.Module)


def _arrays(progress: Progress) -> dict[str, np.ndarray]:
    """The checkpoint's layout. Weights have their names, and the optimiser's arrays numbers."""
    (weights, average, optimizer, count), kept = jax.tree.map(
        lambda x: weights_of(x) if _is_module(x) else x, progress[:2], is_leaf=_is_module
    )
    numbered = {f"{i:05}": x for i, x in enumerate(jax.tree.leaves(optimizer))}
    parts = {"weights": weights, "average": average, "kept": kept, "optimizer": numbered}
    flat = {f"{part}/{name}": x for part in parts for name, x in (parts[part] or {}).items()}
    return jax.device_get(flat | {"count": count})


def _unpack(start: Progress, arrays: dict[str, Any], curves: Any, epochs: int) -> Progress:
    """Undoes `_arrays`, for a run whose progress was `start` before its first epoch."""

    def restore(part: str, like: Any) -> Any:
        return with_weights(like, trees.rebuild(dict[str, Any], arrays, part)) if like else None

    leaves = iter(trees.rebuild(dict[str, Any], arrays, "optimizer").values())

    def next_node(node: Any) -> Any:
        if not _is_module(node):
            return next(leaves)
        return with_weights(node, {name: next(leaves) for name in sorted(weights_of(node))})

    module, average, optimizer, _ = start.state
    modules = restore("weights", module), restore("average", average)
    optimizer = jax.tree.map(next_node, optimizer, is_leaf=_is_module)
    state = TrainState(*modules, optimizer, arrays["count"])
    return Progress(state, restore("kept", start.kept), curves, epochs)
