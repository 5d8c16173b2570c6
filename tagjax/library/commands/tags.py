"""Print the tags that were read.

A line of JSON for each image, in the order of the rows of --features:
  {"image": "2019/beach.jpg", "tags": ["sand", "sea"]}
"""

import argparse

from tagjax.io import sources
from tagjax.library.catalogue import scan
from tagjax.library.catalogue.records import Settings
from tagjax.library.commands import flags, output


def add_flags(parser: flags.Parser) -> None:
    flags.add_source(parser, has_catalogue=False)


def run(arguments: argparse.Namespace) -> None:
    collection = sources.read(arguments.source, Settings(**flags.settings(arguments)).layout)
    output.warn(collection.problems)
    rows = zip(collection.images, scan.tags_by_image(collection), strict=True)
    output.json_lines({"image": image, "tags": tags} for image, tags in rows)
