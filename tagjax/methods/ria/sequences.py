"""Tag sets -> ordered sequences -> batches with next to no padding.

With n tags, token n is START as an input and STOP as a target.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tagjax import types
from tagjax.errors import check_choice
from tagjax.methods.ria.recurrence import Packing
from tagjax.numerics.sparse import pad_rows


class Batches(NamedTuple):
    """Some batches of one shape, each with its longest sequence first."""

    rows: np.ndarray  # [batches, size]; which images.
    targets: np.ndarray  # [batches, size, steps]; a row of -1 is padding.


def ordered_tags(
    tags: types.TagsLike,
    order: str = "rare_first",
    vocabulary: Sequence[str] | None = None,
    seed: int = 0,
) -> np.ndarray:
    """The targets of `loss`: each image's tags in order, then STOP to the end, [m, longest + 1].

    Args:
        tags: Zeros and ones [m, n].
        order: One of the paper's: "rare_first", "frequent_first", "dictionary" or "random".
        vocabulary: The tags' names, for "dictionary". Without it, a tag's name is its index.
        seed: For "random".
    """
    check_choice("order", order, ("rare_first", "frequent_first", "dictionary", "random"))
    matrix = types.as_tags(tags)
    names = list(map(str, range(matrix.shape[1]) if vocabulary is None else vocabulary))
    types.check_same("tags", tags=matrix.shape[1], vocabulary=len(names))
    return sequences(matrix, tag_ranks(order, matrix, names), np.random.default_rng(seed))


def tag_ranks(order: str, tags: types.Tags, vocabulary: Sequence[str]) -> np.ndarray:
    """Each tag's place in the order, [n]. In the orders that are random, all tags tie."""
    frequencies = types.frequencies(tags)
    if order == "dictionary":
        # Without a vocabulary the names are indices, where 2 comes before 10.
        keys = [
            (name.zfill(20) if name.isdecimal() else name.casefold(), name) for name in vocabulary
        ]
        return np.argsort(sorted(range(len(keys)), key=keys.__getitem__))
    if order in ("rare_first", "frequent_first"):
        sign = 1 if order == "rare_first" else -1
        return np.argsort(np.argsort(sign * frequencies, kind="stable"))
    return np.zeros_like(frequencies)


def sequences(tags: types.Tags, ranks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each image's tags by rank, with ties at random, then STOP to the end: [m, longest + 1]."""
    counts = types.counts(tags)
    rows = np.repeat(np.arange(len(counts)), counts)
    ordered = tags.indices[np.lexsort((rng.random(tags.nnz), ranks[tags.indices], rows))]
    return pad_rows(ordered.astype(np.int32), counts, counts.max() + 1, fill=tags.shape[1])


def batches(
    sequences: np.ndarray, stop: int, size: int, rng: np.random.Generator
) -> tuple[Batches, Packing]:
    """One epoch's batches of at most `size` images, and their bounds. `stop` is the token n.

    The images are dealt out by length, so that the same tight widths fit every batch.
    """
    lengths = (sequences != stop).sum(axis=1) + 1
    count, steps = -(-len(lengths) // size), lengths.max()
    needed = -(-(lengths[:, None] > np.arange(steps)[None]).sum(axis=0) // count)
    unit = np.where(needed > 4, max(needed[0] // 8, 4), 4)  # Steps of equal width share a scan.
    widths = np.minimum(-(-needed // unit) * unit, needed[0])
    dealt = np.full(needed[0] * count, -1, np.int32)
    dealt[: len(lengths)] = np.lexsort((rng.random(len(lengths)), -lengths))
    rows = dealt.reshape(-1, count).T[rng.permutation(count)]

    # The bound is what a batch is likely to need, so that every epoch has the same one.
    p = 1 - (1 - 1 / count) ** np.bincount(sequences.ravel())  # That a token is in a batch.
    likely = p.sum() + 3.5 * np.sqrt(p @ (1 - p))
    distinct = max(int(likely), *(len(np.unique(sequences[each])) for each in rows))
    targets = np.where(rows[..., None] < 0, -1, sequences[rows, :steps])
    packing = Packing(tuple(widths.tolist()), min(-(-distinct // 16) * 16, stop + 1))
    return Batches(rows.clip(0), targets), packing
