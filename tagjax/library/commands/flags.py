"""The flags that several commands share, and their parser."""

import argparse
import difflib
import os
import re
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NoReturn

from absl.flags import argparse_flags

from tagjax.errors import check_count, check_number
from tagjax.io import sources
from tagjax.library.catalogue import opening
from tagjax.library.catalogue.library import Library
from tagjax.library.catalogue.records import Limits, Settings


class Parser(argparse_flags.ArgumentParser):
    """Has no flags but ours, and reports a mistake in one sentence."""

    def __init__(self, **settings: Any):
        super().__init__(
            inherited_absl_flags=None,
            add_help=False,
            allow_abbrev=False,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            **settings,
        )
        self.add_argument("-h", "--help", action="help", help="Show this help.")

    def flag(self, name: str, value: str, about: str, kind: Any = str, **more: Any) -> None:
        self.add_argument(name, metavar=value, help=about, type=kind, **more)

    def refuse(self, argument: str) -> NoReturn:
        known = ["--help", *re.findall(r"--\w+", self.format_usage())]
        near = difflib.get_close_matches(argument.split("=")[0], known, 1, 0.8)
        self.error(f"{argument} is not expected" + (f" (did you mean {near[0]}?)" if near else ""))

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"tagjax: {message[0].upper()}{message[1:]}; see `{self.prog} --help`.\n")


def add_source(parser: Parser) -> None:
    """SOURCE, how to read it, and where its catalogue is."""
    about = "A folder of images, or a table of tags (CSV, TSV, JSON, Parquet, XLSX)."
    parser.add_argument("source", metavar="SOURCE", type=_source, help=about)
    about = "Keep the library's catalogue in this file, and not in your data folder."
    parser.flag("--catalogue", "FILE", about, path)
    group = parser.add_argument_group("for a SOURCE that can be read in two ways")
    for flag, value, about in [
        ("--tag_separator", "TEXT", "What stands between tags, such as '|' or ' '. Default: ';'."),
        ("--image_column", "NAME", "The table's column that names the images."),
        ("--tags_column", "NAMES", "The column that holds the tags, or several with commas."),
    ]:
        group.add_argument(flag, metavar=value, help=about)
    about = "The folder that has a table's images, which it may name without suffix or folder."
    group.add_argument("--image_root", metavar="DIR", type=_absolute, help=about)


def add_limits(parser: Parser) -> None:
    """How many suggestions to make."""
    parser.flag("--top", "N", "Tags per image. Without it, the method picks how many.", int)
    parser.flag("--min_confidence", "C", "Only suggestions this sure, from 0 to 1.", float)


def add_learning(parser: Parser, takes_model: bool) -> None:
    """What to learn from, and how."""
    if takes_model:
        parser.flag(
            "--model", "DIR", "Use a model from `tagjax fit`, and learn nothing.", _absolute
        )
        about = "Learn from this collection instead, such as the library that SOURCE will join."
        parser.flag("--learn_from", "LIBRARY", about, _located)
        about = "Offer Places|Country|Region|Town from GPS, by GeoNames (CC BY 4.0), offline."
        parser.add_argument("--places", action="store_true", default=None, help=about)
        about = "Stop offering them."
        parser.add_argument("--no_places", action="store_false", dest="places", help=about)
    add_supervision(parser)
    about = "Tags that no image has yet, with commas. SigLIP finds them by their names."
    parser.flag("--new_tags", "TAGS", about, action="append")
    about = (
        "More such tags: a file with one a line, or a Lightroom keyword list; or starter, for the "
        "everyday words that suit the library; or none. Default: starter, if it has no tags."
    )
    parser.flag("--vocabulary", "FILE", about, _vocabulary)
    parser.flag("--method", "NAME", "Default: blend.")
    add_features(parser)


def add_supervision(parser: Parser) -> None:
    """What the tags mean."""
    about = "Tags to neither learn nor suggest, with commas. Quote patterns: 'Anna,19??,Places|*'."
    parser.flag("--ignore_tags", "TAGS", about, action="append")
    about = "The share of the tags that fit which are given, such as 0.9. Default: estimated."
    parser.flag("--propensity", "C", about, _share)


def add_features(parser: Parser) -> None:
    """Where the features come from."""
    about = (
        "The image network. Default: siglip2_base, which also reads tags' names. siglip2_base_quick"
        " is twice as fast, and dinov2_small five times but reads none. Or give hf:OWNER/NAME."
    )
    parser.flag("--backbone", "NAME", about)
    parser.flag("--weights", "DIR", "The backbone's files, in place of a download.", _absolute)
    about = "Embeddings in place of pixels: a row per image, in the order of `tagjax tags`."
    parser.flag("--features", "FILE.npy", about, _absolute)


def settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """The fields of `Settings` that were given. An empty flag gives its default."""
    values = {name: getattr(arguments, name, None) for name in Settings.__struct_fields__}
    return {
        name: (tuple(filter(None, x)) if isinstance(x, list) else x) or getattr(Settings(), name)
        for name, x in values.items()
        if x is not None
    }


def library(arguments: argparse.Namespace, only_reads: bool) -> AbstractContextManager[Library]:
    """`opening.opened`, for a command's SOURCE and flags."""
    given = arguments.source, settings(arguments)
    return opening.opened(*given, chosen=arguments.catalogue, only_reads=only_reads)


def limits(arguments: argparse.Namespace) -> Limits:
    """--top and --min_confidence, checked."""
    top, least = (getattr(arguments, name, None) for name in Limits.__struct_fields__)
    if top is not None:
        check_count("--top", top)
    if least is not None:
        check_number("--min_confidence", least, high=1)
    return Limits(top, least)


def path(text: str) -> Path:
    """The type of a flag that names a file or a folder."""
    if not text:  # Such as a shell variable that is not set.
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(os.path.expanduser(text))  # noqa: PTH111, which raises for an unknown user.


def _absolute(text: str) -> str:
    return text and str(path(text).absolute())


def _vocabulary(text: str) -> str:
    return _absolute(text) if Settings(vocabulary=text).vocabulary_file else text


def _source(text: str) -> Path | str:
    """A folder wins over a benchmark of the same name, as it is the one that its owner means."""
    return path(text) if path(text).exists() else text


def _located(text: str) -> str:
    return text and str(sources.locate(_source(text)))


def _share(text: str) -> float | str:
    if text and not (re.fullmatch(r"\d*\.?\d+", text) and 0 < float(text) <= 1):
        raise argparse.ArgumentTypeError(f"it must be above 0 and at most 1, not {text}")
    return text and float(text)
