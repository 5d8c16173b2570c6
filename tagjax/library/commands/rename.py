"""Rename a tag in the files, or merge it into another.

Every list of keywords in a file changes, and nothing else. A level of a
hierarchy is renamed in every path: 'Places' in 'Places|Paris'. An image that
has the tag inside it gets a sidecar that overrules it, unless --to=embedded.
"""

import argparse

from tagjax.library.commands import flags, output
from tagjax.library.commands.apply import add_writing, writing
from tagjax.library.writing import upkeep


def add_flags(parser: flags.Parser) -> None:
    flags.add_source(parser)
    parser.add_argument("old", metavar="OLD", help="The tag's name.")
    parser.add_argument("new", metavar="NEW", help="Its new name, which may be another tag's.")
    add_writing(parser)


def run(arguments: argparse.Namespace) -> None:
    with flags.library(arguments, only_reads=arguments.dry_run) as library:
        done = upkeep.rename(library, {arguments.old: arguments.new}, **writing(arguments))
    output.report(done)
