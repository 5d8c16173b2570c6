"""Grouping images by their context: into trips, places, cameras and so on.

Each factor maps an image to a point, and images whose points are within 1 of each other are linked
into one group. Saved models hold these points, so the factors' order and scales are part of the
model format.
"""

import zlib
from collections.abc import Callable
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from scipy import sparse, spatial

from tagjax import types
from tagjax.types import Context

MISSING, UNSEEN = -2, -1  # In place of a group: the image has no such value, or a new one.
_SEASONS = np.array(["winter", "spring", "summer", "autumn, fall"])
_TRIP_GAP_DAYS, _MAX_TRIP_DAYS = 2.0, 30.0


class Factor(NamedTuple):
    """One way to group images."""

    kind: str  # "event", "place", "time", "gear", "shot" or "pixels".
    prior: float  # The probability that it explains a tag.
    points: Callable[[Context], np.ndarray]  # [m, dim], with NaN for a missing value.
    labels: Callable[[Context], np.ndarray] | None = None  # Text [m] that a tag's name may be in.

    @property
    def is_fleeting(self) -> bool:
        """Whether it changes from one image to the next, so that others say nothing of it."""
        return self.kind in ("shot", "pixels")


class Grouping(NamedTuple):
    """The groups of one factor."""

    anchors: np.ndarray  # [a, dim]; the images' distinct points, rounded.
    groups: np.ndarray  # [a]


def _hashed(labels: np.ndarray) -> np.ndarray:
    distinct, places = np.unique(labels.astype(str), return_inverse=True)
    codes = [2.0 * zlib.crc32(ascii(x).encode()) if x else np.nan for x in distinct.tolist()]
    return np.array(codes)[places, None]


def _by_label(kind: str, prior: float, labels: Callable[[Context], np.ndarray]) -> Factor:
    is_named = kind in ("gear", "time", "shot")
    return Factor(kind, prior, lambda x: _hashed(labels(x)), labels if is_named else None)


def _by_gap(prior: float, days: float) -> Factor:
    gap = np.timedelta64(int(86400 * days), "s")
    return Factor("event", prior, lambda x: ((x["time"] - np.datetime64(0, "s")) / gap)[:, None])


def _by_distance(prior: float, km: float) -> Factor:
    return Factor("place", prior, lambda x: types.on_globe(x["latitude"], x["longitude"]) / km)


def _by_band(prior: float, value: Callable[[Context], np.ndarray], *bands: str | float) -> Factor:
    """`bands` are labels, with the value at which the next begins between each two."""
    labels, edges = np.array(bands[::2]), np.array(bands[1::2])

    def label(context: Context) -> np.ndarray:
        return np.where(np.isnan(x := value(context)), "", labels[np.digitize(x, edges)])

    return _by_label("shot", prior, label)


def _hour(context: Context) -> np.ndarray:
    """From 5 to 29, so that the night is in one piece."""
    since_five = context["time"] - np.datetime64("1970-01-01T05")
    return since_five / np.timedelta64(1, "h") % 24 + 5


def _quarter(context: Context, months_later: np.ndarray | int = 0) -> np.ndarray:
    """The season in the north, which serves a library that has no positions."""
    months = context["time"].astype("datetime64[M]").astype(int) + months_later
    return np.where(np.isnat(context["time"]), "", _SEASONS[(months + 1) // 3 % 4])


def _season(context: Context) -> np.ndarray:
    north = context["latitude"]
    return np.where(np.isnan(north), "", _quarter(context, 6 * (north < 0)))


def _year(context: Context) -> np.ndarray:
    return np.where(np.isnat(context["time"]), "", np.datetime_as_string(context["time"], "Y"))


# The priors are judgements, which `experiments.benchmarks.measure_context` checks.
FACTORS = {
    "trip": _by_gap(0.1, _TRIP_GAP_DAYS),
    "outing": _by_gap(0.01, 0.25),
    "folder": _by_label("event", 0.01, lambda x: x["folder"]),
    "spot": _by_distance(0.02, km=2),
    "area": _by_distance(0.05, km=30),
    "region": _by_distance(0.02, km=300),
    "year": _by_label("time", 0.002, _year),
    "quarter": _by_label("time", 0.001, _quarter),
    "season": _by_label("time", 0.003, _season),
    "hour": _by_band(0.003, _hour, "morning", 10, "midday", 17, "evening", 21, "night"),
    "exposure": _by_band(
        0.003, itemgetter("exposure"), "high speed", 1 / 1500, "usual", 0.2, "long exposure"
    ),
    "focal_length": _by_band(
        0.002, itemgetter("focal_length"), "wide angle", 22, "usual", 120, "telephoto"
    ),
    "iso": _by_band(0.002, itemgetter("iso"), "usual", 1000, "high iso, low light"),
    "flash": _by_band(0.002, itemgetter("flash"), "usual", 0.5, "flash"),
    "camera": _by_label("gear", 0.003, lambda x: x["camera"]),
    "lens": _by_label("gear", 0.001, lambda x: x["lens"]),
    "color": _by_label("pixels", 0.02, lambda x: x["color"]),
    "shape": _by_label("pixels", 0.005, lambda x: x["shape"]),
    "tone": _by_label("pixels", 0.002, lambda x: x["tone"]),
}


def link(name: str, context: Context) -> Grouping:
    """The groups that the factor `name` finds among some images. They are numbered from 0."""
    points = FACTORS[name].points(context)
    anchors = np.unique(np.round(4 * points[np.isfinite(points).all(axis=1)]) / 4, axis=0)
    near = spatial.KDTree(anchors).query_pairs(1, output_type="ndarray").T
    graph = sparse.coo_array((np.ones(near.shape[1]), near), shape=(len(anchors),) * 2)
    groups = sparse.csgraph.connected_components(graph, directed=False)[1]
    if name == "trip" and len(anchors):  # Somebody who takes photos every day leaves no gap.
        days = _TRIP_GAP_DAYS * (anchors - anchors[np.searchsorted(groups, groups)])[:, 0]
        groups = combine(groups, days // _MAX_TRIP_DAYS)
    return Grouping(anchors, groups.astype(np.int64))


def assign(name: str, grouping: Grouping, context: Context) -> np.ndarray:
    """Each image's group [m] under the factor `name`, or `UNSEEN` or `MISSING`."""
    points = FACTORS[name].points(context)
    groups, has_value = np.full(len(points), MISSING), np.isfinite(points).all(axis=1)
    _, nearest = spatial.KDTree(grouping.anchors).query(points[has_value], distance_upper_bound=1)
    groups[has_value] = np.append(grouping.groups, UNSEEN)[nearest]
    return groups


def events(context: Context, among: Context) -> np.ndarray:
    """Each image's event [m], from 0: its trip `among` some images or, with no time, its folder."""
    trips, folders = (assign(name, link(name, among), context) for name in ("trip", "folder"))
    return combine(trips, np.where(trips == MISSING, folders, 0))


def combine(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A number [m] from 0 for each distinct pair of `first` [m] and `second` [m]."""
    return np.unique(np.stack([first, second], axis=1), axis=0, return_inverse=True)[1].ravel()
