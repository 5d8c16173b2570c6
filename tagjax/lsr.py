"""LSR's maths: pure objectives, proximal operators and solvers, and drivers for many problems."""

from tagjax.methods.lsr.image_solver import solve_images
from tagjax.methods.lsr.objectives import (
    feature_objective,
    image_objective,
    tag_objective,
    tag_vector_objective,
)
from tagjax.methods.lsr.solvers import solve_image, solve_tag
from tagjax.methods.lsr.tag_solver import solve_tags
from tagjax.numerics.prox import group_threshold, soft_threshold
from tagjax.numerics.proximal_gradient import proximal_gradient

__all__ = [
    "feature_objective",
    "group_threshold",
    "image_objective",
    "proximal_gradient",
    "soft_threshold",
    "solve_image",
    "solve_images",
    "solve_tag",
    "solve_tags",
    "tag_objective",
    "tag_vector_objective",
]
