"""report.html: one file that needs no network."""

import base64
import json
from collections.abc import Sequence
from typing import Any

import jinja2

from tagjax.reports import tables
from tagjax.runner.config import protocols
from tagjax.runner.figures import Drawn
from tagjax.runner.gallery import Example


def render(results: dict[str, Any], figures: Sequence[Drawn], examples: Sequence[Example]) -> str:
    """The page, from the contents of results.json, its figures and the gallery's images."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tagjax.runner", "."),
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
        open_pairs=protocols.of(config).measures == "open_pairs",
        table=table,
        labels=labels,
        tables=tables,
        main=main,
        usual=protocols.usual_measure(config),
        bands=list(dict.fromkeys(x for row in results["by_frequency"].values() for x in row)),
        figures=figures,
        examples=examples,
        config=json.dumps(config, indent=1, ensure_ascii=False),
    )
