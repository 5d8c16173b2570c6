"""Complete the tags of images, and tag new ones, in the collection's own vocabulary.

    photos = tagjax.read("sample")
    model = tagjax.fit("blend", tagjax.embed(photos), photos.tags, photos.vocabulary)
    suggestions = tagjax.complete(model, top=2)

The names in `__all__` are the public surface; the other modules are private. Each name is imported
on first use, so that `import tagjax` does not load JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tagjax import config, evaluation, lsr, ria
    from tagjax import sklearn as sklearn
    from tagjax.api.answers import ask, doubtful, update
    from tagjax.api.embedding import embed
    from tagjax.api.fitting import fit
    from tagjax.api.model import Model
    from tagjax.api.prediction import complete, explain, predict, score
    from tagjax.api.reading import read
    from tagjax.api.storage import load, save
    from tagjax.api.words import embed_words
    from tagjax.api.writing import write
    from tagjax.errors import ConvergenceWarning, InputError
    from tagjax.runner.runs import run, table
    from tagjax.types import Collection, Suggestions

__version__ = "0.2.0"

__all__ = [
    "Collection",
    "ConvergenceWarning",
    "InputError",
    "Model",
    "Suggestions",
    "ask",
    "complete",
    "config",
    "doubtful",
    "embed",
    "embed_words",
    "evaluation",
    "explain",
    "fit",
    "load",
    "lsr",
    "predict",
    "read",
    "ria",
    "run",
    "save",
    "score",
    "table",
    "update",
    "write",
]

_MODULES = {
    "errors": ("ConvergenceWarning", "InputError"),
    "types": ("Collection", "Suggestions"),
    "api.reading": ("read",),
    "api.writing": ("write",),
    "api.prediction": ("complete", "explain", "predict", "score"),
    "api.model": ("Model",),
    "api.options": ("fit",),
    "api.answers": ("ask", "doubtful", "update"),
    "api.embedding": ("embed",),
    "api.words": ("embed_words",),
    "api.storage": ("load", "save"),
    "runner.runs": ("run", "table"),
}


def _import(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"tagjax.{module}"), name)
    if name in (*__all__, "sklearn"):  # That needs an extra, so `import *` leaves it out.
        return importlib.import_module(f"tagjax.{name}")
    raise AttributeError(f"module 'tagjax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not TYPE_CHECKING:  # A type checker that saw it would accept any misspelt name.
    __getattr__ = _import
