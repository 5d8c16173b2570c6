"""Add the tags that you accepted.

It writes sidecar files or a new table, and touches an image only with
--to=embedded. It also gives a sidecar the tags that were added inside its
image, or lost in a move. Suggestions that nobody has looked at are added only
with --all or --min_confidence, and are never learnt from.
"""

import argparse
from typing import Any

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
    about = (
        "Also take a keyword that you deleted from one of a photo's files out of its sidecars. "
        "With --to=embedded, give each JPEG exactly its photo's tags."
    )
    parser.add_argument("--sync", action="store_true", help=about)
    add_writing(parser)


def add_writing(parser: flags.Parser) -> None:
    """Where a command writes, and whether."""
    parser.add_argument(
        "--to",
        choices=("xmp", "txt", "embedded", "csv", "jsonl"),
        help="Sidecars of this kind, the JPEGs themselves, or a new table of all tags. By default, "
        "sidecars or a table, as SOURCE has them.",
    )
    parser.flag("--out", "DIR", "The folder for that table. Default: the last --out.", flags.path)
    about = "Change the images of a table's test split too."
    parser.add_argument("--include_test", action="store_true", help=about)
    parser.add_argument("--dry_run", action="store_true", help="Say what would change, and stop.")


def writing(arguments: argparse.Namespace) -> dict[str, Any]:
    """The values of those flags. A DIR that stands for the source is the default for --out."""
    out = arguments.out or (arguments.source if exports.marker_in(arguments.source) else None)
    return {x: getattr(arguments, x) for x in ("to", "include_test", "dry_run")} | {"out": out}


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
        options = {"accepted": arguments.accepted, "sync": arguments.sync, **writing(arguments)}
        done = apply.apply(library, least=least, **options)
    output.report(done)
