"""Learn once, and save a model for other images.

`tagjax suggest OTHER --model=DIR` then tags any collection in this one's
words. The model has your answers, but no file names, paths or GPS positions.
"""

import argparse

from tagjax.errors import InputError
from tagjax.io import files
from tagjax.io.storage import model_files
from tagjax.library.catalogue import migration
from tagjax.library.commands import flags
from tagjax.reports.wording import counted


def add_flags(parser: flags.Parser) -> None:
    flags.add_source(parser)
    parser.flag("--model", "DIR", "Where the model goes.", flags.path, required=True, dest="folder")
    flags.add_learning(parser, takes_model=False)


def run(arguments: argparse.Namespace) -> None:
    from tagjax.api import storage
    from tagjax.library.learning import features, models, supervision

    folder = arguments.folder
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, not a folder.")
    if (path := folder / "model.json").exists():  # Before any slow step.
        files.parse_record(path.read_bytes(), path, "model", model_files.FORMAT_VERSION)
    has_origin = path.exists() and any(migration.model_origin(folder))
    with flags.library(arguments, only_reads=True) as library:
        models.check(settings := library.settings)
        supervision.check(library, needs_tags=True)
        looks = features.uses_looks(settings.method)
        embedded = features.gather(library, settings, looks).within(library)
        known = supervision.build(library, embedded.images, without=library.state.ignored)
    model = models.fit(embedded, known).taught(known)
    storage.save(model, folder)
    if has_origin:  # An earlier release's, which names the images.
        files.remove(folder / "origin.json")
    tags, tagged = len(model.vocabulary), models.count_tagged(known)
    print(
        f"Learnt {counted(tags, 'tag')} from {counted(tagged, 'image')} with {model.method}, and "
        f"saved the model in {folder}."
    )
