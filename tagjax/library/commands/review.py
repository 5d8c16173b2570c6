"""Review suggestions in a browser, and teach it as you go.

Scans the library, learns from it, and serves a page to this computer alone,
until Ctrl-C. The page opens once the first few hundred images are embedded.
Each answer is saved at once, and re-ranks the rest. The page can also apply
and undo. It takes the flags of suggest, and remembers them.
"""

import argparse

from tagjax.errors import InputError
from tagjax.library.commands import flags
from tagjax.library.learning import suggesting


def add_flags(parser: flags.Parser) -> None:
    flags.add_source(parser)
    parser.flag("--port", "N", "By default, the library's own. 0 is any free one.", int)
    parser.add_argument("--no_browser", action="store_true", help="Only print the address.")
    flags.add_learning(parser, takes_model=True)


def run(arguments: argparse.Namespace) -> None:
    if not 0 <= (arguments.port or 0) < 1 << 16:
        raise InputError(f"--port must be from 0 to 65535, not {arguments.port}.")
    from tagjax.library.review import server

    given = flags.settings(arguments)
    source, catalogue = arguments.source, arguments.catalogue
    with suggesting.up_to_date(source, given, None, catalogue, in_portions=True) as library:
        server.run(library, arguments.port, not arguments.no_browser)
