"""Building an experiment's config.

def get_config():
    rows = [row("lsr", delta=0.9), row("jec", k=grid(5, 20, 50)), tuned("tagprop")]
    return experiment("corel5k", rows, num_seeds=3)
"""

from tagjax.runner.config.building import experiment, row, tuned
from tagjax.runner.search import grid, log_uniform, uniform

__all__ = ["experiment", "grid", "log_uniform", "row", "tuned", "uniform"]
