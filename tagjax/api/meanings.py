"""Which tags' names are everyday words, which are places, and which are people."""

import functools
from collections.abc import Sequence

import numpy as np
import safetensors.numpy

from tagjax.io import gazetteer, vocabularies
from tagjax.methods.calibration.names import Everyday
from tagjax.methods.contract import Meaning
from tagjax.numerics.projection import normalize_rows
from tagjax.types import Context

_SHIPPED = "siglip2_base", "siglip_base"  # The backbones that the starter's embeddings are of.
_SAME_NETWORK = 0.5  # Any two of its words have a cosine of about .8, and with another's about 0.
SAME_THING = 0.55  # For `Everyday.nearest`: the cosine from which two words are of one thing.
_PEOPLE_HEADINGS = {"people", "person", "family", "friends", "faces", "names", "who"}
_PLACE_HEADINGS = {"place", "location", "country", "city", "where", "geography"}
# Countries and large cities that are as often something else, or someone.
_AMBIGUOUS = {
    *("turkey", "china", "chad", "jordan", "georgia", "guinea", "jersey", "reunion", "chile"),
    *("panama", "phoenix", "sofia", "sydney", "adelaide", "santiago", "salvador", "rosario"),
}


@functools.cache
def starter_words(backbone: str | None) -> np.ndarray | None:
    """The embeddings [k, dim] of the starter vocabulary's last levels, if they are shipped.

    They are `embed_words` of those levels in lower case, in float16, as the array "words".
    """
    if (name := (backbone or "").removesuffix("_quick")) not in _SHIPPED:
        return None
    path = vocabularies.STARTER.with_name(f"{name}.safetensors")
    return safetensors.numpy.load_file(path)["words"].astype(np.float32)


def everyday_words(words: np.ndarray) -> Everyday | None:
    """The `starter_words` of the network that gave `words` [n, dim], which need not say which."""
    named = normalize_rows(words[words.any(axis=1)])
    for shipped in map(starter_words, _SHIPPED if len(named) else ()):
        assert shipped is not None
        mean = normalize_rows(shipped).mean(axis=0)
        if len(mean) == words.shape[1] and (named @ mean).mean() > _SAME_NETWORK:
            return Everyday(shipped, np.array(vocabularies.are_broad()))
    return None


def is_person(tag: str) -> bool:
    """Whether a tag is filed as someone's name, which says nothing of how they look."""
    parents = {level.strip() for level in tag.casefold().split("|")[:-1]}
    return (
        bool(parents & _PEOPLE_HEADINGS) and vocabularies.stem(tag) not in vocabularies.everyday()
    )


def of_tags(
    vocabulary: Sequence[str], words: np.ndarray | None, context: Context | None
) -> list[Meaning]:
    """What each tag's name says. Places are looked up only if some image has a position."""
    is_like = np.zeros(len(vocabulary), bool)
    if words is not None and (everyday := everyday_words(words)) is not None:
        is_like = everyday.nearest(words, SAME_THING) >= 0
    levels = [name.replace("_", " ").split("|") for name in vocabulary]
    has_gps = context is not None and np.isfinite(context["latitude"]).any()
    found = gazetteer.named([x[-1] for x in levels]) if has_gps else [[]] * len(levels)
    headings, result = set(map(vocabularies.stem, _PLACE_HEADINGS)), []
    for (*parents, leaf), places, like in zip(levels, found, is_like, strict=True):
        is_listed = vocabularies.stem(leaf) in vocabularies.everyday()
        is_famous = any(x.is_famous for x in places) and leaf.casefold() not in _AMBIGUOUS
        is_filed = not headings.isdisjoint(map(vocabularies.stem, parents))
        is_place = is_filed if parents or is_listed else is_famous
        result.append(
            Meaning(is_listed or (like and not places), [x.points for x in places], is_place)
        )
    return result
