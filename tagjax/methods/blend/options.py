"""blend's options. None needs tuning; docs/blend.md shows what each base scorer adds."""

import dataclasses

from tagjax.errors import InputError
from tagjax.methods import contract
from tagjax.methods.calibration.decision import Rule


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Rule):
    """Which base scorers are used. `Rule` has `threshold` and `rarity`.

    Attributes:
        ridge: Kernel and linear ridge regression on the features.
        votes: The nearest images' tags, where there is no exact kernel.
        cooccurrence: How the known tags co-occur with each other tag.
        names: The tag names' text embeddings, if `fit` is given `words`.
        learn: False keeps a fixed mean of the base scores in place of the stackers.
        exact_up_to: With more tagged images than this, kernel ridge is approximated.
        anchors: The number of anchors of that approximation.
        chunk_size: The most images that a device scores at once, to bound its memory. 0 leaves it
            to the kind of device.
    """

    ridge: bool = True
    votes: bool = True
    cooccurrence: bool = True
    names: bool = True
    learn: bool = True
    exact_up_to: int = 8000
    anchors: int = 2048
    chunk_size: int = contract.between(0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.ridge or self.votes or self.cooccurrence or self.names):
            raise InputError("Every part of blend is switched off.")
