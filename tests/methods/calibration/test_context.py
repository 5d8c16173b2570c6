"""What a calibration makes of context, on a generated library of six trips and a new one."""

import itertools

import numpy as np
import pytest
from scipy import optimize, special, stats

import tagjax
from tagjax import InputError, types
from tagjax.io.storage import model_files
from tagjax.methods.calibration.context import explanations, groups, likelihoods

TRIP = np.arange(210) // 30
NEW, UNTAGGED = TRIP == 6, np.arange(210) % 5 == 0
PLACES, NIKON, GREY = slice(4, 10), 10, 11
NAMES = ["dog", "cat", "car", "tree", *(f"place {i}" for i in range(6)), "nikon", "bw"]


@pytest.fixture(scope="module")
def library():
    """Each trip has a look of its own, and the new one looks like the first."""
    rng = np.random.default_rng(0)
    subjects, is_grey = rng.random((210, 4)) < 0.25, rng.random(210) < 0.12
    subjects[:, 0] &= TRIP % 6 == 0  # Only one tagged trip has dogs.
    looks = np.hstack([2 * subjects, np.eye(6)[TRIP % 6]]) @ rng.normal(size=(10, 24))
    features = looks + 0.5 * rng.normal(size=looks.shape)
    fits = np.column_stack([subjects, np.eye(7)[TRIP, :6], TRIP < 3, is_grey]) > 0
    given = fits & (rng.random(fits.shape) < 0.75) & ~(NEW | UNTAGGED)[:, None]
    context = types.as_context(
        {
            "time": np.datetime64("2020-01-01T12", "h") + 2400 * TRIP + rng.integers(0, 90, 210),
            "latitude": 10 * TRIP + rng.normal(0, 0.05, 210),
            "longitude": 179.99 + rng.normal(0, 0.05, 210),
            "camera": np.where(NEW, "Phone", np.where(TRIP < 3, "NIKON D90", "Canon")),
            "folder": TRIP,
            "color": np.where(is_grey, "grey", "color"),
        },
        210,
    )
    model = tagjax.fit("blend", features, given, NAMES, context=context)
    return model, features, fits, given, context


def mask(suggestions):
    return np.array([np.isin(np.arange(len(NAMES)), tags) for tags in suggestions.tags])


def test_it_tells_what_explains_each_tag(library):
    kinds = [explanations.KINDS[x] for x in library[0].calibration.context.kinds.argmax(axis=1)]
    assert kinds[:4] == ["looks"] * 4 and kinds[NIKON:] == ["gear", "pixels"]
    assert set(kinds[PLACES]) <= {"event", "place"}


def test_a_tag_spreads_where_it_is_true_and_nowhere_else(library):
    model, _, fits, given, _ = library
    suggested = mask(tagjax.complete(model))
    np.testing.assert_array_equal(suggested[:, 4:], (fits & ~given)[:, 4:])
    assert suggested[NEW, :4][fits[NEW, :4]].mean() > 0.8
    assert suggested[NEW, 0][fits[NEW, 0]].mean() > 0.6


def test_images_with_no_context_are_scored_by_their_looks_as_before(library):
    model, features, _, given, _ = library
    plain = tagjax.score(tagjax.fit("blend", features, given, NAMES), features)
    assert plain[NEW, 4].mean() > 0.5  # It looks like the first trip.
    for context in (None, types.no_context(210), {"folder": ["unsorted"] * 210}):
        np.testing.assert_allclose(tagjax.score(model, features, context=context), plain, atol=1e-5)
    assert tagjax.fit("blend", features, given, context={}).calibration.context is None


@pytest.mark.parametrize("field", ["time", "folder"])
def test_an_image_that_lacks_gps_and_camera_is_where_its_trip_is(library, field):
    model, features, fits, _, context = library
    found = tagjax.predict(model, features[~NEW], context={field: context[field][~NEW]})
    np.testing.assert_array_equal(mask(found)[:, 4:GREY], fits[~NEW, 4:GREY])


def test_a_known_camera_in_a_known_place_on_a_new_trip(library):
    model, features, _, _, context = library
    again = context[[100]].copy()
    again["time"], again["folder"], again["camera"] = "2030-01-01", "new", "NIKON D90"
    scores = tagjax.score(model, features[[100]], context=again)[0]
    assert scores[NIKON] > 0.8 and scores[4 + 3] > 0.25 > np.delete(scores[PLACES], 3).max()


def test_order_folder_names_and_saving_change_nothing(library, tmp_path):
    model, features, _, given, context = library
    order, renamed = np.random.default_rng(0).permutation(210), context.copy()
    renamed["folder"] = [f"{9 - trip}é" for trip in TRIP]
    other = tagjax.fit("blend", features[order], given[order], NAMES, context=renamed[order])
    tagjax.save(other, tmp_path, context=True)
    scores = tagjax.score(tagjax.load(tmp_path))
    np.testing.assert_allclose(scores, tagjax.score(model)[order], atol=2e-3)


