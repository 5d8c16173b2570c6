"""blend's tuned constants. `python -m experiments.tuning.blend` records what each is worth.

The symbols are those of docs/blend.md. All were chosen on MIRFLICKR's validation truth and on the
training images of Corel5k and of the sample. Only fitting reads them.
"""

from typing import NamedTuple


class Constants(NamedTuple):
    """The constants, as one value so that the tuning script can vary them."""

    fine_penalty: float = 0.4  # Of kernel ridge, for tags that are given consistently,
    coarse_penalty: float = 2.5  # and for those that are not.
    linear_penalty: float = 80.0
    stacker_penalty: float = 5.0
    peak_quantile: float = 0.95  # Of q on given tags, which estimates the pooled propensity.
    sparse_below: float = 0.15  # The mean of q on given tags at which the sparsity kappa is a half.
    smoothing: float = 0.6  # beta: the weight of the smooth score where kappa is 1.
    name_weight: float = 1.5  # gamma: of a tag's name in the smooth score, against its examples.
    min_auc: float = 0.755  # The held-out AUC at which a tag is learnable, where kappa is 1,
    dense_min_auc: float = 0.7  # and where it is 0, and a tag may fit a large share of the images.
    prior_per_rank: float = 5.4  # A tag's hidden share of the images, over its rank scale s.
    resolution: float = 0.05  # The rank scale that errors of the features alone can cause.
    dense_weight: float = 0.1  # Of a tag's own propensity where kappa is 0; where it is 1, 1.
    pooling_count: float = 42.0  # The uses at which a tag's own propensity has half the weight.
    steepness: float = 0.7  # How much steeper than q the confidence is, at a propensity of 0.


TUNED = Constants()
# Names sharpen the ranks, so a scale stands for more hidden tags, and fewer uses can show it.
TUNED_WITH_NAMES = Constants(prior_per_rank=11.0, pooling_count=35.0)
