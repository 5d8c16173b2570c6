"""Nested NamedTuples of arrays <-> a flat mapping of named arrays, which needs no pickle.

The names are the saved format, so a renamed field needs a migration.
"""

import typing
from collections.abc import Mapping
from types import NoneType, UnionType
from typing import Any

import numpy as np
from scipy import sparse

_CSR = ("data", "indices", "indptr", "shape")


def flatten(value: Any, name: str) -> dict[str, np.ndarray]:
    """Names each array by its path from `name`, such as state/pool/features. None is left out."""
    if value is None:
        return {}
    if sparse.issparse(value):
        value = {part: np.asarray(getattr(value, part)) for part in _CSR}
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if not isinstance(value, Mapping):
        return {name: np.asarray(value, order="C")}
    return {k: v for key, item in value.items() for k, v in flatten(item, f"{name}/{key}").items()}


def rebuild(kind: Any, arrays: Mapping[str, np.ndarray], name: str) -> Any:
    """Undoes `flatten`, for a value of type `kind`. A missing array is a KeyError."""
    inside = [key for key in arrays if key.startswith(f"{name}/")]
    if isinstance(kind, UnionType):
        (kind,) = (option for option in typing.get_args(kind) if option is not NoneType)
        return rebuild(kind, arrays, name) if inside or name in arrays else None
    if kind is sparse.csr_array:
        *parts, shape = (arrays[f"{name}/{part}"] for part in _CSR)
        return sparse.csr_array(tuple(parts), shape=tuple(shape.tolist()))
    if typing.get_origin(kind) is dict:
        return {key.removeprefix(f"{name}/"): arrays[key] for key in sorted(inside)}
    if hasattr(kind, "_fields"):
        fields = typing.get_type_hints(kind).items()
        return kind(*(rebuild(hint, arrays, f"{name}/{field}") for field, hint in fields))
    return kind(arrays[name]) if kind in (int, float) else arrays[name]
