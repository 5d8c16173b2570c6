"""What speaks for a tag on a photo: similar photos, the tag's name, other tags, or a fact.

They are evidence from the library that a person can check, and not terms of the model's score.
"""

from typing import Any

import numpy as np

from tagjax import types
from tagjax.api import explanation
from tagjax.library.learning import features
from tagjax.library.review.photos import Photos
from tagjax.library.review.session import Snapshot, is_place
from tagjax.methods.contract import Query

_SHOWN = 3
# A fact speaks for a tag if so many photos that share it have the tag, and so many times as often.
_FACT_USES, _FACT_RATIO = 3, 4


def find(now: Snapshot, image: int, tag: str) -> dict[str, Any]:
    """The reasons for `tag` on the photo with the id `image`."""
    known, photos, (row,) = now.known, now.photos, now.photos.rows([image])
    camera = photos.shown[image].camera if image in photos.shown else {}
    found: dict[str, Any] = {"ids": [], "tags": [], "rank": None, "fact": None, "position": None}
    if is_place(now.library, tag) and "latitude" in camera:
        found["position"] = camera["latitude"], camera["longitude"]
    if row < 0 or (column := known.columns.get(now.library.state.key(tag))) is None:
        return found
    tags, blocks, rows = known.given.maximum(known.answered("yes")), photos.index.features, [row]
    is_tagged = types.counts(tags := types.as_tags(tags)) > 0
    self_index = np.where(is_tagged, np.cumsum(is_tagged) - 1, -1)
    query = Query(types.take(blocks, rows), tags[rows], self_index[rows])
    ((reason,),) = explanation.find(blocks, tags, query, [np.array([column])], _SHOWN)
    return found | {
        "ids": photos.ids[reason.images].tolist(),
        "tags": [known.vocabulary[other] for other in reason.tags if other != column],
        "rank": _rank_by_name(photos, row, known.vocabulary[column]),
        "fact": _fact(photos, row, tags[:, [column]].toarray()[:, 0] > 0, is_tagged),
    }


def _rank_by_name(photos: Photos, row: int, name: str) -> int | None:
    """The photo's place, from 1, among all by how well they match the name, if names are read."""
    settings = photos.embedded.settings
    if (
        not photos.index.features
        or (words := features.words([name], settings.method, settings)) is None
    ):
        return None
    cosines = photos.index.cosines(words)
    return int(np.count_nonzero(cosines > cosines[row])) + 1


def _fact(
    photos: Photos, row: int, has_tag: np.ndarray, is_tagged: np.ndarray
) -> dict[str, Any] | None:
    """What the photo shares, such as its trip, with the photos that most often have the tag."""
    found, others = [], is_tagged & (np.arange(len(has_tag)) != row)
    for name, groups in photos.factors.items():
        sides = others & (groups == groups[row]), others & (groups != groups[row])
        inside, outside = ([int(has_tag[side].sum()), int(side.sum())] for side in sides)
        rates = inside[0] / (inside[1] + 1), (outside[0] + 0.5) / (outside[1] + 1)
        if groups[row] >= 0 and inside[0] >= _FACT_USES and rates[0] >= _FACT_RATIO * rates[1]:
            found.append(
                (
                    rates[0] - rates[1],
                    {"name": name.replace("_", " "), "inside": inside, "outside": outside},
                )
            )
    return max(found, key=lambda each: each[0])[1] if found else None
