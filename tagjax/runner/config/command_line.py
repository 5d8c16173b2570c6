"""The flags `--config.KEY=VALUE`, through ml_collections' `config_flags`."""

import re
from collections.abc import Sequence

from absl import flags
from ml_collections import ConfigDict, config_flags

from tagjax.errors import InputError
from tagjax.runner.config import building


def apply(config: ConfigDict, argv: Sequence[str]) -> list[str]:
    """Applies the overrides in `argv` to `config`, and returns the rest of `argv`."""
    argv, of_rows = list(argv), []
    for label in sorted(config.rows, key=len, reverse=True):
        row, start = config.rows[label], rf"(--?(?:no)?config\.rows)\.{re.escape(label)}\."
        # A flag's name is read as Python, and can hold no space or "=".
        quoted = repr(label).replace("=", r"\x3d").replace(" ", r"\x20")
        for place, argument in enumerate(argv):
            if match := re.match(rf"{start}((options|search)\.(\w+))?", argument):
                argv[place] = f"{match[1]}[{quoted}].{match[2] or ''}{argument[match.end() :]}"
                of_rows.append((row, match[3], match[4]))
    for row, part, option in of_rows:  # A searched option is fixed, or a fixed one searched.
        if part == "search":
            building.set_search(row, option, (None,))
        elif part and (values := building.space_of(row).get(option)):
            first = values["low"] if isinstance(values, dict) else values[0]
            row.options[option] = row.options.get(option, first)
            building.set_search(row, option, None)
    overrides = flags.FlagValues()
    try:
        config_flags.DEFINE_config_dict(
            "config", config, flag_values=overrides, lock_config=False, sys_argv=argv
        )
        return overrides(argv, known_only=True)
    except (AttributeError, KeyError) as error:
        missing = re.sub(r"(\\n|[\\'\"\s])+", " ", str(error)).strip().replace(" Did", ". Did")
        raise InputError(f"The config has no such key to override: {missing}") from error
    except (flags.Error, TypeError, ValueError) as error:
        raise InputError(f"Cannot apply the overrides: {error}") from error
