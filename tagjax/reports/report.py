"""An experiment's report.html: one file that needs no network."""

import base64
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import jinja2

from tagjax.reports import tables
from tagjax.reports.figures import Drawn


class Example(NamedTuple):
    """One image of the gallery, with its tags by name."""

    name: str
    thumbnail: bytes | None  # None where the collection has features but no images.
    known: list[str]
    truth: list[str]
    suggested: dict[str, list[str]]  # By the row's label.
    unmeasured: set[str]  # The suggested tags of which the truth says nothing.


def render(results: dict[str, Any], figures: Sequence[Drawn], examples: Sequence[Example]) -> str:
    """The page, from the contents of results.json, its figures and the gallery's images."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tagjax.reports", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    config, labels = results["config"], tables.ranked(results)
    main = results["table"]["main"]  # It comes first, where a phone shows it.
    named = dict.fromkeys([main, *results["table"]["columns"]])
    table = tables.of_runs([results | {"table": results["table"] | {"columns": [*named]}}])
    return environment.get_template("report.html").render(
        results=results,
        open_pairs=results["table"]["family"] in ("open_pairs", "correction"),
        table=table,
        labels=labels,
        tables=tables,
        main=main,
        usual=results["table"]["usual"],
        bands=list(dict.fromkeys(x for row in results["by_frequency"].values() for x in row)),
        figures=figures,
        examples=examples,
        config=json.dumps(config, indent=1, ensure_ascii=False),
    )
