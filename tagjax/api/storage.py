"""Saving and loading a model."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import numpy as np

from tagjax import methods, types
from tagjax.api import migration
from tagjax.api.fitting import make_options
from tagjax.api.model import Answers, Model
from tagjax.errors import InputError
from tagjax.io.storage import model_files, trees
from tagjax.methods.calibration import confidence
from tagjax.methods.calibration.names import Names

_STATE = "model/state/"


def save(model: Model, folder: str | os.PathLike[str], *, context: bool = False) -> None:
    """Writes the model to a folder, in place of any earlier one. Other files there are left.

    The images' context holds GPS positions and paths, so it is written only with `context=True`.
    Without it, a tag that a place, an event or a camera explains is not suggested.
    """
    if not isinstance(model, Model):
        raise InputError(f"save takes a model and then a folder, not {type(model).__name__}.")
    if model.own:
        raise InputError(
            f"A model of your own functions ({model.method}) cannot be saved, as a saved model "
            "holds no code; add the method to the package first."
        )
    options = vars(model.options)
    for name in filter(lambda name: callable(options[name]), options):
        raise InputError(f"A saved model holds no code, and this one's {name} is a function.")
    header = {
        "method": model.method,
        "options": {name: value for name, value in options.items() if value is not None},
        "backbone": model.backbone,
        "calibrated": model.calibrated,
        "propensity": model.propensity,
        "vocabulary": model.vocabulary,
    }
    calibration = model.calibration
    if context and model.context is not None:
        header["context"] = _as_lists(model.context)
    elif calibration:
        calibration = confidence.without_context(calibration)
    parts = {"features": model.features, "tags": model.tags, "state": model.state}
    parts |= {"calibration": calibration, "answers": model.answers, "names": model.names}
    model_files.write(Path(folder).expanduser(), header, trees.flatten(parts, "model"))


def load(folder: str | os.PathLike[str]) -> Model:
    """Reads what `save` wrote. Nothing in the folder is run as code.

    A blend model of an earlier release is fitted again, on the features, tags and answers in it.
    """
    header, arrays = model_files.read(Path(folder).expanduser())
    try:
        return _rebuild(header, arrays)
    except KeyError as error:
        raise InputError(f"The model in {folder} is damaged: it lacks {error}.") from error
    except (TypeError, AttributeError, InputError) as error:
        raise InputError(f"Cannot load the model in {folder}: {error}") from error


def _rebuild(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Model:
    name, is_old = header["method"], header["format_version"] < 3
    method, refits = methods.find(name), is_old and name == "blend"
    tags, options = trees.rebuild(types.Tags, arrays, "model/tags"), header["options"]
    names = trees.rebuild(Names | None, arrays, "model/names")
    model = Model(
        name,
        tuple(header["vocabulary"]),
        make_options(name, migration.blend_options(options) if refits else options),
        trees.rebuild(types.Blocks, arrays, "model/features"),
        tags,
        answers=None if is_old else trees.rebuild(Answers | None, arrays, "model/answers"),
        names=names or migration.added_names(arrays, tags.shape[1]),
        context=types.as_context(header.get("context"), tags.shape[0]),
        backbone=header.get("backbone"),
        calibrated=header.get("calibrated", method.calibrated),
        propensity=header.get("propensity"),
        calibration=trees.rebuild(confidence.Calibration | None, arrays, "model/calibration"),
    )
    types.check_same("tags", vocabulary=len(model.vocabulary), arrays=tags.shape[1])
    if refits:
        model = migration.fit_blend_again(model, arrays)
    elif tags.nnz:
        saved = migration.renamed(arrays) if is_old else arrays
        if method.migrate:
            own = {k.removeprefix(_STATE): x for k, x in saved.items() if k.startswith(_STATE)}
            saved = {_STATE + k: x for k, x in method.migrate(own, model.options).items()}
        model = dataclasses.replace(model, state=trees.rebuild(method.state, saved, "model/state"))
    return migration.answer_again(model, arrays) if is_old else model


def _as_lists(context: types.Context) -> dict[str, list[object]]:
    """Each field as a list that JSON can hold."""
    columns = {name: context[name] for name in context.dtype.names or ()}
    columns["time"] = np.datetime_as_string(columns["time"])
    return {
        name: [x if x == x else None for x in column.tolist()] for name, column in columns.items()
    }
