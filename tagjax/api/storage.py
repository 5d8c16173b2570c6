"""Saving and loading a model."""

import dataclasses
import os
from pathlib import Path

import numpy as np

from tagjax import methods, types
from tagjax.api.fitting import make_options
from tagjax.api.model import Answers, Model, NewTags
from tagjax.errors import InputError
from tagjax.io.storage import model_files, trees


def save(model: Model, folder: str | os.PathLike[str], *, context: bool = False) -> None:
    """Writes the model to a folder, in place of any earlier one. Other files there are left.

    The images' context holds GPS positions and paths, so it is written only with `context=True`.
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
        "vocabulary": model.vocabulary,
    }
    if context and model.context is not None:
        header["context"] = _as_lists(model.context)
    parts = {"features": model.features, "tags": model.tags, "state": model.state}
    parts |= {"answers": model.answers, "new_tags": model.new_tags}
    model_files.write(Path(folder).expanduser(), header, trees.flatten(parts, "model"))


def load(folder: str | os.PathLike[str]) -> Model:
    """Reads what `save` wrote. Nothing in the folder is run as code."""
    header, arrays = model_files.read(Path(folder).expanduser())
    try:
        model = Model(
            header["method"],
            tuple(header["vocabulary"]),
            make_options(header["method"], header["options"]),
            trees.rebuild(types.Blocks, arrays, "model/features"),
            trees.rebuild(types.Tags, arrays, "model/tags"),
            trees.rebuild(methods.find(header["method"]).state, arrays, "model/state"),
            trees.rebuild(Answers | None, arrays, "model/answers"),
            trees.rebuild(NewTags | None, arrays, "model/new_tags"),
        )
        context = types.as_context(header.get("context"), model.tags.shape[0])
        types.check_same("tags", vocabulary=len(model.vocabulary), arrays=model.tags.shape[1])
    except KeyError as error:
        raise InputError(f"The model in {folder} is damaged: it lacks {error}.") from error
    except (TypeError, AttributeError, InputError) as error:
        raise InputError(f"Cannot load the model in {folder}: {error}") from error
    return dataclasses.replace(model, context=context, backbone=header.get("backbone"))


def _as_lists(context: types.Context) -> dict[str, list[object]]:
    """Each field as a list that JSON can hold."""
    columns = {name: context[name] for name in context.dtype.names or ()}
    columns["time"] = np.datetime_as_string(columns["time"])
    return {
        name: [x if x == x else None for x in column.tolist()] for name, column in columns.items()
    }
