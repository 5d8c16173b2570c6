"""Find images by tag, by words or by example.

A line of JSON for each image, the best match first:
  {"image": "2019/beach.jpg", "score": 0.83}
Words that are not tags need a SigLIP backbone.
"""

import argparse

from tagjax.errors import InputError
from tagjax.library.commands import flags, output

_TOP = 20


def add_flags(parser: flags.Parser) -> None:
    flags.add_source(parser)
    parser.add_argument("words", metavar="WORDS", nargs="*", help="A tag, several, or any words.")
    about = "An example: an image's name in SOURCE, or any image file. May be repeated."
    parser.flag("--like", "IMAGE", about, action="append", default=[])
    parser.flag("--top", "N", f"How many images to print. Default: {_TOP}.", int)
    flags.add_features(parser)


def run(arguments: argparse.Namespace) -> None:
    words, top = " ".join(arguments.words), flags.limits(arguments).top or _TOP
    if bool(words.strip()) == bool(arguments.like):
        raise InputError("Give either some words to search for, or --like=IMAGE.")
    from tagjax.library.learning import search

    with flags.library(arguments, only_reads=True) as library:
        found = search.best(library, words, arguments.like)[:top]
    output.json_lines({"image": name, "score": round(score, 4)} for name, score in found)
