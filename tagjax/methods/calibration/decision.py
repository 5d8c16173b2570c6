"""The decision rule: the confidence from which a tag is suggested."""

import dataclasses

import numpy as np

from tagjax.methods import contract

_IF_UNLEARNABLE = 0.8
_ANSWERS_TO_SETTLE = 5  # They move a threshold half of the way to 0.5.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Rule(contract.Options):
    """The rule of every calibrated model. blend's options can change it.

    Attributes:
        threshold: Without `top`, the confidence at which a tag is suggested.
        rarity: A tag that is r < 1 times as frequent as the mean has its threshold multiplied
            by r to this power, down to five eighths.
    """

    threshold: float = contract.between(0.38, high=1)
    rarity: float = contract.between(0.3, high=1)


def thresholds(
    rule: Rule, uses: np.ndarray, learnable: np.ndarray, by_name: np.ndarray, answers: np.ndarray
) -> np.ndarray:
    """Each tag's threshold, from its uses, its name's weight and its answers. All are [n]."""
    ratios = uses * np.count_nonzero(uses) / max(uses.sum(), 1)
    values = rule.threshold * (ratios**rule.rarity).clip(5 / 8, 1)
    # Such a tag has one confidence on every image, and would be suggested for all or for none.
    values = np.where((learnable < 0.1) & (uses > 1), np.maximum(values, _IF_UNLEARNABLE), values)
    values += (max(rule.threshold, 0.5) - values) * answers / (answers + _ANSWERS_TO_SETTLE)
    return values + by_name * (rule.threshold - values)