def test_a_saved_model_holds_no_place_and_suggests_none_from_looks(library, tmp_path):
    model, features, fits, *_ = library
    tagjax.save(model, tmp_path)
    header, arrays = model_files.read(tmp_path)
    assert "context" not in header and not [name for name in arrays if "/context/" in name]
    suggested = mask(tagjax.predict(tagjax.load(tmp_path), features[NEW]))
    assert not suggested[:, 4:].any() and suggested[:, :4][fits[NEW, :4]].mean() > 0.8


@pytest.mark.parametrize(
    ("context", "cause"),
    [
        ({"lattitude": [0.0] * 3}, "latitude"),
        ({"camera": ["a"]}, "camera has 1"),
        ({"time": ["noon"] * 3}, "time cannot be read"),
        (np.zeros((3, 2)), "mapping"),
    ],
)
def test_a_bad_context_is_named(context, cause):
    with pytest.raises(InputError, match=cause):
        tagjax.fit("lsr_tag", None, np.eye(3), context=context)


def test_a_trip_ends_at_a_gap_or_after_thirty_days():
    days = np.array([0, 1, 2, 6, 7, *range(20, 60)])
    context = types.as_context({"time": np.datetime64("2020-01-01") + days}, len(days))
    assert np.bincount(groups.events(context, context)).tolist() == [3, 2, 30, 10]


def test_the_likelihoods_are_the_sum_over_all_sets_of_groups():
    group, event = np.repeat([0, 0, 1, 2], 5), np.repeat([0, 1, 1, 2], 5)
    tags = np.zeros((20, 2))
    tags[[0, 1, 2, 3, 6, 7, 12], 0] = tags[15:, 1] = 1
    found = likelihoods.of_groups(types.as_tags(tags), group, event)
    rates, shares = likelihoods._RATES[:, None].astype(float), likelihoods._SHARES[None]
    for tag, column in enumerate(tags.T):
        uses, stray = column.reshape(4, 5).sum(axis=1), 0.01 * column.mean()
        cells = [
            stats.betabinom.pmf(k, 5, 10 * rates, 10 * (1 - rates)) / special.comb(5, k)
            for k in uses
        ]
        cells = [0.15 + 0.85 * cell / stray**k for cell, k in zip(cells, uses, strict=True)]
        terms = {}
        for on in itertools.product((0, 1), repeat=3):
            ratio = np.prod([cell ** on[g] for cell, g in zip(cells, group[::5], strict=True)], 0)
            prior = shares ** sum(on) * (1 - shares) ** (3 - sum(on))
            terms[on] = (np.exp(likelihoods._log_priors()[0]).reshape(-1, 7) * prior * ratio).sum()
        total = sum(terms.values())
        assert found.throughout[tag] == pytest.approx(np.log(total), abs=1e-3)
        last_used = 1 + tag
        posterior = sum(term for on, term in terms.items() if on[last_used]) / total
        assert found.membership[last_used, tag] == pytest.approx(posterior, abs=1e-3)


def test_a_long_exposure_and_a_season_do_not_spread_by_place(library):
    _, features, _, given, context = library
    rng, context, given = np.random.default_rng(1), context.copy(), given.copy()
    is_long = (rng.random(210) < 0.6) & np.isin(TRIP, (1, 6))
    context["exposure"] = np.where(is_long, 8, 1 / 200)
    given[:, NIKON], given[:, GREY] = (x & given.any(axis=1) for x in (is_long, TRIP == 0))
    names = [*NAMES[:NIKON], "long exposure", "winter"]
    model = tagjax.fit("blend", features, given, names, context=context)
    np.testing.assert_array_equal(mask(tagjax.complete(model))[:, NIKON], is_long > given[:, NIKON])
    in_july = context[:30].copy()
    in_july["time"], in_july["latitude"] = "2024-07-01", abs(in_july["latitude"])
    assert not mask(tagjax.predict(model, features[:30], context=in_july))[:, GREY].any()


@pytest.mark.parametrize("spread", [0.5, 3, 8])
def test_each_cell_takes_its_best_offset(spread):
    rng = np.random.default_rng(0)
    cells, logits = rng.integers(40, size=300), spread * rng.normal(size=(300, 2)) - 4
    given = rng.random((300, 2)) < special.expit(logits / spread + 4 / spread - 1)

    def best(slope, tag, cell):
        signs, x = 2 * given[cells == cell, tag] - 1, slope * logits[cells == cell, tag]
        loss = lambda offset: np.logaddexp(0, -signs * (x + offset)).sum()  # noqa: E731
        return -optimize.minimize_scalar(loss, bounds=(-80, 80)).fun

    each = np.array(
        [[sum(best(s, tag, x) for x in range(40)) for tag in (0, 1)] for s in (0, 0.5, 1)]
    )
    pairs = np.nonzero(np.ones_like(given))
    found = likelihoods.within_cells(types.as_tags(given), cells, pairs, logits[pairs])
    np.testing.assert_allclose(found, np.logaddexp(*each[1:] - each[0]) - np.log(2), atol=0.01)
