"""Batched decoding: each image's likeliest sequence, and each tag's probability of appearing.

Both grow a beam of prefixes that never repeat a tag. Known tags are not fed as a prefix, which
would make a rare-first model skip the rarer missing ones. They are a condition: only sequences
that hold them all count, wherever the model puts them.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from tagjax.errors import check_count
from tagjax.methods.ria.network import Decoder
from tagjax.methods.ria.recurrence import Carry
from tagjax.numerics import sharding

_NEGLIGIBLE = 8.0  # A prefix this far below the likeliest, in log probability, is not grown.
_TINY = 1e-30


class Condition(NamedTuple):
    """The constraints on each image's sequence."""

    known: Array  # [q, n]; the tags that it must hold.
    # [q, n]; each tag's unconditional log probability of appearing. A prefix's score includes this
    # estimate for each known tag that it has yet to emit, or the beam would favour putting it off.
    log_prior: Array
    ranks: Array  # [n]; the training order. A known tag cannot follow a tag of higher rank.
    min_tags: Array  # [q]; the fewest new tags.
    max_tags: Array  # [q]; the most. It is 0 for padding.

    @classmethod
    def free(cls, n: int, max_tags: Array) -> "Condition":
        """No known tags among the n, and up to `max_tags` [q] new ones."""
        zeros = jnp.zeros((len(max_tags), n))
        return cls(zeros > 0, zeros, jnp.zeros(n, int), jnp.zeros_like(max_tags), max_tags)


class _Beam(NamedTuple):
    """Prefixes, [q, width, ...]."""

    carry: Carry
    logits: Array  # [q, width, n + 1]; the next token's logits.
    emitted: Array  # [q, width, n]; each tag's probability when it was emitted, or 0.
    tokens: Array  # [q, width, length]; the first tags in order, and then STOP.
    score: Array  # The log probability, plus the log priors of the pending known tags.
    active: Array


