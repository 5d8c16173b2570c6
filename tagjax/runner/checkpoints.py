"""A training run's checkpoints: for each of the last two epochs, one safetensors file.

A file takes its name once it is whole, so a run that is killed leaves its last finished epoch.
"""

import itertools
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from tagjax.api import runtime
from tagjax.errors import InputError
from tagjax.io import files
from tagjax.io.storage import trees

FORMAT_VERSION = 2
_SUFFIX = ".safetensors"


class Checkpoint(NamedTuple):
    """A run after some epochs."""

    path: Path
    epochs: int
    arrays: dict[str, np.ndarray]
    notes: dict[str, Any]  # What JSON can hold.


def save(folder: Path, epochs: int, arrays: dict[str, np.ndarray], notes: dict[str, Any]) -> Path:
    """Writes a checkpoint, deletes all but the one before it, and returns its path."""
    record = {"format": "tagjax checkpoint", "format_version": FORMAT_VERSION, "notes": notes}
    header = {"tagjax": json.dumps(record | {"digest": _digest(arrays)})}
    with files.writing(path := folder / f"{epochs}{_SUFFIX}") as file:
        file.write(safetensors.numpy.save(arrays, header))
    for old in _paths(folder)[:-2]:
        if old.suffix == _SUFFIX:
            files.remove(old)
    return path


def latest(folder: Path) -> Checkpoint | None:
    """The checkpoint of the most epochs, if there is one."""
    if not (paths := _paths(folder)):
        return None
    path = paths[-1]
    try:
        return Checkpoint(path, int(path.stem), *(_read_v1 if path.is_dir() else _read)(path))
    except InputError:
        raise
    except Exception as error:  # safetensors, Orbax and TensorStore raise many kinds of error.
        raise InputError(
            f"The checkpoint {path} is damaged ({type(error).__name__}: {error}). "
            "Delete it to go on from the one before."
        ) from error


def set_aside(folder: Path) -> Path:
    """Renames a folder of checkpoints, so that a run starts again, and returns its new name."""
    names = (folder.with_name(f"{folder.name}.earlier-{n}") for n in itertools.count(1))
    return folder.rename(next(name for name in names if not name.exists()))


def _paths(folder: Path) -> list[Path]:
    found = (path for path in folder.glob("*") if path.name.removesuffix(_SUFFIX).isdecimal())
    return sorted(found, key=lambda path: int(path.stem))


def _digest(arrays: dict[str, np.ndarray]) -> str:
    return runtime.digest(*(arrays[name].astype(np.float32) for name in sorted(arrays)))


def _read(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    with safetensors.safe_open(path, "numpy") as file:
        record = files.parse_record(file.metadata()["tagjax"], path, "checkpoint", FORMAT_VERSION)
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    if _digest(arrays) != record["digest"]:
        raise ValueError("its arrays have changed")
    return arrays, record["notes"]


def _read_v1(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Version 1 is an Orbax folder beside run.json. It has no record of its code or its time."""
    import orbax.checkpoint as ocp

    alone = ocp.options.MultiprocessingOptions(active_processes={0})  # No other host is waited for.
    with ocp.Checkpointer(ocp.PyTreeCheckpointHandler(), multiprocessing_options=alone) as reader:
        tree = reader.restore((path / "arrays").absolute())
    if "mu" in tree:  # Adam's moments had names, where other optimisers' arrays had numbers.
        moments = [x for part in (tree.pop("mu"), tree.pop("nu")) for _, x in sorted(part.items())]
        tree["optimizer"] = {f"{i:05}": x for i, x in enumerate([tree["count"], *moments])}
    arrays = {name: x for key in tree for name, x in trees.flatten(tree[key], key).items()}
    identity = {
        "cell": "lstm",
        "optimizer": "adam",
        "dtype": "float32",
    }  # Before they were options.
    identity |= json.loads((path.parent / "run.json").read_bytes())
    return arrays, json.loads((path / "notes" / "metadata").read_bytes()) | {"identity": identity}
