"""Tell how well it will work on your collection.

Hides known tags and counts how many come back. Your answers count, and what
tagjax wrote unseen does not. No file of yours is changed.
"""

import argparse

from tagjax import types
from tagjax.library.commands import flags

_METHODS = "blend,lsr,most_frequent"


def add_flags(parser: flags.Parser) -> None:
    flags.add_source(parser)
    parser.flag(
        "--method", "NAMES", f"With commas. Default: {_METHODS}.", dest="methods", default=""
    )
    parser.add_argument("--by_tag", action="store_true", help="Also give a table by tag.")
    parser.flag("--top", "N", "Tags per image. Without it, the method picks how many.", int)
    flags.add_supervision(parser)
    flags.add_features(parser)


def run(arguments: argparse.Namespace) -> None:
    from tagjax.library.learning import evaluation, features, supervision

    names = [*dict.fromkeys(arguments.methods.replace(",", " ").split() or _METHODS.split(","))]
    looks, top = max(map(features.uses_looks, names)), flags.limits(arguments).top
    with flags.library(arguments, only_reads=True) as library:
        supervision.check(library, needs_tags=True)
        settings, state = library.settings, library.state
        embedded = features.gather(library, settings, looks).within(library)
        known = supervision.build(library, embedded.images, without=state.ignored, proposed=())
    tags = types.as_tags(known.given.maximum(known.answered("yes")))
    user = next((name for name in names if features.uses_words(name, settings)), names[0])
    text = evaluation.report(
        names,
        embedded.features,
        tags,
        known.vocabulary,
        absent=types.as_tags(known.absent.maximum(known.answered("no")) > tags),
        context=embedded.context,
        words=features.words(known.vocabulary, user, settings),
        propensity=settings.propensity,
        top=top,
        by_tag=arguments.by_tag,
    )
    print(text)
