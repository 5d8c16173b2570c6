"""Rebuilds the bundled sample from Debian's openclipart-svg and openclipart-png (1:0.18+dfsg-19).

apt-get install openclipart-svg openclipart-png
python -m experiments.tools.build_sample
"""

import collections
import warnings
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from absl import app, flags
from PIL import Image

import tagjax
from tagjax.io import collect
from tagjax.io.datasets import sample
from tagjax.io.photos import images

_CLIPART = flags.DEFINE_string("clipart", "/usr/share/openclipart", "Holds svg/ and png/.")
_JUNK = {"hash", "unsorted"}
# The first resembles a hate symbol. The second keeps the number of images as it is documented.
_OUT, _IN = "decorations/sunwheel_vikingdread_01.png", "decorations/flourish_two_horizontal_01.png"
_MOST_PER_TAG_SET, _FEWEST_USES, _FEWEST_TAGS = 3, 5, 2


def artists_tags(root: Path) -> Iterator[tuple[str, frozenset[str]]]:
    """Each image's name, and the tags in its SVG's dc:subject."""
    for svg in sorted((root / "svg").rglob("*.svg")):
        name = svg.relative_to(root / "svg").with_suffix(".png").as_posix()
        png = root / "png" / name
        # A link files an image in a second category, and would put it on both sides of a split.
        if png.is_symlink() or not png.is_file():
            continue
        try:
            items = ElementTree.parse(svg).iterfind(".//{*}subject//{*}li")
            Image.open(png).close()
        except (ElementTree.ParseError, Image.DecompressionBombError) as error:
            print(f"Left out {name}: {error}")
            continue
        tags = {" ".join((item.text or "").lower().split()) for item in items}
        yield name, frozenset(tags - _JUNK - {""})


def choose(root: Path) -> dict[str, list[str]]:
    by_tag_set = collections.defaultdict(list)
    for name, tags in artists_tags(root):
        by_tag_set[tags].append(name)
    kept = {name: tags for tags, names in by_tag_set.items() for name in names[:_MOST_PER_TAG_SET]}
    del kept[_OUT]
    kept[_IN] = next(tags for tags, names in by_tag_set.items() if _IN in names)
    uses = collections.Counter(tag for tags in kept.values() for tag in tags)
    tagged = {
        name: sorted(t for t in kept[name] if uses[t] >= _FEWEST_USES) for name in sorted(kept)
    }
    return {name: tags for name, tags in tagged.items() if len(tags) >= _FEWEST_TAGS}


def main(_: list[str]) -> None:
    warnings.simplefilter("ignore", Image.DecompressionBombWarning)
    root = Path(_CLIPART.value)
    tagged = choose(root)
    load = collect.loader(root / "png")
    collection = collect.collect(tagged, load)
    features = tagjax.embed(collection, sample.BACKBONE, dtype="float32")
    thumbnails = [images.thumbnail(load(name), name, side=112, quality=60) for name in tagged]
    sample.write(tagged, thumbnails, features)
    print(f"{collection}, {collection.tags.nnz / len(collection):.1f} an image")
    print(f"{sample.PATH.stat().st_size:,} bytes")


if __name__ == "__main__":
    app.run(main)
