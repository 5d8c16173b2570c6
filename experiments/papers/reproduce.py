"""Runs the experiments of both papers, and writes the results page with its figures.

    python -m experiments.papers.reproduce [--folder=runs/papers] [--everything] [--only=NAME]
                                    [--features_dir=DIR]

A job whose result is in the folder is not run again, and RIA goes on from its checkpoints, so the
same command picks up where it stopped. --folder=experiments/results is where docs/results.md has
its figures from; with that folder, the page in docs/ is rewritten.
"""

import json
from pathlib import Path
from typing import Any

from absl import app, flags

import tagjax
from experiments import common, feature_files
from experiments.papers import costs, jobs, results_page, sweeps
from tagjax import types
from tagjax.api import runtime
from tagjax.runner import experiment

_FOLDER = flags.DEFINE_string("folder", "runs/papers", "Where results are kept.")
_EVERYTHING = flags.DEFINE_bool(
    "everything", False, "Also the jobs that need VGG-16, or ESP's and IAPR's images."
)
_ONLY = flags.DEFINE_multi_enum("only", [], [*jobs.JOBS, *jobs.SWEEPS, "costs"], "Only this job.")
_KEPT = ("metrics", "spread", "per_seed", "intervals", "training", "seeds", "sizes", "config")


def _run(job: jobs.Job, workdir: Path) -> dict[str, Any]:
    """What the page needs of the job's results."""
    config = job.resolve()
    config.features = feature_files.path(config.source, config.backbone)
    results = experiment.run(config, workdir)
    main = results["table"]["main"]
    results["config"]["features"] = ""  # The file only saved computing them.
    pairs = [{k: x[k] for k in ("a", "b", "interval")} for x in results["comparisons"][main]]
    pairs = [pair for pair in pairs if "lsr" in pair["a"] + pair["b"]]
    return {key: results[key] for key in _KEPT} | {"comparisons": {main: pairs}}


def run_missing(folder: Path, names: list[str], workdir: Path) -> None:
    for name in names:
        path = folder / "papers" / f"{name}.json"
        if name in jobs.JOBS:
            job = jobs.JOBS[name]
            if path.exists() and job.has(json.loads(path.read_text())["config"]):
                continue
            print(f"{name}: {job.flags}", flush=True)
            common.save(f"papers/{name}", _run(job, workdir / name), folder=folder)
        elif path.exists():
            continue
        elif name == "costs":
            common.save(f"papers/{name}", costs.run(), folder=folder)
        else:
            print(name, flush=True)
            corel = tagjax.read("corel5k")
            features = types.as_blocks(tagjax.embed(corel, jobs.SWEEPS[name], dtype="float32"))
            common.save(f"papers/{name}", sweeps.run(corel, features, splits=2), folder=folder)


def main(_: list[str]) -> None:
    runtime.keep_compiled_programs()
    folder = Path(_FOLDER.value).resolve()
    ready = [name for name, job in jobs.JOBS.items() if _EVERYTHING.value or not job.needs]
    run_missing(folder, _ONLY.value or [*ready, *jobs.SWEEPS, "costs"], Path("runs/papers"))
    out = results_page.DOCS if folder == common.RESULTS.resolve() else folder
    print("Wrote", results_page.write(folder, out))


if __name__ == "__main__":
    app.run(main)