class _BeamSearch(NamedTuple):
    decoder: Decoder
    condition: Condition

    def start(self, features: Array, width: int, length: int = 0) -> _Beam:
        """The beam after START. It will record the order of the first `length` tags."""
        count, n = self.condition.known.shape
        carry, logits = jax.tree.map(
            lambda x: jnp.repeat(x[:, None], width, axis=1), self.decoder.start(features)
        )
        first = jnp.broadcast_to(jnp.arange(width) == 0, (count, width))
        return _Beam(
            carry,
            logits,
            jnp.zeros((count, width, n), logits.dtype),
            jnp.full((count, width, length), n, jnp.int32),
            jnp.where(first, 0, -jnp.inf).astype(logits.dtype),
            first & (self.condition.max_tags > 0)[:, None],
        )

    def finish(self, beam: _Beam) -> _Beam:
        """The beam once every prefix has ended, with the best first."""
        return jax.lax.while_loop(
            lambda beam: beam.active.any(),
            lambda beam: self.select(beam, *self.expand(beam))[0],
            beam,
        )

    def expand(self, beam: _Beam) -> tuple[Array, Array]:
        """Each next token's log probability, and the score it leads to."""
        known, log_prior, ranks, min_tags, _ = self.condition
        present = beam.emitted > 0
        may_stop = self._new_tags(beam.emitted) >= min_tags[:, None]
        log_p = jax.nn.log_softmax(beam.logits, where=_append(~present, may_stop))

        pending = known[:, None] & ~present
        next_pending = jnp.where(pending, ranks[None, None], len(ranks)).min(axis=2, keepdims=True)
        allowed = _append(ranks[None, None] <= next_pending, ~pending.any(axis=2))
        resolved = _append(jnp.where(pending, log_prior[:, None], 0), jnp.zeros_like(beam.score))
        scores = jnp.where(allowed, beam.score[..., None] + log_p - resolved, -jnp.inf)
        # A prefix that has ended has one continuation: STOP again, at no cost.
        ended = _append(jnp.full_like(beam.emitted, -jnp.inf), beam.score)
        return log_p, jnp.where(beam.active[..., None], scores, ended)

    def select(
        self, beam: _Beam, log_p: Array, scores: Array, floor: Array | float = -jnp.inf
    ) -> tuple[_Beam, Array]:
        """The best continuations as the next beam, and their places in the flattened `scores`.

        Only those above `floor` [q, 1] stay active.
        """
        count, width, choices = scores.shape
        score, places = jax.lax.top_k(scores.reshape(count, -1), width)
        parent, token = jnp.divmod(places, choices)
        images = jnp.arange(count)[:, None]
        carry, emitted, tokens = jax.tree.map(
            lambda x: x if width == 1 else x[images, parent],
            (beam.carry, beam.emitted, beam.tokens),
        )
        is_next = (emitted > 0).sum(axis=2, keepdims=True) == jnp.indices(tokens.shape)[2]
        tokens = jnp.where(is_next, token[..., None], tokens)
        p = jnp.maximum(jnp.exp(log_p[images, parent, token]), _TINY)
        emitted = jnp.where(
            token[..., None] == jnp.arange(choices - 1)[None, None], p[..., None], emitted
        )
        room = self._new_tags(emitted) < self.condition.max_tags[:, None]
        active = (token < choices - 1) & (score > floor) & room
        carry, logits = self._advance((carry, jnp.zeros_like(beam.logits)), token, active)
        return _Beam(carry, logits, emitted, tokens, score, active), places

    def _new_tags(self, emitted: Array) -> Array:
        return ((emitted > 0) & ~self.condition.known[:, None]).sum(axis=2)

    def _advance(self, arrays: tuple[Carry, Array], token: Array, active: Array) -> Any:
        """The carry and logits one step on, a tile at a time. Only active prefixes cost time."""
        rows, count = active.size, active.sum()
        large = sharding.rows_per_call(64, 1024)  # Large tiles, then small ones for the rest.
        small = -(-large // 4)
        (chosen,) = jnp.nonzero(active.ravel(), size=rows + large, fill_value=rows)

        def one_tile(size: int, state: tuple[Array, Any]) -> tuple[Array, Any]:
            done, arrays = state
            picked = jax.lax.dynamic_slice_in_dim(chosen, done, size)
            new = self.decoder.step(*jax.tree.map(lambda x: x[picked], (arrays[0], token.ravel())))
            return done + size, jax.tree.map(
                lambda a, b: a.at[picked].set(b, mode="drop"), arrays, new
            )

        def more_than(remainder: int, state: tuple[Array, Any]) -> Array:
            return count - state[0] > remainder

        state = jnp.int32(0), jax.tree.map(lambda x: x.reshape(rows, *x.shape[2:]), arrays)
        for size, remainder in ((large, large - small), (small, 0)):
            state = jax.lax.while_loop(
                functools.partial(more_than, remainder), functools.partial(one_tile, size), state
            )
        return jax.tree.map(lambda x: x.reshape(*active.shape, *x.shape[1:]), state[1])


@functools.partial(jax.jit, static_argnames=("beam", "max_tags"))
def decode(decoder: Decoder, features: Array, *, beam: int = 1, max_tags: int = 20) -> Array:
    """Each image's tags in the order emitted, then STOP to the end: [batch, max_tags].

    Args:
        decoder: The module. With n tags, STOP is n.
        features: [batch, dim]
        beam: The prefixes kept. 1 is the paper's greedy decoding, equation 1, with no tag repeated.
        max_tags: The most tags for an image.
    """
    check_count("beam", beam)
    check_count("max_tags", max_tags)
    search = _BeamSearch(decoder, Condition.free(decoder.tags, jnp.full(len(features), max_tags)))
    return search.finish(search.start(features, beam, max_tags)).tokens[:, 0]


def likeliest(decoder: Decoder, features: Array, condition: Condition, width: int = 1) -> Array:
    """The best sequence under `condition` in a beam of `width`.

    Returns [q, n]: for each tag in the sequence its probability when emitted, and 0 for the rest.
    """
    search = _BeamSearch(decoder, condition)
    return search.finish(search.start(features, width)).emitted[:, 0]


def marginals(decoder: Decoder, features: Array, condition: Condition, width: int) -> Array:
    """Each tag's probability of appearing in the sequence, [q, n].

    Every continuation that leaves the beam, by STOP or by being pruned, ends there and counts with
    its own weight. So no probability is lost, every tag gets a share, and with a beam that is wide
    enough the sum is exact to within the prefixes too unlikely to grow.
    """
    search = _BeamSearch(decoder, condition)

    def step(state: tuple[_Beam, Array, Array]) -> tuple[_Beam, Array, Array]:
        beam, log_mass, log_total = state
        log_p, scores = search.expand(beam)
        peak = jnp.maximum(scores.max(axis=(1, 2)), log_total)[:, None]
        unended = scores.at[..., -1].set(-jnp.inf)
        grown, places = search.select(beam, log_p, unended, floor=peak - _NEGLIGIBLE)
        stays = grown.active

        leaving = jnp.exp(scores - peak[..., None]).reshape(len(scores), -1)
        leaving = leaving.at[jnp.arange(len(scores))[:, None], places].multiply(~stays * 1.0)
        leaving = leaving.reshape(scores.shape)
        by_prefix = leaving.sum(axis=2, keepdims=True)
        mass = (leaving[..., :-1] + by_prefix * (beam.emitted > 0)).sum(axis=1)
        return (
            grown._replace(score=jnp.where(stays, grown.score, -jnp.inf)),
            jnp.logaddexp(log_mass, jnp.log(mass) + peak),
            jnp.logaddexp(log_total, jnp.log(by_prefix.sum(axis=(1, 2))) + peak[:, 0]),
        )

    zero_mass = jnp.full(condition.known.shape, -jnp.inf, features.dtype)
    start = search.start(features, width), zero_mass, zero_mass[:, 0]
    _, log_mass, log_total = jax.lax.while_loop(lambda state: state[0].active.any(), step, start)
    return jnp.minimum(jnp.exp(log_mass - log_total[:, None]), 1)


def _append(by_tag: Array, for_stop: Array) -> Array:
    return jnp.concatenate([by_tag, for_stop[..., None]], axis=-1)
