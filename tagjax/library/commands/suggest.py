"""Suggest the missing tags.

Learns from the tagged images and from your answers. No file of yours is
changed. It remembers its flags but for --top and --min_confidence, and a
later run computes only what has changed. An empty flag restores its default.
"""

import argparse

from tagjax.library import exports
from tagjax.library.commands import flags, output
from tagjax.library.learning import suggesting
from tagjax.reports.wording import counted


def add_flags(parser: flags.Parser) -> None:
    flags.add_source(parser)
    parser.flag("--out", "DIR", "Also write suggestions.csv and doubtful.csv here.", flags.path)
    flags.add_limits(parser)
    flags.add_learning(parser, takes_model=True)


def run(arguments: argparse.Namespace) -> None:
    source, out = arguments.source, arguments.out
    out = out or (source if exports.marker_in(source) else None)
    given = flags.settings(arguments), flags.limits(arguments), arguments.catalogue, out
    with suggesting.up_to_date(source, *given) as library:
        rows, doubts = library.unanswered(library.in_files), library.doubtful()
        tables = {exports.SUGGESTIONS: rows, exports.DOUBTFUL: doubts}
        paths = {x: f": {y}" for x, y in exports.write(out, library, tables).items()} if out else {}
        waiting, images = len(library.accepted(library.in_files)), len(library.in_scope)
        proposed = set(library.catalogue.facts().outcome.proposed) & {row.tag for row in rows}
        proposed -= {*library.state.new_tags.values(), *library.collection.vocabulary}
        if not (rows or library.collection.vocabulary or library.state.answers):
            return print(f"No image has a tag yet. Start one: {output.command('review', source)}")
    print(
        f"{counted(len(rows), 'suggestion')} for {len({row.image for row in rows}):,} of "
        f"{counted(images, 'image')}{paths.get(exports.SUGGESTIONS, '')}"
    )
    if proposed:
        print(f"{counted(len(proposed), 'tag')} proposed from the starter vocabulary")
    if doubts:
        print(f"{counted(len(doubts), 'doubtful tag')}{paths.get(exports.DOUBTFUL, '')}")
    print(f"Review them, and teach it as you go: {output.command('review', source)}")
    if waiting:
        print(f"Add the {counted(waiting, 'accepted tag')}: {output.command('apply', source)}")
    elif rows and not proposed:
        print(
            f"Or add the surest unseen: {output.command('apply', source, '--min_confidence=0.9')}"
        )
