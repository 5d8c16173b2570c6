"""What `tagjax evaluate` prints, as Markdown."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tagjax import types
from tagjax.api.model import Model
from tagjax.evaluation.cross_validation import HIDDEN, Counts
from tagjax.reports import tables
from tagjax.reports.wording import counted


class Check(NamedTuple):
    """One method's best tags on one kind of held-out image."""

    counts: Counts
    refused: int  # How many of them are known not to fit.
    scores: Mapping[str, float]  # AP@N, AR@N and C@N.


Results = Mapping[str, Mapping[str, Check]]  # By kind of image, then by method.


def estimates(
    model: Model,
    completeness: float,
    default: types.Suggestions,
    ranked: types.Suggestions,
    thresholds: Sequence[float],
) -> str:
    """How complete the tags seem, and what the model would suggest at each threshold."""
    images, tagged = model.tags.shape[0], np.count_nonzero(types.counts(model.tags))
    source = "As you stated," if model.propensity else "It seems that"
    table = [["--min_confidence", "suggestions", "images", "expected to be right"]]
    for label, (_, scores), least in [
        ("default", default, 0),
        *((f"{x}", ranked, x) for x in thresholds),
    ]:
        kept = [each[each >= least] for each in scores]
        every = np.concatenate(kept)
        counts = f"{len(every):,}", f"{sum(map(bool, map(len, kept))):,}"
        table.append([label, *counts, _share(every.sum(), len(every))])
    return (
        f"{tagged:,} of {counted(images, 'image')} have tags. {source} {completeness:.0%} of the "
        f"tags that fit them are given.\nWhat {model.method} would suggest now, by its own "
        f"confidences:\n\n{tables.markdown(table)}"
    )


def checks(results: Results, top: int, grouped: int | None, has_absent: bool) -> str:
    """The cross-validation. `grouped` images have near-duplicates, if any were looked for."""
    table = [["images", "method", f"AP@{top}", f"AR@{top}", *["refused"] * has_absent]]
    for kind, by_method in results.items():
        for place, (method, (counts, refused, scores)) in enumerate(by_method.items()):
            shares = [f"{scores[name]:.0%}" for name in table[0][2:4]]
            shares += [_share(refused, counts.suggested.sum())] * has_absent
            table.append(["" if place else f"{counts.images:,} {kind}", method, *shares])
    notes = [
        f"AP@{top}: the share of an image's best {top} that were hidden. A tag that you never gave "
        "counts as wrong.",
        f"AR@{top}: the share of its hidden tags among them. Partly tagged: {HIDDEN:.0%} hidden.",
    ]
    if "new trip" in results:
        notes.append("New trip: untagged, with no image of their trip or folder to learn from.")
    if has_absent:
        notes.append("Refused: the share of them that you said do not fit.")
    if grouped:
        notes.append(f"No image learnt from its near-duplicates ({grouped:,} have some).")
    heading = "A check, by hiding your tags and counting those that come back:"
    return "\n\n".join([heading, tables.markdown(table), "\n".join(notes)])


def by_tag(
    model: Model, suggestions: types.Suggestions, results: Results, verdicts: Sequence[str]
) -> str:
    """Each tag's uses, suggestions and cross-validation, and a word on whether it can be learnt."""
    uses, (_, tags, scores) = types.frequencies(model.tags), types.flatten(suggestions)
    suggested, expected = (np.bincount(tags, x, len(uses)) for x in (None, scores))
    recovered = [f"recovered, {kind}" for kind in results]
    table = [["tag", "images", "suggestions", "expected to be right", *recovered, "learnable"]]
    counts = [by_method[model.method].counts for by_method in results.values()]
    for tag in np.argsort(-uses, kind="stable"):
        name, numbers = model.vocabulary[tag].replace("|", r"\|"), (uses[tag], suggested[tag])
        shares = [_share(each.right[tag], each.hidden[tag]) for each in counts]
        shares.insert(0, _share(expected[tag], suggested[tag]))
        table.append([name, *(f"{x:,}" for x in numbers), *shares, verdicts[tag]])
    return tables.markdown(table)


def _share(part: float, whole: float) -> str:
    return f"{part / whole:.0%}" if whole else "-"
