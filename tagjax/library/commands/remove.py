"""Remove a tag from the files of all images, or of some.

It is not suggested for them again. An image that has the tag inside it gets a
sidecar that overrules it, unless --to=embedded.
"""

import argparse
import os

from tagjax.errors import InputError
from tagjax.library.catalogue.library import Library
from tagjax.library.commands import flags, output
from tagjax.library.commands.apply import add_writing, writing
from tagjax.library.writing import plan, upkeep


def add_flags(parser: flags.Parser) -> None:
    flags.add_source(parser)
    parser.add_argument("tag", metavar="TAG", help="A flat tag takes a path that ends in it along.")
    about = "Paths within SOURCE, or from here. Default: every image."
    parser.add_argument("words", metavar="IMAGE", nargs="*", default=[], help=about)
    add_writing(parser)


def run(arguments: argparse.Namespace) -> None:
    with flags.library(arguments, only_reads=arguments.dry_run) as library:
        images = _named(library, arguments.words) or library.in_scope
        done = upkeep.remove(library, ((x, arguments.tag) for x in images), **writing(arguments))
    output.report(done)


def _named(library: Library, names: list[str]) -> list[int]:
    ids = {image.name: image.id for image in library.in_scope.values()}
    match, found = plan.image_matcher(ids), []
    for name in names:
        folder, file = os.path.split(name)
        from_here = os.path.relpath(os.path.realpath(folder), library.root or ".") + f"/{file}"
        if not (image := match(library.scope + name) or match(from_here)):
            raise InputError(f"{name} is not an image of {library.given_source}.")
        found.append(ids[image])
    return found
