"""What explains each tag, whether looks or context, and what that makes of its confidences.

A tag that a place, an event or a camera explains is certain inside its groups and impossible
outside them. The result is the mean over all explanations, weighted by their posterior.
"""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from tagjax import types
from tagjax.methods.calibration.context import groups, likelihoods
from tagjax.methods.calibration.context.groups import FACTORS, MISSING, Grouping
from tagjax.methods.contract import Training
from tagjax.types import Context

KINDS = ("looks", "event", "place", "time", "gear", "shot", "pixels")
_LOOKS_PRIOR, _NOTHING_PRIOR = 0.5, 0.03
_CONFINED = 0.5  # A factor's prior that a tag is confined to its groups, over that it fills them.
_NAMED = 300.0  # What a prior is multiplied by if the tag is in its groups' labels, as `nikon` is.
_EVERYDAY = 0.01  # And that of a place, if the tag is an everyday word such as `winter`.
_UNCONFIRMED = 0.25  # The log-likelihood that looks lose for each use of a tag of one event alone.
_HALF_SURE_USES = 3.0  # With so few uses, context is half as likely to explain a tag.
_MAX_SHARE = 0.6  # A folder or a fleeting fact that more of the images share explains no tag.
_TRIP, _FOLDER = (list(FACTORS).index(name) for name in ("trip", "folder"))


class Explanations(NamedTuple):
    """The posterior of n tags' explanations, over the g groups of all the f factors in turn."""

    anchors: dict[str, np.ndarray]  # Of each factor's `Grouping`,
    groups: dict[str, np.ndarray]  # and their groups.
    starts: np.ndarray  # [f + 1]; where each factor's groups begin.
    overlap: sparse.csr_array  # [g, g]; the share of a trip's or a folder's images in each group.
    certain: sparse.csr_array  # [g, n]; that the tag fits all of the group.
    possible: sparse.csr_array  # [g, n]; that its factor explains the tag, and the group has it.
    exclusive: np.ndarray  # [f, n]; that the factor explains the tag, and other groups lack it.
    kinds: np.ndarray  # [n, kinds]; the posterior of each of `KINDS`.


def fit(
    training: Training,
    points: np.ndarray | None,
    visual_logits: Callable[[sparse.csr_array], np.ndarray],
) -> Explanations | None:
    """Weighs each tag's explanations. The result is None if the context tells no images apart.

    Args:
        training: Images with a context.
        points: Their centred features, [m, dim], if they have any.
        visual_logits: The held-out logits [k] of the k pairs in a mask [m, n], in its order.
    """
    assert training.context is not None and training.all_context is not None
    tags, context = training.tags, training.context
    groupings = {name: groups.link(name, training.all_context) for name in FACTORS}
    found = {name: groups.assign(name, groupings[name], context) for name in FACTORS}
    events = groups.events(context, training.all_context)
    members = {name: _members(name, found[name], groupings[name], events) for name in FACTORS}
    if not (used := [name for name in FACTORS if (members[name] >= 0).any()]):
        return None

    fits = {name: likelihoods.of_groups(tags, members[name], events) for name in used}
    logs = [_by_looks(tags, events, (found["outing"], found["spot"]), points, visual_logits)]
    n, uses = tags.shape[1], types.frequencies(tags)
    trust = uses**2 / (uses**2 + _HALF_SURE_USES**2) + 1e-9
    as_place = np.where([x.is_everyday and not x.is_place for x in training.meanings], _EVERYDAY, 1)
    for name in used:
        prior = np.log(FACTORS[name].prior * trust * np.where(_is_named(name, training), _NAMED, 1))
        prior += np.log(as_place) * (FACTORS[name].kind == "place")
        logs += [prior + fits[name].throughout, prior + np.log(_CONFINED) + fits[name].confined]
    looks, *weights = special.softmax(np.stack(logs), axis=0)

    certain, possible = [], []
    exclusive, kinds = (
        np.zeros((len(FACTORS), n), np.float32),
        np.zeros((n, len(KINDS)), np.float32),
    )
    kinds[:, 0] = looks
    for index, name in enumerate(FACTORS):
        sure = allowed = types.no_tags(0, n)
        if name in used:
            throughout, confined = weights[2 * used.index(name) :][:2]
            kinds[:, KINDS.index(FACTORS[name].kind)] += throughout + confined
            sure = fits[name].membership * throughout
            # Owners also sort images into folders by what they show, so a folder excludes nothing.
            allowed = 0 * sure if index == _FOLDER else sure + fits[name].presence * confined
            exclusive[index] = (throughout + confined) * (index != _FOLDER)
            sure = sure * trust
            if FACTORS[name].kind == "shot":
                sure = sure * _fullness(tags, members[name])
        size = max(members[name].max(), groupings[name].groups.max(initial=-1)) + 1
        certain.append(_with_rows(sure, size))
        possible.append(_with_rows(allowed, size))
    starts = np.cumsum([0, *(table.shape[0] for table in certain)])
    return Explanations(
        {name: grouping.anchors for name, grouping in groupings.items()},
        {name: grouping.groups for name, grouping in groupings.items()},
        starts,
        _overlap(np.stack(list(found.values()), 1), np.stack(list(members.values()), 1), starts),
        sparse.vstack(certain, format="csr"),
        sparse.vstack(possible, format="csr"),
        exclusive,
        kinds,
    )


