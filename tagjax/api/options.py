"""`fit`, with every method's options in its docstring. That imports them all, so it is apart."""

import dataclasses
import inspect
import textwrap

from tagjax import methods
from tagjax.api.fitting import fit


def _list_options() -> str:
    """The end of `fit`'s docstring, so that it lists whatever is in the table of methods."""
    lines = ["Methods, with their options and defaults. The class in brackets documents them."]
    for name in methods.METHODS:
        kind = methods.find(name).options
        defaults = ", ".join(f"{f.name}={f.default!r}" for f in dataclasses.fields(kind))
        lines.append(f"    {name} ({kind.__module__}.{kind.__qualname__}):")
        lines += [" " * 8 + line for line in textwrap.wrap(defaults or "No options.", 84)]
    return "\n".join(lines)


fit.__doc__ = f"{inspect.getdoc(fit)}\n\n{_list_options()}"
