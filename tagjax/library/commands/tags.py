"""Print the tags that were read.

A line of JSON for each image, in the order of the rows of --features:
  {"image": "2019/beach.jpg", "tags": ["sand", "sea"]}

If a folder has a catalogue, a keyword that was deleted from one of a photo's
files is left out, even if another still has it.
"""

import argparse
from pathlib import Path

from tagjax import types
from tagjax.io import sources
from tagjax.library.catalogue import finding
from tagjax.library.catalogue.records import Settings
from tagjax.library.commands import flags, output


def add_flags(parser: flags.Parser) -> None:
    flags.add_source(parser)


def run(arguments: argparse.Namespace) -> None:
    source = sources.locate(arguments.source)
    is_folder = isinstance(source, Path) and source.is_dir()
    if is_folder and finding.find(source, arguments.catalogue).path.exists():
        with flags.library(arguments, only_reads=True) as library:
            collection, scope = library.collection, library.scope
    else:
        layout = Settings(**flags.settings(arguments)).layout
        collection, scope = sources.read(arguments.source, layout), ""
        output.warn(collection.problems)
    rows = zip(collection.images, types.names(collection), strict=True)
    output.json_lines(
        {"image": x.removeprefix(scope), "tags": tags} for x, tags in rows if x.startswith(scope)
    )
