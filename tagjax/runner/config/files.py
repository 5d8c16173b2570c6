"""A config from its Python file or a run's config.json, and the way back to JSON."""

import functools
import inspect
import json
import os
import re
import runpy
import site
import sys
import sysconfig
import traceback
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from tagjax.api import runtime
from tagjax.errors import InputError
from tagjax.io import collect
from tagjax.methods.ria.network import CELLS
from tagjax.methods.ria.options import OPTIMIZERS
from tagjax.runner import search
from tagjax.runner.config import building

_PACKAGE = Path(__file__).parents[2]


def find(name: str | os.PathLike[str]) -> Path:
    """The file itself, or for configs/<name>.py where there is none, the one shipped."""
    path = Path(name).expanduser()
    if collect.is_file(path):
        return path
    shipped = (_PACKAGE if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent) / "configs"
    if path.parent == Path("configs") and collect.is_file(shipped / path.name):
        return shipped / path.name
    names = ", ".join(f"configs/{config.name}" for config in sorted(shipped.glob("*.py")))
    raise InputError(f"There is no config {name}. Those shipped are {names}.")


def usual_workdir(path: Path) -> Path:
    """runs/<the config's name>, or the folder of the run that wrote a config.json."""
    return path.parent if path.name == "config.json" else Path("runs") / path.stem


def load(path: Path) -> ConfigDict:
    """The config in a file. Python code is run, and may import the files beside it."""
    return _from_json(path) if path.suffix.lower() == ".json" else _from_python(path)


def as_json(value: Any) -> Any:
    """`value` as JSON would give it back, with a name in place of each function or object."""
    return json.loads(json.dumps(value, default=_name))


def from_saved(saved: dict[str, Any]) -> ConfigDict:
    """The config of a run's JSON. Keys and options that are newer than it take their defaults."""
    rows = []
    for label, keys in saved["rows"].items():
        space = keys.get("search", {}).items()
        searched = {k: search.Searched(v if isinstance(v, dict) else tuple(v)) for k, v in space}
        rows.append(building.row(keys["method"], label, **keys["options"] | searched))
        rows[-1][1].update({k: v for k, v in keys.items() if k not in ("options", "search")})
    keys = {key: value for key, value in saved.items() if key != "rows"}
    return building.experiment(rows=rows, **keys)


def own_code_digest(config: ConfigDict) -> str:
    """A digest of the config's file, its functions' files, and imported modules not installed.

    If a function has no file, as in a notebook, nothing shows a change, so each digest is new.
    """
    registered = [*CELLS.values(), *OPTIMIZERS.values()]
    files = {_file_of(function) for function in _functions([config.to_dict(), registered])}
    if not all(collect.is_file(Path(file)) for file in files):
        return uuid.uuid4().hex
    files |= {vars(x).get("__file__") or "" for x in [*sys.modules.values()] if inspect.ismodule(x)}
    installed = (sysconfig.get_path("stdlib"), str(_PACKAGE) + os.sep, *site.getsitepackages())
    own = [Path(x) for x in sorted({*files, config.config_file}) if not x.startswith(installed)]
    sources = (x.read_bytes() for x in own if x.suffix == ".py" and x.is_file())
    return runtime.digest(*(np.frombuffer(source, np.uint8) for source in sources))


def _from_python(path: Path) -> Any:
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)  # It stays, as a function may import when it is called.
    try:
        get_config = runpy.run_path(str(path)).get("get_config")
        config = get_config() if callable(get_config) else None
    except SyntaxError as error:
        raise InputError(f"{error.filename}, line {error.lineno}: {error.msg}.") from error
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [f for f in frames if Path(f.filename).resolve().parent == Path(folder)]
        place = f"{own[-1].filename}, line {own[-1].lineno}" if own else path
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        raise InputError(f"{place}: {kind}{error}") from error
    if not (isinstance(config, ConfigDict) and config.get("rows")):
        raise InputError(
            f"{path} needs a get_config() that returns tagjax.config.experiment(source, rows), "
            "with a row."
        )
    config.config_file = str(path.resolve())
    return config


def _from_json(path: Path) -> ConfigDict:
    """The file that made the config is run only if the JSON needs code from it."""
    text = collect.read_text(path)
    try:
        saved = json.loads(text)
        saved = saved.get("config", saved)  # results.json has it too.
        try:
            return from_saved(saved)
        except InputError as error:
            if not collect.is_file(origin := Path(saved.get("config_file", ""))):
                needs = f"{origin}, which is gone" if origin.name else "the program that made it"
                raise InputError(
                    f"{path}: {error} For code of your own it needs {needs}."
                ) from error
        return from_saved(_with_code(saved, _from_python(origin).to_dict()))
    except InputError:
        raise
    except (ValueError, KeyError, AttributeError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not the config.json of a run: {error!r}.") from error


def _with_code(saved: Any, coded: Any) -> Any:
    """The saved values, with the objects of the config's file in place of their names."""
    if isinstance(saved, dict) and isinstance(coded, dict):
        return {key: _with_code(value, coded.get(key)) for key, value in saved.items()}
    return coded if as_json(coded) == saved else saved


def _functions(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _functions(part)
    elif isinstance(value, functools.partial):
        yield from _functions([value.func, value.args, value.keywords])
    elif callable(value):
        yield inspect.unwrap(value)


def _file_of(function: Any) -> str:
    try:
        return inspect.getfile(function)
    except (TypeError, OSError):
        return ""


def _name(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    return getattr(value, "__qualname__", None) or re.sub(r" at 0x\w+", "", repr(value))
