"""Damaged files give a result or a named error, and an edit of one loses nothing.

`python -m tests.io.photos.test_fuzz ROUNDS` runs more rounds than the tests do.
"""

import contextlib
import json
import random
import sys
import tempfile
import zlib
from pathlib import Path

import pytest
from PIL import Image

from tagjax import types
from tagjax.errors import InputError
from tagjax.io.collect import tag_key
from tagjax.io.photos import (
    containers,
    context,
    embedded,
    fingerprints,
    folders,
    previews,
    sidecars,
    tag_files,
    tiff,
    xmp,
)
from tagjax.library.catalogue.records import Change
from tagjax.library.writing import places
from tagjax.library.writing.formats import jpeg_edits, keyword_lists, new_sidecars, xmp_edits
from tests.camera_files import dng
from tests.libraries import FIXTURES, MANAGERS, picture, sidecar, subjects
from tests.library.test_embedded import generated
from tests.library.test_upkeep import EVERY_LIST

_PIECES = [b"\0", b"\xff", b"\x7f\xff\xff\xff", bytes(4), b"\xff\xe1", b"\x1c\x02\x19", b"\x80"]
_PIECES += [
    b"<",
    b">",
    b"&",
    b'"',
    b"|",
    b"/",
    b",",
    b"<rdf:li/>",
    b"<!---->",
    b"<?a?>",
    b"9" * 400,
]
_PIECES += [b"[", b"null", b"1e999", b"\n", b"\xe9", b"<a/>", b"&#10;"]
RENAMES, NEW = {"old": "New|name", "sky": None, "paris": "Lyon", "places|paris": "Places|Lyon"}, "é"


def mutated(data, chance):
    for _ in range(chance.choice([1, 1, 2, 5])):
        start, piece = chance.randrange(min(len(data), 2500) + 1), chance.choice(_PIECES)
        if chance.random() < 0.2 and b">" in data[start:]:
            start = data.index(b">", start) + 1
        edits = [(piece, len(piece)), (piece, 0), *[(chance.randbytes(1), 1)] * 2]
        edits += [(b"", chance.choice([1, 9, len(data)])), (data[start : start + 40], 0)]
        piece, size = chance.choice(edits)
        data = data[:start] + piece + data[start + size :]
    return data


def images():
    exif = Image.Exif()
    exif.update({0x9C9E: "sky\0".encode("utf-16-le"), 0x0112: 6, 0x013B: "Me"})
    exif.get_ifd(0x8769).update({0x9003: "2020:01:02 03:04:05", 0x829A: 0.5, 0x9209: 1})
    exif.get_ifd(0x8825).update({1: "S", 2: (1.0, 2.0, 3.0), 3: "W", 4: (4.0, 5.0, 6.0)})
    kinds = ("JPEG", "PNG", "WEBP", "TIFF", "GIF", "AVIF")
    found = [picture(kind, exif=exif.tobytes(), xmp=subjects("old").encode()) for kind in kinds]
    return [*found, dng(picture(), 1, (8, 8)), (FIXTURES / "turned.heic").read_bytes()]


def read(path, data):
    path.unlink(missing_ok=True)
    path.write_bytes(data)
    others = (
        {"sidecars": [path.name]} if sidecars.kind_of(path.name) else {"json_files": [path.name]}
    )
    photo = sidecars.Photo(path.parent, ["a.jpg"], **({} if path.name == "a.jpg" else others))
    json.dumps(
        [folders.read_tags(photo).tags, fields := context.camera_fields(photo)], allow_nan=False
    )
    types.as_context({name: [value] for name, value in fields.items()}, 1)


def check_image(folder, data):
    read(path := folder / "a.jpg", data)
    with contextlib.suppress(*tiff.DAMAGE):
        list(previews.of_jpeg(data))
    with contextlib.suppress(*tiff.DAMAGE, TypeError):
        list(previews.of_raw(data))
    assert list(map(len, fingerprints.take(data))) == [32, 32, 1]
    properties = new_sidecars.of_image(inside := embedded.Contents(path))
    keyword_lists.add(b"", path, [NEW], keyword_lists.Setting([inside.keywords()], (), properties))


def check_jpeg(folder, data):
    with contextlib.suppress(InputError):
        edited = jpeg_edits.edit(data, folder, RENAMES, [NEW], keyword_lists.Setting())
        assert containers.jpeg_pieces(edited)[-1] == containers.jpeg_pieces(data)[-1]
        assert NEW in embedded.Contents(folder, edited).keywords().every
        saved = zlib.decompress(places.packed("jpeg", data, edited))
        assert places.earlier(Change("", "", "jpeg", "", 1, "", b"", ""), saved, edited) == data


def check_xmp(folder, data):
    read(folder / "a.xmp", data)
    with contextlib.suppress(InputError):
        kept = {tag for tag in keyword_lists.held(data, "").every if tag_key(tag) not in RENAMES}
        edited, _ = keyword_lists.add(xmp_edits.rename(data, "", RENAMES), "", [NEW])
        assert kept | {NEW} <= (now := set(xmp.read(edited, "", []))) and "sky" not in now


def check_text(folder, data):
    read(folder / "a.txt", data)
    with contextlib.suppress(InputError):
        kept = {tag for tag in tag_files.read(data, "") if tag_key(tag) not in RENAMES}
        edited, _ = tag_files.add(tag_files.rename(data, "", RENAMES), "", [NEW])
        assert kept <= set(tag_files.read(edited, ""))


TAKEOUT = {"photoTakenTime": {"timestamp": "1560518710"}, "people": [{"name": "Ann"}]}
TAKEOUT |= {"geoData": {"latitude": 48.1, "longitude": 11.5}}
TARGETS = {
    "images": (check_image, lambda: [*images(), *generated().values()]),
    "jpeg": (check_jpeg, lambda: [images()[0], *generated().values()]),
    "xmp": (check_xmp, lambda: [*map(sidecar, MANAGERS), EVERY_LIST.encode()]),
    "text": (check_text, lambda: [b'old, sea,"a, b" ||| sky\r\n', b"sky\nth\xe9\nold\n1,2,3"]),
    "json": (lambda x, data: read(x / "a.json", data), lambda: [json.dumps(TAKEOUT).encode()]),
}


@pytest.mark.parametrize("target", TARGETS)
def test_damage_is_survived(tmp_path, target, rounds=600):
    (check, make), chance = TARGETS[target], random.Random(0)
    seeds = make()
    for _ in range(rounds):
        data = mutated(chance.choice(seeds), chance)
        try:
            check(tmp_path, data)
        except Exception as error:
            error.add_note(f"The file was {data[:3000]!r}")
            raise


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        for name in TARGETS:
            test_damage_is_survived(Path(work), name, int(sys.argv[1]))
