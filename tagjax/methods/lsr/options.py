"""The options of LSR's variants. The defaults come from configs/tune_corel.py."""

import dataclasses
from collections.abc import Callable
from typing import Any

from tagjax.methods import contract
from tagjax.numerics.fista import MAX_STEPS

TOL = 2e-5


@dataclasses.dataclass(frozen=True, kw_only=True)
class SolverOptions(contract.Options):
    """When the solver stops, and how much it takes on at once."""

    tol: float = TOL  # The estimated relative gap at which a problem stops.
    max_steps: int = MAX_STEPS
    chunk_size: int = contract.between(0)  # The most problems a device gets at once; 0 is no limit.


@dataclasses.dataclass(frozen=True, kw_only=True)
class TagOptions(SolverOptions):
    """The options of `lsr_tag`: the tag-specific reconstruction, equation 6."""

    xi: float = 2.0  # Equation 6: the sparsity of gamma.


@dataclasses.dataclass(frozen=True, kw_only=True)
class FeatureOptions(SolverOptions):
    """The options of `lsr_img_feat`: reconstruction of the features alone, equation 2."""

    k: int = 200  # Neighbours in the dictionary.
    pca: int = 400  # Dimensions kept.
    length: float = 4.0  # Of each feature vector. The paper leaves it out; lam is relative to it.
    lam: float = 2.0  # Equation 2: the sparsity of alpha.
    # Not in the paper: adds ridge |alpha|^2 to equation 2, to spread alpha over many neighbours.
    ridge: float = 0.0
    # A smooth term added to equation 4, and a replacement for its prox. See `solve_image`.
    extra: Callable[..., Any] | None = contract.function()  # noqa: RUF009
    prox: Callable[..., Any] | None = contract.function()  # noqa: RUF009


@dataclasses.dataclass(frozen=True, kw_only=True)
class TagVectorOptions(FeatureOptions):
    """The options of `lsr_img_tvec`: reconstruction of the tag vector alone, equation 3."""

    k: int = 50  # With no feature term, only the choice of neighbours brings the image in.
    omega: float = 4.0  # Equation 3: the group sparsity of beta.


@dataclasses.dataclass(frozen=True, kw_only=True)
class ImageOptions(FeatureOptions):
    """The options of `lsr_img`: the image-specific reconstruction, equations 4 and 5."""

    omega: float = 4.0
    mu: float = 0.2  # Equation 4: the weight of the tags against the features.
    nu: float = 2.0  # Equation 4: how near alpha and beta must stay.
    rho: float = contract.between(0.5, high=1)  # Equation 5: alpha's share.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(ImageOptions):
    """The options of `lsr` and `pi_lsr`: both reconstructions, merged by equation 1."""

    xi: float = 5.0
    delta: float = contract.between(0.9, high=1)  # Equation 1: the image-specific share.
