"""The tags in a list or an object that an export writes, as JSON or inside a table's cell."""

import ast
import json
import re
from typing import Any

from tagjax.io import texts

# The keys under which an object holds its tags or its name, in order of choice. Label Studio has
# `choices`, `taxonomy` and a key for each shape, such as `rectanglelabels`.
_KEYS = re.compile(
    "(choices|taxonomy|[a-z]*labels|tags|keywords)|(name|tag|keyword|label|class|category|_content)"
    "|(value|title|text|description)"
)
_QUOTED = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
_ITEM = rf"{_QUOTED}|\d++"
_NUMPY = re.compile(rf"\[ *(?:{_ITEM})(?:\s+(?:{_ITEM}))+\]")  # Python would join its strings.
_R_VECTOR = re.compile(rf"c\(({_QUOTED}(?:,\s*{_QUOTED})*)\)")
_TUPLE = re.compile(rf"\((?:{_QUOTED},.*)?\)", re.DOTALL)
_OPENING = re.compile(rf"\[?\{{{_QUOTED}\s*:|\[{_QUOTED},")
_BARE = re.compile(r"\[([^\[\]{}]*)\]|\{([^\[\]{}]*)\}")


def tags(value: Any) -> list[str]:
    """The names in a string, in a list of strings or objects, or in an object.

    Raises ValueError if `value` has another form.
    """
    if not isinstance(value, list | tuple):
        return _of_item(value)
    return [tag for item in value for tag in _of_item(item)]


def from_cell(cell: str) -> Any:
    """The list or object that a cell spells as JSON, Python, NumPy or R. None for plain text.

    Raises ValueError for one that is broken.
    """
    if cell in ("character(0)", "set()"):
        return []
    if not cell.startswith(("[", "{", "(", "c(")):
        return None
    if vector := _R_VECTOR.fullmatch(cell):
        cell = f"[{vector[1]}]"
    elif _NUMPY.fullmatch(cell):
        cell = f"[{','.join(re.findall(_ITEM, cell))}]"
    for parse in (json.loads, ast.literal_eval):
        try:
            value = parse(cell)
        except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            continue
        # "(1999)", "(1, 2)" and "[1], [2]" are text.
        if (cell[0] == "(" or isinstance(value, tuple)) and not _TUPLE.fullmatch(cell):
            return None
        is_sequence = isinstance(value, tuple | set)
        return (sorted(value, key=str) if cell[0] == "{" else [*value]) if is_sequence else value
    if _OPENING.match(cell):
        raise ValueError("it is a broken list or object")
    return None


def to_cell(value: Any, model: str) -> str:
    """The inverse of `from_cell`, in the notation of the cell `model`."""
    if model.startswith("c("):
        return f"c({json.dumps(value, ensure_ascii=False)[1:-1]})" if value else "character(0)"
    if _NUMPY.fullmatch(model):
        return f"[{' '.join(map(repr, value))}]"
    if model.startswith("("):
        return repr(tuple(value))
    if model.startswith("{") and isinstance(value, list):
        return f"{{{repr(value)[1:-1]}}}" if value else "set()"
    try:
        json.loads(model)
    except ValueError:
        return repr(value)
    return to_json(value, model)


def to_json(value: Any, model: str) -> str:
    """JSON with the indentation, spacing and escapes of the text `model`."""
    indent = re.match(r"[\[{](\r?\n)([ \t]*)", model)
    is_tight = bool(re.search(r'"[:,]\S|\d,\d', model[:999])) and not re.search(
        '[:,] "', model[:999]
    )
    spelt = json.dumps(
        value,
        ensure_ascii="\\u" in model,
        indent=indent and indent[2],
        separators=None if indent or not is_tight else (",", ":"),
    )
    return spelt.replace("\n", indent[1]) if indent else spelt


def is_text(cell: str) -> bool:
    """Whether `from_cell` takes a cell for plain text."""
    try:
        return from_cell(cell) is None
    except ValueError:
        return False


def from_bare_cell(cell: str) -> list[str] | None:
    """The tags of `[sea, sky]` or `{sea,sky}`, as Spark and PostgreSQL write; otherwise None."""
    match = _BARE.fullmatch(cell)
    return match and texts.split(match[1] or match[2] or "", ",")


def refilled(value: Any, wanted: list[str], model: Any) -> Any:
    """A list or an object like `value`, with the `wanted` tags. A new item is shaped as `model`'s.

    Raises ValueError if it cannot hold them.
    """
    if isinstance(model, list):
        kept = []
        for item in value if isinstance(value, list) else [] if value is None else [value]:
            own = tags(item)
            if (left := [tag for tag in own if tag in wanted]) == own:
                kept.append(item)
            elif left:
                kept.append(refilled(item, left, item))
        had = tags(kept)
        return kept + [shaped([*model, ""][0], tag) for tag in wanted if tag not in had]
    if isinstance(value, list) and value:
        return refilled(value, wanted, value)
    value = value if isinstance(value, dict) else {}
    if (key := _key(value or model)) is None:
        kind = type(next(iter(model.values()), True))
        return {name: kind(int(name in wanted)) for name in [*value, *wanted]}
    inner = (value or model)[key]
    if key == "taxonomy":
        return value | {key: [tag.split("|") for tag in wanted]}
    if any(isinstance(x, list) for name, x in value.items() if name != key):
        raise ValueError(f"its {key} goes with other lists")
    if isinstance(inner, list | dict):
        return value | {key: refilled(value.get(key), wanted, inner)}
    if len(wanted) > 1:
        raise ValueError("it has room for one tag")
    return value | {key: shaped(inner, wanted[0])} if wanted else None


def shaped(model: Any, tag: str) -> Any:
    """An item like `model` that names `tag`."""
    if isinstance(model, list | dict):
        return refilled(None, [tag], model)
    if isinstance(model, int | float) and re.fullmatch("0|-?[1-9][0-9]*", tag):
        return type(model)(tag)
    return tag


def _key(item: dict[Any, Any]) -> Any:
    """The key that holds an object's tags or its name. An object of check boxes has none."""
    found = [(m.lastindex, key) for key in item if (m := _KEYS.fullmatch(str(key).lower()))]
    if all(isinstance(x, bool) or (not found and x in (0, 1, "0", "1")) for x in item.values()):
        return None
    if not found:
        raise ValueError("it is not a list of names")
    return min(found, key=lambda each: each[0] or 0)[1]


def _of_item(item: Any) -> list[str]:
    if item is None or item != item:
        return []
    if type(item) in (str, int, float):  # Not a bool.
        return [str(item).removesuffix(".0" * (type(item) is float))]
    if not isinstance(item, dict):
        raise ValueError("it is not a list of names")
    if (key := _key(item)) is None:
        return [str(name) for name, mark in item.items() if mark in (True, "1")]
    if key == "taxonomy" and isinstance(item[key], list):
        return ["|".join(tags(path)) for path in item[key]]
    return tags(item[key])