def adjust(state: Explanations, context: Context, confidences: np.ndarray) -> np.ndarray:
    """The confidences [q, n] of images with this `context` [q], from those by looks and tags."""
    found = np.stack(
        [
            groups.assign(name, Grouping(state.anchors[name], state.groups[name]), context)
            for name in FACTORS
        ],
        axis=1,
    )
    # An image that lacks a value, such as GPS, is where the rest of its trip or folder is. With
    # neither, a time shows that it is from a new trip. With no time, the factor says nothing.
    hosts = _indicators(_hosts(found), state.starts)
    borrowed = (hosts @ state.overlap).tocoo()
    factor = np.searchsorted(state.starts, borrowed.col, side="right") - 1
    lasts = np.array([not each.is_fleeting for each in FACTORS.values()])
    borrowed.data *= (found[borrowed.row, factor] == MISSING) & lasts[factor]
    shares = _indicators(found, state.starts) + borrowed
    is_placed = (found[:, _TRIP] != MISSING) | (hosts @ state.overlap.sum(axis=1) > 0)
    speaks = np.float32((found != MISSING) | np.outer(is_placed, lasts))
    certain = (shares @ state.certain).toarray()
    excluded = speaks @ state.exclusive - (shares @ state.possible).toarray()
    return np.float32(certain + (1 - certain - excluded).clip(0) * confidences).clip(0, 1)


def _members(name: str, found: np.ndarray, grouping: Grouping, events: np.ndarray) -> np.ndarray:
    """Each image's group [m], or -1 where no tag can belong.

    The images of one event that lack the factor's value make a group of their own.
    """
    is_missing = found == MISSING
    if name == "folder" or FACTORS[name].is_fleeting or is_missing.all():
        shares = np.bincount(found - MISSING) / len(found)
        return np.where(is_missing | (shares[found - MISSING] > _MAX_SHARE), -1, found)
    members = found.copy()
    members[is_missing] = np.unique(events[is_missing], return_inverse=True)[1]
    return members + is_missing * (grouping.groups.max() + 1)


def _fullness(tags: types.Tags, members: np.ndarray) -> np.ndarray:
    """Each tag's rate in each group, over that in its fullest, [g, n].

    A band's edges are not those of any owner's tag, which may thus take in only a part of one.
    """
    rows = np.flatnonzero(members >= 0)
    rates = likelihoods.totals(members[rows], tags[rows]).toarray()
    rates /= np.bincount(members[rows]).clip(1)[:, None]
    return (1.25 * rates / rates.max(axis=0).clip(1e-9)).clip(max=1) ** 2


