import numpy as np
import pytest

import tagjax
from tagjax.io.datasets import sample
from tagjax.io.photos import images

CLEAN = "image,tags\na.jpg,sky;café\nb/c.jpg,1999\nd.jpg,\n"
EXPECTED = {"a.jpg": ["café", "sky"], "b/c.jpg": ["1999"], "d.jpg": []}


def named(collection):
    rows = zip(collection.images, collection.tags.toarray(), strict=True)
    return {name: [collection.vocabulary[t] for t in np.flatnonzero(row)] for name, row in rows}


@pytest.mark.parametrize(
    "data",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        *(CLEAN.replace("\n", end).encode() for end in ("\r\n", "\r", "\n,\n\n")),
        *(CLEAN.replace(",", separator).encode() for separator in ("\t", ";", "|", " , ")),
        b"My photos\n\n" + CLEAN.encode(),
        'Tags;Image\n"sky; cafe\u0301";a.jpg\n1999;b\\c.jpg\n;d.jpg\nSKY;a.jpg'.encode(),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, data):
    (tmp_path / "tags.csv").write_bytes(data)
    assert named(tagjax.read(tmp_path / "tags.csv")) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,words\na.jpg,sky", "no header"),
        ("", "no header"),
        ("image,tags\n", "lists no images"),
        ("image,tags\na.jpg,sky,sea", "line 2: there are more cells"),
        ("image,tags\n\n,sky", "line 3: the image's name is empty"),
        ('image,tags\na.jpg,"sky\nb.jpg,sea', "unexpected end"),
    ],
)
def test_an_ambiguous_table_is_refused(tmp_path, text, message):
    (tmp_path / "tags.csv").write_text(text)
    with pytest.raises(tagjax.InputError, match=message):
        tagjax.read(tmp_path / "tags.csv")


def test_a_folder(tmp_path):
    texts = {"b.txt": "Sky,  new  york\n", "b.JPG.txt": "sea", "sub/a.txt": "sky\r\nsky"}
    texts |= {"sub/f.png": "", "sub/f.txt": "sky"}  # The spelling of the most images wins.
    for name in ("b.JPG", "sub/a.png", "c.gif", ".d.jpg", ".trash/e.jpg", "notes.md", *texts):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(texts.get(name, ""))
    (tmp_path / "sub" / "loop").symlink_to(tmp_path)
    found = named(tagjax.read(tmp_path))
    assert list(found.items()) == [
        ("b.JPG", ["new york", "sea", "sky"]),
        ("c.gif", []),
        ("sub/a.png", ["sky"]),
        ("sub/f.png", ["sky"]),
    ]


def test_a_missing_or_empty_source_is_refused(tmp_path):
    with pytest.raises(tagjax.InputError, match=r"not a folder, a file or a benchmark .*corel5k"):
        tagjax.read("corel")
    with pytest.raises(tagjax.InputError, match="holds no images"):
        tagjax.read(tmp_path)


def test_the_sample_is_small_and_whole():
    clipart = tagjax.read("sample")
    assert sample.PATH.stat().st_size <= 5_000_000
    assert len(clipart) > 1500 and clipart.tags.sum(axis=1).min() == 2
    assert not {"hash", "unsorted"} & set(clipart.vocabulary)
    assert tagjax.embed(clipart).shape == (len(clipart), 768)
    assert max(images.decode(clipart.load(clipart.images[-1]), "", 100).size) <= 112
