"""A saved model's folder: model.json, and the file of arrays that it names.

The arrays are written first, under a name made from their checksum, and model.json is replaced
last. So a save that is cut short leaves the earlier model whole.
"""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from tagjax.errors import InputError
from tagjax.io import files

FORMAT_VERSION = 3
_FORMAT, _HEADER = "tagjax model", "model.json"


def write(folder: Path, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Saves a model's header and named arrays, in place of any earlier model in `folder`."""
    earlier = _read_header(folder) if (folder / _HEADER).exists() else None  # Ours, or an error.
    data = safetensors.numpy.save(arrays)
    header = {"format": _FORMAT, "format_version": FORMAT_VERSION} | header
    header["sha256"] = hashlib.sha256(data).hexdigest()
    with files.writing(_arrays_path(folder, header)) as file:
        file.write(data)
    files.write_text(folder / _HEADER, json.dumps(header, indent=1))
    if earlier and earlier["sha256"] != header["sha256"]:
        _arrays_path(folder, earlier).unlink(missing_ok=True)


def read(folder: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header and the named arrays, checked against their checksum."""
    header = _read_header(folder)
    path = _arrays_path(folder, header)
    if not path.is_file() or files.file_digest(path) != header["sha256"]:
        raise InputError(f"The model in {folder} is damaged: {path.name} is missing or changed.")
    return header, safetensors.numpy.load_file(path)


def _arrays_path(folder: Path, header: dict[str, Any]) -> Path:
    return folder / f"arrays-{header['sha256'][:12]}.safetensors"


def _read_header(folder: Path) -> dict[str, Any]:
    path = folder / _HEADER
    try:
        header = files.parse_record(path.read_bytes(), path, "model", FORMAT_VERSION)
    except OSError as error:
        raise InputError(f"There is no model in {folder} ({path}: {error.strerror}).") from error
    if not re.fullmatch("[0-9a-f]{64}", str(header.get("sha256"))):
        raise InputError(f"{path} is damaged: it has no checksum for its arrays.")
    return header
