"""Images that are one photo: copies, a RAW file with its JPEG, and the frames of a burst."""

import collections
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from tagjax import types
from tagjax.io.photos import folders
from tagjax.library.catalogue.records import Image
from tagjax.numerics.projection import fit_scaling, normalize

SHARED = 0.99  # The confidence in a tag that another image of the group has.
_GAP_SECONDS, _MAX_SECONDS = 2, 10  # Between a burst's frames, and in all.
_MIN_COSINE = 0.85  # Of their centred features.


def group(images: Sequence[Image], features: types.Blocks) -> np.ndarray:
    """A number [m] for each image, which those that are one photo share."""
    links = [(0, 0), *_bursts(images, features)]
    for keys in ((x.digest for x in images), (folders.photo_key(x.name) for x in images)):
        firsts: dict[str, int] = {}
        links += [(row, firsts.setdefault(key, row)) for row, key in enumerate(keys) if key]
    graph = sparse.coo_array((np.ones(len(links)), np.transpose(links)), (len(images),) * 2)
    return csgraph.connected_components(graph, directed=False)[1]


def members(groups: np.ndarray) -> list[list[int]]:
    """The rows of each group of two or more."""
    rows = collections.defaultdict(list)
    for row in np.flatnonzero(np.bincount(groups)[groups] > 1).tolist():
        rows[groups[row]].append(row)
    return list(rows.values())


def share(groups: np.ndarray, confidences: np.ndarray, said: Mapping[int, bool]) -> np.ndarray:
    """One tag's `confidences` [m], with a group's highest for all its images.

    What was `said` of some rows, by a tag or an answer, holds for the others. A no outweighs a yes.
    """
    best = np.zeros(len(groups), confidences.dtype)
    np.maximum.at(best, groups, confidences)
    for fits in (True, False):
        best[groups[[row for row in said if said[row] == fits]]] = SHARED * fits
    shared = best[groups]
    shared[list(said)] = confidences[list(said)]
    return shared


def pooled(
    ids: Sequence[int],
    chosen: Mapping[int, list[tuple[int, float]]],
    has: Mapping[int, set[int]],
    closed: Mapping[int, set[int]],
    top: int | None,
) -> dict[int, list[tuple[int, float]]]:
    """The (tag, confidence) pairs of a group's images, from those `chosen` for each alone.

    A tag that one of them `has` is suggested for the others, unless it is `closed` for any.
    """
    best = {tag: SHARED for image in ids for tag in has[image]}
    for tag, confidence in (pair for image in ids for pair in chosen[image]):
        best[tag] = max(best.get(tag, 0), confidence)
    tags = sorted(set(best).difference(*(closed[x] for x in ids)), key=lambda x: (-best[x], x))
    return {image: [(x, best[x]) for x in tags if x not in has[image]][:top] for image in ids}


def _bursts(images: Sequence[Image], features: types.Blocks) -> Iterator[tuple[int, int]]:
    """Pairs of like images that one camera took in a moment. A smaller export is such an image."""
    times = np.array([x.camera.get("time", "NaT") for x in images], "datetime64[s]")
    cameras = np.unique([x.camera.get("camera", "") for x in images], return_inverse=True)[1]
    order = np.lexsort((times, cameras))
    is_next = np.diff(times[order]) <= np.timedelta64(_GAP_SECONDS, "s")
    places = np.flatnonzero(is_next & (np.diff(cameras[order]) == 0))
    if not (features and len(places)):
        return
    scaling, starts = fit_scaling(features), times.copy()
    first, second = order[places], order[places + 1]
    a, b = (normalize(scaling, types.take(features, rows)) for rows in (first, second))
    for earlier, later, cosine in zip(first, second, (a * b).sum(axis=1), strict=True):
        if cosine >= _MIN_COSINE and (times[later] - starts[earlier]).astype(int) <= _MAX_SECONDS:
            starts[later] = starts[earlier]
            yield earlier, later
