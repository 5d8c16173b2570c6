"""The record behind the prior of the answers, on MIRFLICKR's validation split.

python -m experiments.tuning.answers [--features_dir=DIR]
"""

from typing import Any
from unittest import mock

from absl import app

import tagjax
from experiments import common, feature_files
from tagjax.api import runtime
from tagjax.evaluation import protocols, simulated_owner
from tagjax.methods.calibration import answers as correction
from tagjax.runner import rows, truth

VALUES = {"features": (1.25, 5.0), "bias": (0.75, 3.0), "slope": (0.2, 1.2)}


def main(_: list[str]) -> None:
    runtime.keep_compiled_programs()
    photos = tagjax.read("mirflickr")
    trial = protocols.real(photos, "validation", truth.read("", "mirflickr", photos))
    features = feature_files.read(photos, "mirflickr", "dinov2_small")
    model = tagjax.fit("blend", features, photos.tags, photos.vocabulary)
    trials: dict[str, Any] = {}
    for change in [{}, *({name: value} for name in VALUES for value in VALUES[name])]:
        with mock.patch.object(correction, "PRIOR", correction.PRIOR._replace(**change)):
            curve = dict(simulated_owner.rounds(rows.Learner(model), trial, 50))
        label = ", ".join(f"{name}={value}" for name, value in change.items()) or "start"
        trials[label] = {
            f"{count} answers": {name: measure.value for name, measure in curve[count].items()}
            for count in (20, 50)
        }
        print(label, common.rounded(trials[label]), flush=True)
    common.save("tuning/answers", {"start": correction.PRIOR._asdict(), "trials": trials})


if __name__ == "__main__":
    app.run(main)
