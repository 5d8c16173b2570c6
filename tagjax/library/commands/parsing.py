"""The command line of `tagjax`."""

import argparse
import importlib
import inspect

from absl import flags as absl_flags
from absl import logging

from tagjax import __version__
from tagjax.library.commands.flags import Parser

_COMMANDS = "review suggest status apply rename remove undo search evaluate fit tags"
_ABOUT = """Completes the tags of your images, in your own words.

  tagjax review ~/Pictures     answer in a browser; it learns as you go
  tagjax apply ~/Pictures      add the tags that you accepted
  tagjax undo ~/Pictures

Only apply, rename, remove and undo write to your collection, and to an image
only with --to=embedded."""


def parse_flags(argv: list[str]) -> argparse.Namespace:
    """Parses the command line. The result's `command` is the function to call with it."""
    parser = Parser(prog="tagjax", description=_ABOUT, epilog="More: tagjax COMMAND --help")
    parser.add_argument("--version", action="version", version=f"tagjax {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name in _COMMANDS.split():
        module = importlib.import_module(f"{__package__}.{name}")
        about = inspect.getdoc(module) or ""
        made = subparsers.add_parser(name, help=about.partition("\n")[0], description=about)
        made.set_defaults(command=module.run, parser=made)
        module.add_flags(made)
    arguments, unknown = parser.parse_known_args(argv[1:])
    if "words" in arguments:  # argparse leaves over the words that follow a flag.
        arguments.words += [word for word in unknown if not word.startswith("-")]
        unknown = [word for word in unknown if word.startswith("-")]
    if unknown:
        getattr(arguments, "parser", parser).refuse(unknown[0])
    if "command" not in arguments:
        parser.error(f"name a command: {', '.join(subparsers.choices)}")
    absl_flags.FLAGS.mark_as_parsed()
    logging.set_verbosity(logging.WARNING)
    return arguments
