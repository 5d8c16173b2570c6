"""What an owner does, in this process, with made-up suggestions in place of a model's."""

from msgspec.structs import replace

from tagjax.library import exports
from tagjax.library.catalogue import opening
from tagjax.library.catalogue.records import Suggestion, new_step
from tagjax.library.writing import apply as applying
from tagjax.library.writing import undo as undoing


def store(source, rows, out=None):
    """Makes (image, tag, confidence) `rows` the suggestions for a source."""
    with opening.opened(source, out=out) as library:
        ids = {image.name: image.id for image in library.images}
        stored = [Suggestion(ids[image], *rest) for image, *rest in rows]
        library.catalogue.put_suggestions(ids.values(), stored)
        if out:
            exports.write(out, library, {exports.SUGGESTIONS: stored})
    return out or source


def apply(source, accepted=None, least=0, **options):
    """As `apply --all`, or `apply --accepted`."""
    with opening.opened(source, only_reads=options.get("dry_run", False)) as library:
        least = None if accepted else least
        return applying.apply(library, accepted=accepted, least=least, **options)


def undo(source):
    with opening.opened(source) as library:
        return undoing.undo(library)


def answer(source, kind, images=(), *tags):
    """Takes a step as the page would."""
    with opening.opened(source) as library:
        ids = {image.name: image.id for image in library.images}
        step = replace(new_step(kind), images=tuple(map(ids.get, images)), tags=tags)
        library.catalogue.add_steps([step])
    return step


def answers(source, kind=None):
    """{(image, tag key): kind}, or the pairs of one `kind`. A missing image has its last name."""
    with opening.opened(source) as library:
        names = {image.id: image.name for image in library.catalogue.images()}
        found = {(names[x], key): y.kind for (x, key), y in library.state.answers.items()}
    return {pair for pair in found if found[pair] == kind} if kind else found


def shown(source):
    """Each image's tags, as the catalogue merges them."""
    with opening.opened(source) as library:
        return {image.name: set(image.tags) for image in library.images}


def catalogue_of(source):
    with opening.opened(source) as library:
        return library.catalogue.path
