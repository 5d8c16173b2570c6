"""Runs the command as an owner would, on copies in a temporary folder.

python -m experiments.tools.try_command corel     # Suggest, apply and undo, against the experiment
python -m experiments.tools.try_command clipart   # Debian's openclipart-png, with an empty cache
"""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from absl import app

import tagjax
from experiments import common
from tagjax import types
from tagjax.evaluation import completion_metrics, hide_tags, protocols
from tagjax.io.photos import xmp_edits
from tagjax.library import image_cache

CLIPART = Path("/usr/share/openclipart/png")
_COMMAND = "from tagjax import cli; cli.run()"
_NO_DECODER = "from tagjax.io.photos import images; del images.decode; " + _COMMAND


def command(*arguments: object, code: str = _COMMAND) -> dict[str, float]:
    """Runs `tagjax` in a child process, and returns its time and peak memory."""
    started = time.perf_counter()
    child = subprocess.Popen([sys.executable, "-c", code, *map(str, arguments)])
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, arguments
    return {
        "seconds": time.perf_counter() - started,
        "processor_seconds": usage.ru_utime + usage.ru_stime,
        "peak_gb": usage.ru_maxrss * 1024 / 1e9,
    }


def write_sidecar(image: Path, tags: list[str]) -> None:
    """Gives an image an XMP sidecar with `tags`, if there are any."""
    if tags:
        Path(f"{image}.xmp").write_bytes(xmp_edits.add(b"", image, tags, [])[0])


def digests(folder: Path) -> dict[Path, bytes]:
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in paths}


def round_trip(photos: Path, out: Path, *flags: str) -> tuple[dict[str, Any], types.Collection]:
    """What each step took, and the collection as it was between apply and undo."""
    before = digests(photos)
    time.sleep(image_cache.SETTLED_AFTER)
    steps: dict[str, Any] = {"suggest": command("suggest", photos, f"--out={out}", *flags)}
    steps["suggest_again"] = command("suggest", photos, f"--out={out}", *flags, code=_NO_DECODER)
    steps["apply"] = command("apply", out)
    completed = tagjax.read(photos)
    steps["undo"] = command("undo", out)
    return steps | {"pictures": len(completed), "identical": digests(photos) == before}, completed


def corel(work: Path) -> dict[str, Any]:
    whole = tagjax.read("corel5k")
    known, hidden = hide_tags(whole.tags, seed=0)
    for row, name in enumerate(whole.images):
        (path := work / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(whole.load(name))
        write_sidecar(path, [whole.vocabulary[tag] for tag in known[[row]].indices])
    features = tagjax.embed(whole)  # So the command finds them in the cache.
    result, completed = round_trip(work / "photos", work / "out", "--top=2")

    rows = [completed.images.index(name) for name in whole.images]
    columns = np.array([whole.vocabulary.index(name) for name in completed.vocabulary])
    added = [
        np.setdiff1d(columns[completed.tags[[place]].indices], known[[row]].indices)
        for row, place in enumerate(rows)
    ]
    trial = protocols.completion(whole, "test", 0, 0.4, complete_training=False)
    model = tagjax.fit("blend", features[trial.train], trial.train_tags)
    found = tagjax.predict(model, features[trial.query], trial.known, top=2)
    return result | {
        "command_all": completion_metrics(added, hidden),
        "command_test": completion_metrics([added[row] for row in trial.query], trial.truth),
        "experiment_test": completion_metrics(found, trial.truth),
    }


def clipart(work: Path) -> dict[str, Any]:
    """The images that are in the sample get its tags, which are the artists' own."""
    os.environ["TAGJAX_CACHE_DIR"] = str(work / "cache")

    def links(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if Path(folder, name).is_symlink()]

    shutil.copytree(CLIPART, work / "clipart", ignore=links)
    sample = tagjax.read("sample")
    for row, name in enumerate(sample.images):
        tags = [sample.vocabulary[tag] for tag in sample.tags[[row]].indices]
        write_sidecar(work / "clipart" / name, tags)
    return round_trip(work / "clipart", work / "review")[0] | {"tagged": len(sample)}


def main(argv: list[str]) -> None:
    with tempfile.TemporaryDirectory() as work:
        result = {"corel": corel, "clipart": clipart}[argv[1]](Path(work))
    print(json.dumps(result, indent=1))
    common.save(f"command_{argv[1]}", result)


if __name__ == "__main__":
    app.run(main)
