"""Recording the warnings of a step, so that they stand beside its figures."""

import contextlib
import re
import warnings
from collections.abc import Iterable, Iterator

_OF_FIGURES = UserWarning, RuntimeWarning  # Not a deprecation, or an unclosed file.


@contextlib.contextmanager
def recorded(messages: list[str], prefix: str = "") -> Iterator[None]:
    """Adds the block's warnings to `messages`, whatever the filters, and then issues them."""
    caught: list[warnings.WarningMessage] = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            warnings.simplefilter("always", RuntimeWarning)
            yield
    finally:
        for each in {str(x.message): x for x in caught}.values():
            warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)
    messages += [f"{prefix}{x.message}" for x in caught if issubclass(x.category, _OF_FIGURES)]


def distinct(messages: Iterable[str]) -> list[str]:
    """The first of each kind of message. Those that differ only in their numbers are one kind."""
    kinds: dict[str, list[str]] = {}
    for message in dict.fromkeys(messages):
        kinds.setdefault(re.sub(r"\d[\d.,]*", "", message), []).append(message)
    return [x[0] + (f" ({len(x) - 1} more like it)" if x[1:] else "") for x in kinds.values()]
