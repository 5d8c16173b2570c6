"""How a collection, a model and suggestions look in a notebook."""

import base64
import contextlib
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources
from typing import Any

import jinja2
import numpy as np

from tagjax import types
from tagjax.errors import InputError
from tagjax.io.photos import images
from tagjax.reports.wording import counted
from tagjax.types import Collection, Suggestions, Tags

_CARDS, _BARS, _SIDE = 12, 10, 144


def of_collection(collection: Collection) -> str:
    """Its sizes, its commonest tags, and a sample of its images."""
    masks = {"Test images": collection.test, "Validation images": collection.validation}
    facts = {name: mask is not None and f"{mask.sum():,}" for name, mask in masks.items()}
    rows = np.random.default_rng(0).permutation(len(collection))[:_CARDS]
    cards = [_card(collection, row) for row in np.sort(rows)]
    return _page("Collection", collection.tags, collection.vocabulary, facts, cards)


def of_model(
    method: str,
    tags: Tags,
    vocabulary: Sequence[str],
    facts: Mapping[str, Any],
    collection: Collection | None,
) -> str:
    """What it learnt from, with an example of each of its commonest tags."""
    by_tag, sizes, rows = tags.tocsc(), types.counts(tags), list[int]()
    for tag in _commonest(tags) if collection else ():
        having = by_tag.indices[by_tag.indptr[tag] : by_tag.indptr[tag + 1]]
        rows += [x for x in having[np.argsort(sizes[having], kind="stable")] if x not in rows][:1]
    cards = [_card(collection, row) for row in rows]
    return _page(f"Model: {method}", tags, vocabulary, facts, cards)


def of_suggestions(suggestions: Suggestions) -> str:
    """The tags that are suggested most, and the images with the surest suggestions."""
    matrix = suggestions.matrix()
    vocabulary = suggestions.vocabulary or list(map(str, range(matrix.shape[1])))
    best = np.array([max(scores, default=-np.inf) for scores in suggestions.scores])
    cards = []
    for at in np.argsort(-best, kind="stable")[: min(_CARDS, np.isfinite(best).sum())]:
        new = zip(suggestions.tags[at], suggestions.scores[at], strict=True)
        row = at if suggestions.rows is None else suggestions.rows[at]
        cards.append(_card(suggestions.collection, row, [(vocabulary[x], y) for x, y in new]))
    return _page("Suggestions", matrix, vocabulary, {}, cards)


def _page(
    title: str, tags: Tags, vocabulary: Sequence[str], facts: Mapping[str, Any], cards: list[Any]
) -> str:
    uses, bare = types.frequencies(tags), np.count_nonzero(types.counts(tags) == 0)
    sizes = {
        "Images": f"{tags.shape[0]:,}" + f" ({bare:,} with no tag)" * bool(bare),
        "Tags": f"{np.count_nonzero(uses):,}, with {counted(tags.nnz, 'use')}",
    }
    template = resources.files(__package__).joinpath("notebook.html").read_text("utf-8")
    page = jinja2.Template(template, autoescape=True, trim_blocks=True).render(
        title=title,
        facts={name: value for name, value in (sizes | dict(facts)).items() if value},
        bars=[(vocabulary[tag], uses[tag], uses[tag] / uses.max()) for tag in _commonest(tags)],
        cards=cards,
        side=_SIDE,
    )
    return page.encode(errors="replace").decode()  # A file's name may not be Unicode.


def _commonest(tags: Tags) -> np.ndarray:
    uses = types.frequencies(tags)
    return np.argsort(-uses, kind="stable")[: min(_BARS, np.count_nonzero(uses))]


def _card(
    collection: Collection | None, row: int, new: Iterable[tuple[str, float]] = ()
) -> dict[str, Any]:
    if collection is None:
        return {"name": f"Image {row}", "new": new}
    name, known = collection.images[row], collection.tags[[row]].indices
    card: dict[str, Any] = {"name": name, "new": new}
    card["known"] = [collection.vocabulary[tag] for tag in known]
    with contextlib.suppress(InputError):  # It shows as its name. No benchmark is downloaded.
        webp = images.thumbnail(collection.load(name), name, _SIDE)
        card["thumbnail"] = base64.b64encode(webp).decode()
    return card
