"""Add the tags that you accepted.

It only adds tags, to sidecar files or to a new table, and never touches an
image. Suggestions that nobody has looked at are added only with --all or
--min_confidence, and are never learnt from.
"""

import argparse

from tagjax.errors import InputError
from tagjax.library import exports
from tagjax.library.commands import flags, output
from tagjax.library.writing import apply


def add_flags(parser: flags.Parser) -> None:
    flags.add_source(parser)
    unseen = parser.add_mutually_exclusive_group()
    unseen.add_argument("--all", action="store_true", help="Also add every unanswered suggestion.")
    about = "Also add the unanswered suggestions that are this sure, from 0 to 1."
    unseen.add_argument("--min_confidence", metavar="C", type=float, help=about)
    parser.flag("--accepted", "FILE", "A table of answers, such as edited suggestions.", flags.path)
    parser.add_argument(
        "--to",
        choices=("xmp", "txt", "csv", "jsonl"),
        help="Sidecars of this kind, or a new table of all tags. By default, as SOURCE has them.",
    )
    parser.flag("--out", "DIR", "The folder for that table. Default: the last --out.", flags.path)
    about = "Change the images of a table's test split too."
    parser.add_argument("--include_test", action="store_true", help=about)
    parser.add_argument("--dry_run", action="store_true", help="Say what would change, and stop.")


def run(arguments: argparse.Namespace) -> None:
    source, dry_run = arguments.source, arguments.dry_run
    least = 0 if arguments.all else flags.limits(arguments).min_confidence
    with flags.library(arguments, only_reads=dry_run) as library:
        marker = exports.marker_in(source)
        if marker and least is not None and marker.is_edited(exports.SUGGESTIONS):
            raise InputError(
                f"{(path := source / exports.SUGGESTIONS)} has been edited or cut short; add its "
                f"rows with --accepted={path}, or move it away."
            )
        out = arguments.out or (source if marker else None)
        options = {"accepted": arguments.accepted, "to": arguments.to, "dry_run": dry_run}
        done = apply.apply(
            library, least=least, out=out, include_test=arguments.include_test, **options
        )
    output.report(done)