def _by_looks(
    tags: types.Tags,
    events: np.ndarray,
    runs: Sequence[np.ndarray],
    points: np.ndarray | None,
    visual_logits: Callable[[sparse.csr_array], np.ndarray],
) -> np.ndarray:
    """The log of prior times likelihood [n] that no context explains each tag.

    A subject also comes in runs, such as on one afternoon. `runs` are such groups, each [m].
    """
    by_event = likelihoods.totals(events, tags)
    mask = by_event[events]
    pairs, logits = mask.nonzero(), visual_logits(mask)
    across = (
        np.zeros(tags.shape[1])
        if points is None
        else likelihoods.across_events(tags, events, points)
    )
    is_alone = (types.frequencies(by_event) == 1) & (events.max() > 0)
    across -= _UNCONFIRMED * types.frequencies(tags) * is_alone
    logs = []
    for cells in (events, *(groups.combine(events, run) for run in runs)):
        within = likelihoods.within_cells(tags, cells, pairs, logits)
        either = np.logaddexp(np.log(_LOOKS_PRIOR) + within + across, np.log(_NOTHING_PRIOR))
        logs.append(likelihoods.of_groups(tags, cells, events).free + either)
    return special.logsumexp(logs, axis=0) - np.log(len(logs))


def _is_named(name: str, training: Training) -> np.ndarray:
    """Whether each tag [n] is part of the factor's label on most of the images that have it."""
    label_of, tags = FACTORS[name].labels, training.tags
    if label_of is None or training.context is None:
        return np.zeros(tags.shape[1], bool)
    labels, places = np.unique(label_of(training.context).astype(str), return_inverse=True)
    used = likelihoods.totals(places, tags).tocoo()
    texts, words = _letters(labels.tolist()), _letters(training.vocabulary)
    is_in = [len(words[t]) > 2 and words[t] in texts[i] for i, t in zip(*used.coords, strict=True)]
    return 2 * np.bincount(used.col, used.data * is_in, len(words)) > types.frequencies(tags)


def _letters(texts: Sequence[str]) -> list[str]:
    """The letters and digits of each text, or of the last level of a hierarchical tag."""
    return [re.sub(r"[\W_]", "", text.rpartition("|")[2].casefold()) for text in texts]


def _with_rows(table: sparse.sparray, rows: int) -> sparse.csr_array:
    """`table` in float32, with empty rows added up to `rows`."""
    padded = sparse.csr_array(table, dtype=np.float32)
    padded.resize(rows, table.shape[1])
    return padded


def _indicators(found: np.ndarray, starts: np.ndarray) -> sparse.csr_array:
    """Ones [m, g] for the images' groups `found` [m, f]."""
    images, factors = np.nonzero(found >= 0)
    columns = starts[factors] + found[images, factors]
    return types.tags_from_pairs(images, columns, (len(found), starts[-1]))


def _hosts(found: np.ndarray) -> np.ndarray:
    """`found` [m, f] with only each image's trip left or, if it has no time, its folder."""
    hosts = np.full_like(found, MISSING)
    hosts[:, _TRIP] = found[:, _TRIP]
    hosts[:, _FOLDER] = np.where(found[:, _TRIP] == MISSING, found[:, _FOLDER], MISSING)
    return hosts


def _overlap(found: np.ndarray, members: np.ndarray, starts: np.ndarray) -> sparse.csr_array:
    """The share [g, g] of each trip's and each folder's images that is in each group."""
    hosts = _indicators(
        np.where(np.isin(np.arange(len(FACTORS)), (_TRIP, _FOLDER)), found, -1), starts
    )
    counts = hosts.T @ _indicators(members, starts)
    return sparse.csr_array(counts / hosts.sum(axis=0).clip(1)[:, None], dtype=np.float32)
