"""The model that `fit` gives, with what it has learnt since."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from tagjax import methods, types
from tagjax.errors import InputError
from tagjax.methods.calibration.confidence import Calibration
from tagjax.methods.calibration.left_out import Scorer
from tagjax.methods.calibration.names import Names
from tagjax.methods.contract import Method
from tagjax.numerics.projection import Projection
from tagjax.reports import notebook
from tagjax.types import Blocks, Collection, Context, Tags


class Answers(NamedTuple):
    """The k answers on fitted images, sorted by tag and then image, and what they taught."""

    images: np.ndarray  # [k]
    tags: np.ndarray  # [k]
    fits: np.ndarray  # [k]
    weights: np.ndarray  # [n, d]; see `methods.calibration.answers`.
    projection: Projection | None  # To its features. None if nothing was learnt.


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted method, as `tagjax.fit` and `tagjax.load` return it.

    The attributes below are public. The rest, and the constructor, are internal.

    Attributes:
        method: The method's name.
        vocabulary: The n tags' names, in the order of the tag indices.
        backbone: The backbone of its features, if they came from `embed`.
    """

    method: str
    vocabulary: tuple[str, ...]
    options: Any
    features: Blocks  # Of every image given to `fit`, tagged or not, for `complete`.
    tags: Tags
    state: Any = None
    answers: Answers | None = None
    names: Names | None = None  # Of every tag, if any has a name or was added after the fit.
    context: Context | None = None  # Of every image given to `fit`, if the method uses it.
    # What `ask` and `update` computed. The models that `update` derives from this one share it.
    cache: dict[str, Any] = dataclasses.field(default_factory=dict)
    own: Method | None = None  # A researcher's own pair of functions, which `method` only names.
    backbone: str | None = None
    calibrated: bool = False  # Whether its scores are confidences.
    propensity: float | None = None  # As it was stated.
    calibration: Calibration | None = None  # None too if no image had a tag.
    collection: Collection | None = None  # For its images' names and thumbnails. It is not saved.

    @property
    def scorer(self) -> Scorer:
        """The fitted method."""
        by_folds = None if self.calibration is None else self.calibration.by_folds
        return Scorer(self.implementation, self.state, self.options, by_folds)

    @property
    def implementation(self) -> Method:
        """The method's functions."""
        return self.own or methods.find(self.method)

    def __repr__(self) -> str:
        return f"Model({self.method!r}, {self.tags.shape[0]} images, {len(self.vocabulary)} tags)"

    def _repr_html_(self) -> str:
        facts = {
            "Features": self.backbone or ("your own" if self.features else "none"),
            "Scores": "confidences" if self.calibrated else "not calibrated",
            "Given, of the tags that fit": self.calibration
            and f"about {self.calibration.completeness:.0%}",
            "Answers": self.answers and f"{len(self.answers.fits):,}",
        }
        return notebook.of_model(self.method, self.tags, self.vocabulary, facts, self.collection)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"collection": None}  # It has functions.


def check_model(model: object) -> None:
    """Refuses anything but a `Model`."""
    if not isinstance(model, Model):
        raise InputError(f"Expected a model from fit or load, not {type(model).__name__}.")


def check_rows(blocks: Blocks, **others: int) -> None:
    """Refuses feature blocks and `others`, named row counts, that differ in number of images."""
    types.check_same("images", **({name: len(block) for name, block in blocks.items()} | others))
