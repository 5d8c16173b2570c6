"""blend's options. None needs touching; docs/blend.md shows what each part earns."""

import dataclasses

from tagjax.errors import InputError
from tagjax.methods import contract


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(contract.Options):
    ridge: bool = True
    votes: bool = True
    cooccurrence: bool = True
    names: bool = True  # Used if `fit` is given words.
    lsr_img: bool = False
    lsr_tag: bool = False  # With no features it earns its time, and is always used.
    learn: bool = True  # False keeps the fixed mix.
    # Without `top`, a tag must reach a confidence that goes with its frequency to this power.
    rarity: float = contract.between(0.3, high=1)
    exact_up_to: int = 8000  # Tagged images. With more, kernel ridge takes its linear form,
    anchors: int = 2048  # with so many anchors.

    def __post_init__(self) -> None:
        super().__post_init__()
        parts = self.ridge, self.votes, self.cooccurrence, self.names, self.lsr_img, self.lsr_tag
        if not any(parts):
            raise InputError("Every part of blend is switched off.")
