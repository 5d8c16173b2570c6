"""`tagjax evaluate`: hides known tags of a user's collection, and counts those that come back."""

from collections.abc import Sequence
from pathlib import Path

from tagjax.io import layouts
from tagjax.library import cached_reader, features, fit, reading, selection
from tagjax.library.learning import evaluation

METHODS = (fit.METHOD, "lsr", "most_frequent")


def run(
    source: Path | str,
    names: Sequence[str],
    limits: selection.Limits,
    *,
    backbone: str | None = None,
    weights: Path | None = None,
    features_file: Path | None = None,
    ignore_tags: Sequence[str] = (),
    layout: layouts.Layout = layouts.DEFAULT,
) -> str:
    """Cross-validates the methods `names` on `source`, and returns the report.

    The keyword arguments are the command's flags.
    """
    names = list(dict.fromkeys(names or METHODS))
    backbone = backbone or (None if features_file else reading.BACKBONE)
    inputs = features.Inputs.of(names)

    # Read.
    library = reading.read(source, ignore_tags, features_file, backbone, layout=layout)

    # Embed.
    with cached_reader.open_reader(library.collection.load, library.root) as reader:
        library = features.add(library, reader, backbone, weights, inputs)

    words = fit.tag_embeddings(names[0], library.vocabulary, backbone, weights)
    given = names, library.features, library.tags, library.vocabulary
    return evaluation.report(*given, context=library.context, words=words, top=limits.top)
