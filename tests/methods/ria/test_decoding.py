"""Decoding, against every sequence over a vocabulary of four, as PyTorch's LSTM scores them."""

import functools

import jax
import numpy as np
import pytest
import torch

from tagjax import types
from tagjax.methods.contract import Query
from tagjax.methods.ria import decoding, inference, options, steps
from tagjax.methods.ria.weights import weights_of
from tagjax.numerics import sharding
from tagjax.numerics.projection import Scaling
from tests.peers import ria_peer

N = 4
Options = functools.partial(options.Options, hidden=8, embedding=4)
DECODER = jax.jit(steps.Architecture.of(Options(), 3, N).new)(jax.random.key(1))
WEIGHTS = {name: 2 * np.asarray(array) for name, array in weights_of(DECODER).items()}
FEATURES = np.random.default_rng(0).normal(size=(12, 3)).astype(np.float32)
AS_IS = Scaling(np.zeros(3, np.float32), np.ones(3, np.float32))
STATE = inference.State(None, AS_IS, WEIGHTS, np.zeros(N, int), np.array([1, 1, 9, 9]), N)
PEER = ria_peer.Annotator(WEIGHTS).eval()
WIDE = Options(decoding="beam", beam=72)  # There are 65 sequences.


@functools.cache
@torch.inference_mode()
def following(image, prefix):
    """The next token's probabilities."""
    start = PEER.start(torch.tensor(FEATURES[[image]]))
    logits = PEER.logits(PEER.lstm(PEER.embed(torch.tensor([[N, *prefix]])), start)[0][0, -1])
    logits[list(prefix)] = -torch.inf
    return logits.softmax(0).numpy()


def every_sequence(image, prefix=(), p=1.0):
    yield prefix, p * following(image, prefix)[N]
    for tag in set(range(N)) - set(prefix):
        yield from every_sequence(image, (*prefix, tag), p * following(image, prefix)[tag])


def query(*known):
    tags = np.zeros((len(FEATURES), N))
    tags[:, known] = 1
    return Query({"features": FEATURES}, types.as_tags(tags), np.full(len(FEATURES), -1))


def sets(found):
    return [set(tags.tolist()) for tags in found.tags]


@pytest.mark.parametrize("known", [(), (2,), (0, 3)])
def test_scores_are_the_probabilities_of_appearing_given_the_known_tags(known):
    for image, ours in enumerate(inference.score(STATE, WIDE, query(*known))):
        fitting = {tags: p for tags, p in every_sequence(image) if set(known) <= set(tags)}
        exact = [sum(p for tags, p in fitting.items() if t in tags) for t in range(N)]
        np.testing.assert_allclose(ours, np.divide(exact, sum(fitting.values())), atol=5e-3)


@pytest.mark.parametrize("weight", [0.0, 0.3])
def test_known_weight_takes_a_geometric_mean_with_the_unconditional_probability(weight):
    given, without = (inference.score(STATE, WIDE, query(*known)) for known in ((2,), ()))
    ours = inference.score(STATE, Options(beam=72, known_weight=weight), query(2))
    np.testing.assert_allclose(ours, given**weight * without ** (1 - weight), rtol=1e-5)
    assert np.abs(ours - given).max() > 0.05


def test_a_tag_that_ranks_before_a_known_one_can_be_found_but_not_the_wrong_way_round():
    ordered = STATE._replace(ranks=np.arange(N))
    for image, ours in enumerate(inference.score(ordered, WIDE, query(2))):
        fitting = {t: p for t, p in every_sequence(image) if 2 in t and 3 not in t[: t.index(2)]}
        exact = [sum(p for tags, p in fitting.items() if t in tags) for t in range(N)]
        np.testing.assert_allclose(ours, np.divide(exact, sum(fitting.values())), atol=5e-3)


def test_a_narrow_beam_gives_a_lower_bound_that_leaves_no_tag_at_zero():
    narrow = inference.score(STATE, Options(beam=2), query())
    assert (narrow > 0).all() and (narrow <= inference.score(STATE, WIDE, query()) + 1e-5).all()


@pytest.mark.parametrize("known", [(), (1,)])
def test_a_wide_beam_finds_the_likeliest_sequence(known):
    found = sets(inference.choose(STATE, WIDE, query(*known), None, 20))
    for image, ours in enumerate(found):
        fitting = {tags: p for tags, p in every_sequence(image) if set(known) <= set(tags)}
        assert ours == set(max(fitting, key=fitting.get)) - set(known)


@pytest.mark.parametrize("most", [1, 2, 20])
@pytest.mark.parametrize("tile", [5, 64])
def test_greedy_decoding_matches_pytorchs(most, tile, monkeypatch):
    monkeypatch.setattr(sharding, "rows_per_call", lambda *_: tile)
    monkeypatch.setattr(
        decoding, "likeliest", functools.partial(decoding.likeliest)
    )  # Traced anew.
    theirs = [set(np.flatnonzero(row)) for row in PEER.greedy(torch.tensor(FEATURES), most).numpy()]
    assert sets(inference.choose(STATE, Options(), query(), None, most)) == theirs
    assert len(set(map(len, theirs))) > 1 or most == 1


def test_exactly_k_goes_on_past_stop():
    for image, ours in enumerate(sets(inference.choose(STATE, Options(), query(), 3, 20))):
        prefix = ()
        for _ in range(3):
            prefix += (int(following(image, prefix)[:N].argmax()),)
        assert ours == set(prefix)


def test_marginal_decoding_lowers_the_threshold_for_rare_tags():
    marginal = Options(decoding="marginal", beam=72, threshold=0.6, rarity=0.5)
    thresholds = 0.6 * np.sqrt(np.array([1, 1, 9, 9]) / 5)
    ratios = inference.score(STATE, marginal, query()) / thresholds
    expected = [{*np.flatnonzero(row >= 1), row.argmax()} for row in ratios]
    assert sets(inference.choose(STATE, marginal, query(), None, 20)) == expected
