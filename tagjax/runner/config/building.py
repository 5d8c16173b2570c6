"""An experiment's config and its rows. The defaults of every key are here."""

import dataclasses
import fnmatch
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict, FieldReference

from tagjax import methods
from tagjax.api.fitting import has_option, make_options
from tagjax.api.prediction import MAX_TAGS
from tagjax.errors import InputError, check_choice, check_number
from tagjax.methods import own
from tagjax.methods.contract import Method
from tagjax.methods.descriptions import DESCRIPTIONS
from tagjax.methods.grids import GRIDS
from tagjax.runner import search

_DEFAULTS: dict[str, Any] = {
    # Other sources, whose images are the validation and the test split, and their features files.
    "validation_source": "",
    "test_source": "",
    "validation_features": "",
    "test_features": "",
    # As `tagjax.read` takes them, for a source or a truth that can be read in two ways.
    "tag_separator": "",
    "image_column": "",
    "tags_column": "",
    "image_root": "",
    "wordnet": False,  # Stem the tags, and drop those that are not in WordNet.
    "limit": 0,  # Use this many images, drawn by `seed`.
    "min_uses": 0,  # Drop the tags that fewer images have.
    "backbone": "dinov2_small",
    "weights": "",  # A folder with the backbone's weights, in place of a download.
    "backbone_dtype": "float32",  # Or "bfloat16" or "auto", as for `embed`.
    "features": "",  # A .npy file with a row per image, or a folder of SOURCE_BACKBONE.npy.
    "dimensions": 0,  # Keep only so many of the features' columns, which makes them weak.
    "protocol": "completion",  # One of `protocols.PROTOCOLS`.
    "truth": "",  # A table of complete tags, in place of the benchmark's.
    "truth_vocabulary": False,  # Drop the source's tags that the truth does not cover.
    "propensities": (0.05, 0.6),  # "owner": each tag's is log-uniform in this range, or is one.
    "num_answers": 50,  # "answers": how many each tag gets, in rounds of ten.
    "wrong": 0.05,  # "correction": the wrong tags to plant, as a share of the true ones.
    "split": "test",  # Or "validation", to choose settings on.
    "seed": 0,  # The first seed.
    "num_seeds": 3,
    "hidden": 0.4,  # The share of each image's tags to hide.
    "complete_training_tags": False,  # "completion": hide none on the training images.
    "untagged": 2 / 3,  # "own_images": the share of images that lose all their tags.
    "max_n": 5,  # AP, AR and C are measured at N = 1..max_n.
    "table_n": 2,  # The N of the table, and of the report's images.
    "showcase": (),  # The rows whose tags the report shows under images; by default the best.
    "measures": {},  # A name -> your own function of (scores, truth, known).
    "columns": (),  # The measures of the table; by default the protocol's and your own.
    "main_measure": "",  # What searches choose by; by default AR@table_n, F or mAP.
    "lower_is_better": (),  # The names of your measures that are losses.
    "budget": 0,  # The most settings that a row tries; by default the largest grid's, or 16.
    "keep_scores": False,  # Write each row's scores and per-image measures.
    "cells": {},  # A name -> keys that differ from these. Each cell is run as an experiment.
    "only": "",  # The cells to run, as patterns such as "ucmerced-*,*-biased".
    "config_file": "",  # The file that made the config, where config.json finds its functions.
    "coordinator": "",  # For several hosts, host 0's "address:port", or "auto" on a TPU pod.
    "num_hosts": 1,
    "host": 0,  # Which of them this is.
}


def row(
    method: str | own.Pair,
    label: str = "",
    *,
    top: int = 0,
    max_tags: int = MAX_TAGS,
    calibrate: bool = False,
    propensity: float | None = None,
    finetune_epochs: int = 0,
    finetune_rate: float = 3e-5,
    **options: Any,
) -> tuple[str, ConfigDict]:
    """A row of the results table.

    Args:
        method: A method's name, or your own pair of functions, as `tagjax.fit` takes it.
        label: The row's name; by default the method's.
        top: Exactly this many tags per image, or 0 to let the method pick. "completion" and
            "own_images" take the top `max_n` instead.
        max_tags: The most that the method may pick.
        calibrate: Turn the scores into confidences, as `tagjax.fit` does.
        propensity: The share of the tags that fit which are given, if that is not to be estimated.
            A method with an option of this name takes it as that.
        finetune_epochs: For "ria", the epochs to go on for with the backbone learning too.
        finetune_rate: Their learning rate.
        **options: The method's options. Those given as a `grid`, `uniform` or `log_uniform` are
            chosen on validation data.
    """
    if propensity is not None and has_option(method, "propensity"):
        options["propensity"], propensity = propensity, propensity if calibrate else None
    space = {k: v.values for k, v in options.items() if isinstance(v, search.Searched)}
    options = {name: value for name, value in options.items() if name not in space}
    if isinstance(method, str):
        # Spelling out the defaults lets the command line override any of them.
        resolved = make_options(method, options)
        floats = {field.name for field in dataclasses.fields(resolved) if field.type is float}
        options = {k: float(v) if k in floats else v for k, v in vars(resolved).items()}
        space |= {k: _as_floats(space[k]) for k in floats.intersection(space)}
    name = method if isinstance(method, str) else own.name_of(method)
    row_config = ConfigDict(
        {"method": method, "options": options, "top": top, "max_tags": max_tags}
    )
    if propensity is not None:
        check_number("propensity", propensity, high=1)
    row_config.update(calibrate=calibrate, propensity=FieldReference(propensity, float))
    row_config.update(finetune_epochs=finetune_epochs, finetune_rate=finetune_rate)
    for option, values in space.items():
        set_search(row_config, option, values)
    return label or name, row_config


