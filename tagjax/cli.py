"""The entry point of the `tagjax` command, which turns errors and Ctrl-C into exit statuses."""

import argparse
import gc
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from absl import app

from tagjax.errors import InputError
from tagjax.library.commands import output
from tagjax.library.commands.parsing import parse_flags


def run(argv: Sequence[str] | None = None) -> NoReturn:
    """The script's entry point. `argv` leaves out the program's name."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
        sys.unraisablehook = _interrupt_again
    gc.set_threshold(100_000)  # A large library is millions of small objects that all stay in use.
    app.run(main, ["tagjax", *(sys.argv[1:] if argv is None else argv)], flags_parser=parse_flags)


def main(arguments: argparse.Namespace) -> int:
    """Runs the command, and returns the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # Not every terminal can show every tag.
        sys.stdout.reconfigure(errors="backslashreplace")
    said = set()

    def show(message: Warning | str, *_: Any) -> None:
        if str(message) not in said:
            said.add(str(message))
            output.warn([message])

    try:
        with warnings.catch_warnings():
            warnings.showwarning = show  # type: ignore[assignment]
            warnings.filterwarnings("default", category=UserWarning, module="tagjax")
            warnings.filterwarnings("ignore", module="PIL")  # They name no file.
            arguments.command(arguments)
            sys.stdout.flush()
    except BrokenPipeError:
        # Or Python's last flush would fail again, aloud.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        output.warn([error])
        return 2
    except MemoryError:
        output.warn(["Out of memory; try a part of the collection, or another --method."])
        return 1
    except KeyboardInterrupt:
        output.warn(["Interrupted. What was finished is kept; run the same command to go on."])
        return 130
    return 0


def _interrupt(*_: Any) -> NoReturn:
    """The first Ctrl-C winds up. A second ends the process at once, which every file survives."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    raise KeyboardInterrupt


def _interrupt_again(lost: "sys.UnraisableHookArgs") -> None:
    """A Ctrl-C that lands in JAX's hook on the garbage collector would be printed and ignored."""
    if lost.exc_type is not KeyboardInterrupt:
        return sys.__unraisablehook__(lost)
    signal.signal(signal.SIGINT, _interrupt)
    threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()


if __name__ == "__main__":
    run()
