"""Tags that belong to one part of the world, and are not suggested far from it.

Such a tag names a place, or has been used in one area alone and is no everyday word. Looks cannot
show that: `highlands` fits the Himalayas as well as it fits Scotland.
"""

from typing import NamedTuple

import numpy as np
from scipy import spatial

from tagjax import types
from tagjax.methods.calibration.context import groups
from tagjax.methods.contract import Meaning, Training
from tagjax.types import Context

_AREA_KM, _NEAR_USES_KM, _NEAR_TOWNS_KM = 500.0, 150.0, 50.0
_MIN_USES, _INSIDE = 3, 0.75  # To show an area; and the share of them in a place that it names.
# A tag of so many trips may only seem local, as when it is at home, where most trips are.
_MANY_TRIPS, _BY_CHANCE = 4, 0.05
_SAME_PLACE_HOURS = 12  # An image without GPS is where one that was taken within this time is.


class Areas(NamedTuple):
    """Where some of the n tags belong, as p balls, and where the owner was at t times."""

    tags: np.ndarray  # [p], sorted.
    centres: np.ndarray  # [p, 3]
    radii: np.ndarray  # [p]; the same for all of a tag's.
    hours: np.ndarray  # [t], sorted.
    track: np.ndarray  # [t, 3]


def fit(training: Training) -> Areas | None:
    """The areas of the training tags, or None if no image has a position."""
    tags, context, among = training.tags, training.context, training.all_context
    assert context is not None and among is not None
    points, hours = _points(among), _hours(among)
    if not (has_gps := np.isfinite(points[:, 0])).any():
        return None
    known = np.flatnonzero(has_gps & np.isfinite(hours))
    times, firsts = np.unique(hours[known].round(), return_index=True)
    areas = Areas(np.zeros(0, int), np.zeros((0, 3)), np.zeros(0), times, points[known[firsts]])
    located = np.flatnonzero(np.isfinite((points := _whereabouts(areas, context))[:, 0]))
    points, by_tag = points[located], tags[located].tocsc()
    trips = groups.events(context, among)[located]

    balls = [areas[:3]]
    for tag, meaning in enumerate(training.meanings):
        rows = by_tag.indices[by_tag.indptr[tag] : by_tag.indptr[tag + 1]]
        centres, radius = _of_name(meaning, points[rows]), _NEAR_TOWNS_KM
        if not (len(centres) or meaning.is_everyday) and _is_local(points, trips, rows):
            centres, radius = points[rows], _NEAR_USES_KM
        centres = np.unique((centres * 4 / radius).round(), axis=0) * radius / 4
        balls.append((np.full(len(centres), tag), centres, np.full(len(centres), radius)))
    return Areas._make([*map(np.concatenate, zip(*balls, strict=True)), *areas[3:]])


def is_far(areas: Areas, context: Context, n: int) -> np.ndarray:
    """Whether each image is known to be far from where each tag belongs, [q, n]."""
    points, far = _whereabouts(areas, context), np.zeros((len(context), n), bool)
    located = np.flatnonzero(np.isfinite(points[:, 0]))
    spots, places = np.unique(points[located].round(), axis=0, return_inverse=True)
    tags, starts = np.unique(areas.tags, return_index=True)
    for tag, start, centres in zip(tags, starts, np.split(areas.centres, starts)[1:], strict=True):
        far[located, tag] = ~_is_near(spots, centres, areas.radii[start])[places.ravel()]
    return far


def _of_name(meaning: Meaning, uses: np.ndarray) -> np.ndarray:
    """The towns [t, 3] that a tag means, with its `uses` [u, 3], or none if it means no place."""
    if len(uses) and (meaning.is_place or not meaning.is_everyday):
        inside = [_is_near(uses, towns, _NEAR_TOWNS_KM) for towns in meaning.places]
        if inside and np.any(inside, axis=0).mean() >= _INSIDE:
            meant = [x for x, near in zip(meaning.places, inside, strict=True) if near.any()]
            return np.concatenate([uses, *meant])
    is_meant = meaning.is_place and meaning.places and not len(uses)
    return np.concatenate(meaning.places) if is_meant else np.zeros((0, 3))


def _is_local(points: np.ndarray, trips: np.ndarray, rows: np.ndarray) -> bool:
    """Whether the `rows` of the tagged images' `points` [m, 3] and `trips` [m] show an area."""
    if len(rows) < _MIN_USES or np.linalg.norm(np.ptp(points[rows], axis=0)) > _AREA_KM:
        return False
    if (its := len(np.unique(trips[rows]))) < _MANY_TRIPS:
        return True
    nearby = np.linalg.norm(points - points[rows].mean(axis=0), axis=1) < _AREA_KM / 2
    return (len(np.unique(trips[nearby])) / len(np.unique(trips))) ** its < _BY_CHANCE


def _is_near(points: np.ndarray, centres: np.ndarray, km: float) -> np.ndarray:
    return np.isfinite(spatial.KDTree(centres).query(points, distance_upper_bound=km)[0])


def _whereabouts(areas: Areas, context: Context) -> np.ndarray:
    """Each image's own position [q, 3], or else the track's at its time, or else NaN."""
    points, hours = _points(context), _hours(context)
    lacking = np.flatnonzero(np.isnan(points[:, 0]) & np.isfinite(hours))
    _, nearest = spatial.KDTree(areas.hours[:, None]).query(
        hours[lacking, None], distance_upper_bound=_SAME_PLACE_HOURS
    )
    points[lacking] = np.vstack([areas.track, np.full(3, np.nan)])[nearest]
    return points


def _points(context: Context) -> np.ndarray:
    return types.on_globe(context["latitude"], context["longitude"])


def _hours(context: Context) -> np.ndarray:
    return (context["time"] - np.datetime64(0, "s")) / np.timedelta64(1, "h")
