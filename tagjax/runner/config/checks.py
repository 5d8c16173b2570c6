"""Refusing a bad config before any slow step."""

import math
import warnings

from ml_collections import ConfigDict

from tagjax import backbones
from tagjax.api import fitting
from tagjax.errors import InputError, check_choice, check_count, check_number
from tagjax.evaluation.protocols import Trial
from tagjax.evaluation.referee import MAX_PAIRS
from tagjax.runner import search
from tagjax.runner.config import building, protocols


def check(config: ConfigDict) -> None:
    """Refuses what is wrong whatever the data."""
    if not config.rows:
        raise InputError("An experiment needs a row.")
    check_choice("protocol", config.protocol, protocols.PROTOCOLS)
    for name in ("seed", "limit", "min_uses", "dimensions", "budget"):
        check_count(name, config[name], low=0)
    for name in ("num_seeds", "num_answers", "table_n"):
        check_count(name, config[name])
    for name in ("hidden", "untagged"):
        check_number(name, config[name], high=1)
    for value in config.propensities:
        check_number("propensities", value, high=1)
    check_count("max_n", config.max_n, low=config.table_n)
    if (config.test_features or config.validation_features) and not config.features:
        raise InputError("test_features and validation_features need features, for the source.")
    for label in config.showcase:
        check_choice("showcase row", label, list(config.rows))
    built_in = protocols.measures(config)
    for name in set(config.measures).intersection(built_in):
        raise InputError(f"The protocol has a measure {name} already; name yours otherwise.")
    for name in protocols.columns(config):
        check_choice("measure", name, [*built_in, *config.measures])
    for name in config.lower_is_better:
        check_choice("measure in lower_is_better", name, list(config.measures))
    for label, row in config.rows.items():
        try:
            _check_row(config, row)
        except InputError as error:
            raise InputError(f"In the row {label!r}: {error}") from error


def check_size(config: ConfigDict, trial: Trial) -> None:
    """Refuses a trial with too many scores to hold, or warns if only mAP would use them."""
    images, tags = trial.truth.shape
    if trial.columns is None and images * tags > MAX_PAIRS:
        cause = f"{images:,} images by {tags:,} tags is past the limit of {MAX_PAIRS:,} scores"
        if config.keep_scores or config.measures or config.main_measure in ("mAP", "MiAP"):
            raise InputError(f"{cause}, which keep_scores, measures and a main mAP need.")
        warnings.warn(f"{cause}, so mAP is left out.", stacklevel=1)


def _check_row(config: ConfigDict, row: ConfigDict) -> None:
    check_count("top", row.top, low=0)
    check_count("max_tags", row.max_tags)
    check_number("propensity", row.propensity or 0, high=1)
    if row.propensity and not (row.calibrate or building.method_of(row).calibrated):
        raise InputError("propensity needs calibrate=True.")
    if space := building.space_of(row):
        check_choice("strategy", row.strategy, search.STRATEGIES)
        if row.strategy != "random" and search.size(space) == math.inf:
            raise InputError(f"A {row.strategy} search needs a grid for each option, not a range.")
    for setting in search.extremes(space) if space else [{}]:
        fitting.make_options(row.method, row.options.to_dict() | setting)
    check_count("finetune_epochs", row.finetune_epochs, low=0)
    check_number("finetune_rate", row.finetune_rate)
    if not row.finetune_epochs:
        return
    if row.method != "ria" or row.options.refit or row.options.kernel or row.calibrate:
        raise InputError(
            "finetune_epochs needs the method ria, with no kernel, no calibration and refit=False, "
            "so that its validation images stay unseen."
        )
    network = backbones.get(config.backbone, config.weights)
    if config.features or config.dimensions or not network or network.blocks:
        raise InputError(
            "finetune_epochs needs a backbone that is a network, and no features file."
        )