def tuned(method: str | own.Pair, label: str = "", **settings: Any) -> tuple[str, ConfigDict]:
    """A `row` whose options are chosen one at a time, each from its first value.

    Without a `grid` among `settings`, it searches the method's usual values of the options that
    `settings` does not fix. This is how the methods' defaults were chosen.
    """
    if not any(isinstance(value, search.Searched) for value in settings.values()):
        usual = GRIDS.get(method, {}) if isinstance(method, str) else {}
        settings = {name: search.grid(*values) for name, values in usual.items()} | settings
    label, row_config = row(method, label, **settings)
    if row_config.get("strategy") != "grid":
        raise InputError(f"tuned needs values to try for {label}, as in option=grid(1, 2, 4).")
    row_config.strategy = "coordinate"
    return label, row_config


def experiment(source: str, rows: Sequence[tuple[str, ConfigDict]], **settings: Any) -> ConfigDict:
    """A config that runs `rows` on `source`: a benchmark's name, a folder or a tag table."""
    given = _as_keys({"source": str(source)} | _DEFAULTS | settings)
    cells = {name: _as_keys(keys) for name, keys in given.pop("cells").items()}
    config = ConfigDict(given)
    config.cells, config.rows = _in_order(cells), _in_order({})
    for label, row_config in rows:
        if label in config.rows:
            raise InputError(f"Two rows have the label {label!r}; give one of them another.")
        config.rows[label] = row_config
    return config


def cells_of(config: ConfigDict) -> dict[str, ConfigDict]:
    """The experiment of each cell that `config.only` picks."""
    patterns = [pattern.strip() for pattern in (config.only or "*").split(",")]
    for pattern in patterns:
        if not fnmatch.filter(config.cells, pattern):
            check_choice("cell", pattern, list(config.cells))
    shared = dict(config.items()) | {"cells": {}, "only": ""}
    return {
        name: ConfigDict(shared | dict(keys.items()))
        for name, keys in config.cells.items()
        if any(fnmatch.fnmatch(name, pattern) for pattern in patterns)
    }


def method_of(row: ConfigDict) -> Method:
    """The row's method."""
    return methods.find(row.method) if isinstance(row.method, str) else own.method(row.method)


def describe(row: ConfigDict) -> str:
    """What the row's method is, in a line."""
    return (
        DESCRIPTIONS.get(row.method, "")
        if isinstance(row.method, str)
        else own.describe(row.method)
    )


def space_of(row_config: ConfigDict) -> search.Space:
    """The options that a row searches, with their values or ranges."""
    return row_config.search.to_dict() if "search" in row_config else {}


def set_search(row_config: ConfigDict, option: str, values: Any) -> None:
    """Has the row search these values or this range of an option, or with None, not search it."""
    space = {**space_of(row_config), option: values}
    space = {name: each for name, each in space.items() if each}
    strategy = row_config.get("strategy", "grid") if search.size(space) < math.inf else "random"
    for key in {"search", "strategy"} & set(row_config):
        del row_config[key]
    if space:
        row_config.search, row_config.strategy = _in_order(space), strategy


def with_options(row_config: ConfigDict, setting: search.Setting) -> ConfigDict:
    """The row that has `setting` among its options, and searches nothing."""
    fixed = {k: v for k, v in row_config.items() if k not in ("search", "strategy")}
    return ConfigDict(fixed | {"options": row_config.options.to_dict() | setting})


def _as_keys(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Checked keys, each with its default's type, as overrides go by that."""
    keys = dict(settings)
    for name, value in settings.items():
        check_choice("config key", name, ["source", *_DEFAULTS])
        if isinstance(value, os.PathLike):
            keys[name] = os.fspath(value)
        elif isinstance(_DEFAULTS.get(name), float) and type(value) is int:
            keys[name] = float(value)
        elif isinstance(_DEFAULTS.get(name), tuple):
            keys[name] = tuple(value) if isinstance(value, tuple | list) else (value,)
    if "measures" in keys:
        measures = keys["measures"]
        if not (isinstance(measures, Mapping) and all(map(callable, measures.values()))):
            raise InputError('measures must map names to functions, as in {"name": function}.')
        keys["measures"] = _in_order(measures)
    return keys


def _in_order(values: Mapping[str, Any]) -> ConfigDict:
    """A ConfigDict whose keys keep their order, and may hold a dot."""
    ordered = ConfigDict(sort_keys=False, allow_dotted_keys=True, type_safe=False)
    for name, value in values.items():
        ordered[name] = value
    return ordered


def _as_floats(values: Any) -> Any:
    """An option's values or range, so that `uniform(0, 1)` of a float does not draw integers."""
    if isinstance(values, dict):
        return values | {end: float(values[end]) for end in ("low", "high")}
    return tuple(float(value) if type(value) is int else value for value in values)
