"""Tags that belong to one part of the world."""

import numpy as np
import pytest

from tagjax import types
from tagjax.api import meanings
from tagjax.methods.calibration.context import areas, groups
from tagjax.methods.contract import Training

TOWNS = {
    "Inverness": (57.48, -4.22),
    "Dumfries": (55.07, -3.61),
    "Namche": (27.8, 86.71),
    "Istanbul": (41.01, 28.98),
    "Van": (38.5, 43.38),
    "Reading": (51.45, -0.97),
    "Paris": (48.86, 2.35),
    "nowhere": (np.nan, np.nan),
}


def context_of(towns, days):
    north, east = np.array([TOWNS[town] for town in towns]).T
    time = np.datetime64("2020-01-01T12", "h") + (24 * np.array(days)).astype(int)
    return types.as_context({"latitude": north, "longitude": east, "time": time}, len(towns))


def allowed(tag, used_in, days=None):
    """The towns in which a tag with these uses may be suggested."""
    context = context_of([*used_in, "Paris"], [*(days or [0] * len(used_in)), -100])
    tags = types.as_tags(np.eye(2)[[0] * len(used_in) + [1]])
    meant = meanings.of_tags([tag, "other"], None, context)
    fitted = areas.fit(Training({}, tags, (tag, "other"), 0, None, context, context, None, meant))
    far = areas.is_far(fitted, context_of(TOWNS, [-9] * len(TOWNS)), 2)[:, 0]
    return {town for town, is_far in zip(TOWNS, far, strict=True) if not is_far} - {"nowhere"}


@pytest.mark.parametrize(
    ("tag", "used_in", "expected"),
    [
        ("highlands", ["Inverness"] * 3, {"Inverness"}),
        ("scotland", ["Inverness"], {"Inverness", "Dumfries"}),
        ("turkey", ["Istanbul"], {"Istanbul", "Van"}),
        ("Nepal", ["nowhere"], {"Namche"}),
        ("Places|UK|Reading", ["nowhere"], {"Reading"}),
    ],
)
def test_a_places_tag_stays_near_it(tag, used_in, expected):
    assert allowed(tag, used_in) == expected


@pytest.mark.parametrize(
    ("tag", "used_in"),
    [
        ("turkey", ["nowhere"]),
        ("turkey", ["Inverness", "Namche", "Istanbul"]),
        ("reading", ["Reading"] * 3),
        ("Mountains", ["Inverness"] * 9),
        ("People|Paris", ["nowhere"]),
        ("highlands", ["Inverness", "Inverness", "Namche"]),
    ],
)
def test_any_other_tag_goes_anywhere(tag, used_in):
    assert len(allowed(tag, used_in)) == len(TOWNS) - 1


def test_a_tag_of_home_may_travel():
    assert "Namche" in allowed("grandma", ["Inverness"] * 6, [0, 40, 80, 120, 160, 200])


def test_an_image_without_gps_is_where_the_owner_was_that_day():
    context = context_of(["Inverness"] * 3 + ["Namche"], [0, 0, 0, 50])
    meant, tags = meanings.of_tags(["highlands"], None, context), types.as_tags(np.ones((3, 1)))
    fitted = areas.fit(
        Training({}, tags, ("highlands",), 0, None, context[:3], context, None, meant)
    )
    far = areas.is_far(fitted, context_of(["nowhere"] * 3, [0.2, 50.2, 70]), 1)
    assert far.ravel().tolist() == [False, True, False]


def test_seasons_are_by_hemisphere():
    times = ["2020-12-24", "2020-12-24", "1965-04-01", "2021-10-01", "NaT"]
    context = types.as_context({"time": times, "latitude": [48, -34, 9, -1, 5]}, 5)
    labels = groups.FACTORS["season"].labels(context).tolist()
    assert labels == ["winter", "summer", "spring", "spring", ""]
