"""Take back the last apply, rename or remove; again, the one before.

A file that has not changed since gets its bytes back. In one that has, only
the tags that the command added or removed are put back as they were.
"""

import argparse

from tagjax.library.commands import flags, output
from tagjax.library.writing import undo


def add_flags(parser: flags.Parser) -> None:
    flags.add_source(parser)
    parser.add_argument("--dry_run", action="store_true", help="Say what would change, and stop.")


def run(arguments: argparse.Namespace) -> None:
    with flags.library(arguments, only_reads=arguments.dry_run) as library:
        done = undo.undo(library, arguments.dry_run)
    output.report(done)
