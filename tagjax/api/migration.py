"""Models of format versions 1 and 2, brought to today's."""

import dataclasses
import re
from typing import Any

import numpy as np

from tagjax import types
from tagjax.api import answers, fitting
from tagjax.api.model import Model
from tagjax.methods.calibration import names

_RENAMED = {"memory": "pool", "shift": "projection"}  # Fields of the baselines' states.
_NEW_TAG_LOGIT = -4.0  # It was added to the saved offsets.
_WORDS = "model/state/parts/pictures/names/words", "model/state/scorers/visual/names/words"


def renamed(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The arrays under today's names."""
    pattern = re.compile(f"(?<=^model/state/)({'|'.join(_RENAMED)})(?=/)")
    return {pattern.sub(lambda x: _RENAMED[x[0]], name): array for name, array in arrays.items()}


def blend_options(options: dict[str, Any]) -> dict[str, Any]:
    """blend's options, where another scorer stands in for each of LSR's two."""
    stand_ins = {"lsr_img": "ridge", "lsr_tag": "cooccurrence"}
    kept = {name: value for name, value in options.items() if name not in stand_ins}
    return kept | {new: True for old, new in stand_ins.items() if options.get(old)}


def added_names(arrays: dict[str, np.ndarray], n: int) -> names.Names | None:
    """The names of n tags, of which the last few were added after the fit, if any were."""
    if "model/new_tags/words" not in arrays:
        return None
    words, offsets = (arrays[f"model/new_tags/{name}"] for name in ("words", "offsets"))
    added = names.Names(words, (_NEW_TAG_LOGIT + offsets).astype("f4"), np.ones_like(offsets, "f4"))
    return names.join(names.nameless(n - len(words), words.shape[1], 0), added)


def fit_blend_again(model: Model, arrays: dict[str, np.ndarray]) -> Model:
    """Today's blend, from the features, tags, names and context that a model was fitted on."""
    if not (fitted := len(model.vocabulary) - len(arrays.get("model/new_tags/offsets", ()))):
        return model
    again = fitting.fit(
        "blend",
        model.features or None,
        model.tags[:, :fitted],
        model.vocabulary[:fitted],
        words=next((arrays[name] for name in _WORDS if name in arrays), None),
        context=model.context,
        **vars(model.options),
    )
    # The saved words are whitened, so they serve the base scorer but give no confidence alone.
    return dataclasses.replace(model, state=again.state, calibration=again.calibration)


def answer_again(model: Model, arrays: dict[str, np.ndarray]) -> Model:
    """The model after the answers and absent tags that were saved with it."""
    if "model/answers/images" not in arrays:
        return model
    images, tags, fits = (arrays[f"model/answers/{name}"] for name in ("images", "tags", "fits"))
    types.check_same("answers", images=len(images), tags=len(tags), fits=len(fits))
    return answers.record(model, images, tags, fits)
