"""Running the `tagjax` command in this process, and collections to run it on."""

import contextlib
import csv
import io
import json
from typing import NamedTuple

import numpy as np
import pytest

from tagjax import cli
from tagjax.api import runtime
from tagjax.io.tables.spreadsheets import from_text
from tests.helpers import clustered

CHEAP = "--method=lsr_tag"


class Done(NamedTuple):
    out: str
    err: str


@pytest.fixture(autouse=True)
def in_tmp_path(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(runtime, "keep_compiled_programs", lambda: None)  # It is process-wide.


def command(*arguments, status=0):
    """Runs the command, and checks its exit status."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            code = cli.main(cli.parse_flags(["tagjax", *map(str, arguments)]))
        except SystemExit as stop:
            code = stop.code
    assert code == status, err.getvalue()
    return Done(out.getvalue(), err.getvalue())


def write_table(path, tagged, features=None):
    lines = [json.dumps({"image": image, "tags": tags}) for image, tags in tagged.items()]
    path.write_text("\n".join(lines))
    if features is not None:
        np.save(path.with_suffix(".npy"), features)


def clusters(seed=0):
    """120 generated images with no files, and their features. Image i has tags a, b and c of
    cluster i % 6, but the first six lack c, and the last six have none."""
    features, _ = clustered(seed=seed)
    tagged = {
        f"{i}.jpg": [f"{letter}{i % 6}" for letter in ("ab" if i < 6 else "abc" if i < 114 else "")]
        for i in range(120)
    }
    return tagged, features


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [[from_text(cell) for cell in row] for row in csv.reader(file)][1:]


def suggested(folder):
    found = {}
    for image, tag, _ in read_csv(folder / "suggestions.csv"):
        found.setdefault(image, []).append(tag)
    return found


def status_of(source, *flags):
    return json.loads(command("status", source, "--json", *flags).out)
