"""A table's file comes back in its own form, with only its tags changed."""

import contextlib
import io
import json
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.chart import BarChart, Reference
from openpyxl.styles import Font

import tagjax
from tagjax.io import collect, sources
from tests.commands import in_tmp_path, read_csv  # noqa: F401
from tests.libraries import fill, tags_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def retagged(source, changes, path=None, **flags):
    """`write`, with changes such as "a+sky b-sea". A tag may be new."""
    changes = changes.split() if isinstance(changes, str) else changes
    pairs = [(x[0], x[1], x[2:]) for x in changes]
    known = tagjax.read(source, **flags).vocabulary
    vocabulary = [*known, *collect.lacking(known, [tag for *_, tag in pairs])]
    photos = tagjax.read(source, vocabulary=vocabulary, **flags)
    tags, keys = photos.tags.toarray(), list(map(collect.tag_key, vocabulary))
    for image, sign, tag in pairs:
        tags["abc".index(image), keys.index(collect.tag_key(tag))] = sign == "+"
    return tagjax.write(photos, tags, path)


def copy_of(data, changes, name="t.csv", **flags):
    retagged(fill(Path(), {name: data}) / name, changes, f"new_{name}", **flags)
    return Path(f"new_{name}").read_bytes()


# A table, its changes, and what it must become.
TEXTS = [
    (
        'Notes\r\nid;file;z;unused;ant;split\r\n007; a ;1;0;0;train\r\n\r\n"8";b;0;0;1;val',
        "a+ant a-z b+new",
        'Notes\r\nid;file;z;unused;ant;split;new\r\n007; a ;0;0;1;train;0\r\n\r\n"8";b;0;0;1;val;1',
    ),
    (
        "filename, Unlabeled, cat, dog\na, 1, 0, 0\nb, 0, 1, 0\n",
        "a+dog b-cat",
        "filename, Unlabeled, cat, dog\na, 0, 0, 1\nb, 1, 0, 0\n",
    ),
    ("image,p,q\na,True,False\n", "a-p a+q", "image,p,q\na,False,True\n"),
    ("image,p,q\na,x,\nb,,\n", "a-p b+q", "image,p,q\na,,\nb,,x\n"),
    ("image,p,q\na,1,-1\nb,-1,1\n", "a-p a+q", "image,p,q\na,-1,1\nb,-1,1\n"),
    ("image,p,q\na,1.0,-1\nb,0.0,0\n", "a-p a+q", "image,p,q\na,0.0,1.0\nb,0.0,0\n"),
    (
        'image,tags,note\na,Sky; sea,"two\nlines"\nb,,=1+1\n',
        "a-sea a+sun b+=2 b+Sky",
        'image,tags,note\na,Sky; sun,"two\nlines"\nb,Sky; =2,=1+1\n',
    ),
    ("image,tags\na,sky\nb,\n", "b+=2", "image,tags\na,sky\nb,'=2\n"),
    (
        'image,tags\na,"sky, R&amp;B"\nb,sky\nc,"sky, sea"',
        "b+R&amp;B",
        'image,tags\na,"sky, R&amp;B"\nb,"sky, R&amp;B"\nc,"sky, sea"',
    ),
    ('id,tags\na,"[0, 0, 1]"\n', "a+0 a-2", 'id,tags\na,"[1, 0, 0]"\n'),
    ("image;tags\na;sky;sea\nb;sky\n", "a-sky b+sea", "image;tags\na;sea\nb;sky;sea\n"),
    ("image,tags,absent\na,sky,sea;sun\n", "a+sea", "image,tags,absent\na,sky;sea,sun\n"),
    (
        "image,tag,by,split\na,sky,Al,train\na,sea,Bo,train\nb,sky,Al,val\nc,sky,Al,val",
        "a-sky b+sea c-sky",
        "image,tag,by,split\na,sea,Bo,train\nb,sky,Al,val\nb,sea,,val\nc,,Al,val",
    ),
    ("image,label\na,cat\nb,dog\n", "a-cat a+dog", "image,label\na,dog\nb,dog\n"),
    (
        "image,tag,present\na,sky,1\na,sea,0\n",
        "a-sky a+sea a+sun",
        "image,tag,present\na,sky,0\na,sea,1\na,sun,1\n",
    ),
    (
        "image,tag1,tag2\na,p,q\nb,q,\n",
        "a+r b+p",
        "image,tag1,tag2,tag3\na,p,q,r\nb,q,p,\n",
    ),
    (
        '{"file":"a","labels":[3,1],"w":1.50}\r\n{"file": "b", "w": 1.50}\r\n',
        "a-3 a+7",
        '{"file":"a","labels":[1,7],"w":1.5}\r\n{"file": "b", "w": 1.50}\r\n',
    ),
    ('{"image": "a"}\n', "a+é", '{"image": "a", "tags": ["é"]}\n'),
]


@pytest.mark.parametrize(("text", "changes", "expected"), TEXTS, ids=range(len(TEXTS)))
def test_only_the_tags_change(text, changes, expected):
    assert copy_of(text, changes).decode() == expected
    assert copy_of(text, "") == text.encode() == Path("t.csv").read_bytes()


NOTATIONS = [
    json.dumps,
    repr,
    lambda tags: repr(tuple(tags)),
    lambda tags: str(np.array(tags)),
    lambda tags: f"c({json.dumps(tags)[1:-1]})" if tags else "character(0)",
    lambda tags: "{" + ",".join(tags) + "}",
    lambda tags: json.dumps({"choices": tags}) if len(tags) > 1 else "".join(tags),
    lambda tags: json.dumps([{"name": tag} for tag in tags]),
    lambda tags: json.dumps({tag: tag in tags for tag in "pqr"}),
    lambda tags: json.dumps({"taxonomy": [[tag] for tag in tags]}),
    ";".join,
]


def listed(spell, **lists):
    cells = {image: spell(list(tags)).replace('"', '""') for image, tags in lists.items()}
    return "image,tags\n" + "".join(f'{image},"{cell}"\n' for image, cell in cells.items())


@pytest.mark.parametrize("spell", NOTATIONS, ids=range(len(NOTATIONS)))
def test_a_list_keeps_its_notation(spell):
    found = copy_of(listed(spell, a="pq", b="p", c=""), "a-p a+r b+q c+r")
    assert found.decode() == listed(spell, a="qr", b="pq", c="r")


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_keeps_its_encoding_and_its_separator(codec):
    found = copy_of("id,labels\na,é 1\nb,1\n".encode(codec), "b+2", tag_separator=" ")
    assert found == "id,labels\na,é 1\nb,1 2\n".encode(codec)


def test_coco_keeps_its_boxes_and_gains_labels():
    box = {"image_id": 5, "category_id": 9, "bbox": [1.5, 2, 3, 4], "segmentation": [[1, 2]]}
    images = [{"id": 5, "file_name": "a"}, {"id": 6, "file_name": "b"}]
    classes = [{"id": 9, "name": "sky"}, {"id": 2, "name": "sea"}]
    coco = {"info": {}, "images": images, "annotations": [box], "categories": classes}
    found = copy_of(json.dumps(coco, indent=1), "a-sky a+sun b+sea", "t.json")
    images[0] |= {"pos_category_ids": [10], "neg_category_ids": [9]}
    images[1] |= {"pos_category_ids": [2]}
    classes.append({"id": 10, "name": "sun"})
    assert found.decode() == json.dumps(coco, indent=1)
    assert tags_of(Path("new_t.json")) == {"a": {"sun"}, "b": {"sea"}}


def test_fiftyones_labels_stay_indices():
    labels = {"classes": ["q", "p"], "labels": {"a": [1], "b": None, "c": [0]}}
    fill(Path(), {"data/a.jpg": b"", "data/b.png": b"", "data/c.jpg": b""})
    found = json.loads(copy_of(json.dumps(labels), "a+q b+r", "labels.json"))
    assert found == {"classes": ["q", "p", "r"], "labels": {"a": [1, 0], "b": [2], "c": [0]}}
    assert tags_of(Path("labels.json")) == {
        "data/a.jpg": {"p"},
        "data/b.png": set(),
        "data/c.jpg": {"q"},
    }


def workbook(*rows):
    book = openpyxl.Workbook()
    book.active.append(["About this book"])
    sheet = book.create_sheet("Labels")
    for row in (["A title"], [], *rows):
        sheet.append(row)
    sheet["B4"].font = Font(bold=True)
    chart = BarChart()
    chart.add_data(Reference(sheet, 2, 4, 2, 5))
    sheet.add_chart(chart, "H1")
    book.save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (
            [("image", "q", "p", "n"), ("a", 1, 0, 7.5), ("b", 0, 0, 8)],
            [("image", "q", "p", "n", "=r"), ("a", 0, 1, 7.5, 0), ("b", 0, 0, 8, 1)],
        ),
        (
            [("image", "tags", "n"), ("a", "q", "=1+1"), ("b", None, 8)],
            [("image", "tags", "n"), ("a", "p", "=1+1"), ("b", "=r", 8)],
        ),
        (
            [("image", "tag"), ("a", "q"), ("b", "q")],
            [("image", "tag"), ("a", "p"), ("b", "q"), ("b", "=r")],
        ),
    ],
)
def test_a_workbook_keeps_all_else(rows, expected):
    before = workbook(*rows)
    after = copy_of(before, "a-q a+p b+=r", "t.xlsx")
    sheet = openpyxl.load_workbook("new_t.xlsx")["Labels"]
    assert list(sheet.values)[2:] == expected and sheet["B4"].font.bold
    assert {x.data_type for row in sheet for x in row if x.value == "=r"} == {"s"}
    old, new = (zipfile.ZipFile(io.BytesIO(data)) for data in (before, after))
    assert [x for x in old.namelist() if old.read(x) != new.read(x)] == ["xl/worksheets/sheet2.xml"]


def test_a_test_split_changes_only_when_asked():
    photos = tagjax.read(fill(Path(), {"t.csv": "image,p,split\na,0,train\nb,0,test\n"}) / "t.csv")
    with pytest.warns(UserWarning, match="include_test"):
        tagjax.write(photos, np.ones((2, 1)), "new.csv")
    assert read_csv(Path("new.csv")) == [["a", "1", "train"], ["b", "0", "test"]]
    assert read_csv(Path("new.changes.csv")) == [["a", "p", "added", "", "caller"]]
    tagjax.write(photos, np.ones((2, 1)), "new.tsv", include_test=True)
    assert Path("new.tsv").read_text() == "image\tp\tsplit\na\t1\ttrain\nb\t1\ttest\n"


@pytest.mark.parametrize(
    ("text", "changes", "path", "message"),
    [
        ("image,tags\na,p", "a+q", "link.csv", "is the source"),
        ("image,tags\na,p", "a+q", "new.xlsx", "can be written as .csv, .tsv, .jsonl"),
        ("image,tags\na,p", "a+q", None, "Give a path"),
        ("image,tags\na,é".encode("cp1252"), "a+猫", "new.csv", "cannot hold '猫'"),
        ("image,tag,is_val\na,p,0\na,é,1\nb,p,0", "a-é", "new.csv", "another split"),
        ("image,p,q\na,1,0", "a+Unlabeled", "new.csv", "would be read as"),
    ],
)
def test_a_refusal_writes_nothing(text, changes, path, message):
    Path("link.csv").symlink_to(fill(Path(), {"t.csv": text}) / "t.csv")
    with pytest.raises(tagjax.InputError, match=message):
        retagged("t.csv", changes, path)
    assert not list(Path().glob("*new*")) and tags_of(Path("t.csv"))["a"] <= {"p", "é"}


TAGS = st.text("a1é猫 ,;|&\"'=-[]{}()/.\\", min_size=1, max_size=6).map(collect.tidy).filter(bool)


@settings(max_examples=40, derandomize=True)
@given(st.lists(TAGS, max_size=4), st.sampled_from([".csv", ".jsonl", "own"]))
def test_any_tag_reads_back(tags, form):
    fill(Path(), {"s/-a, b.txt": "p", "s/-a, b.jpg": b"", "t.csv": "image,tags\na,p;q\nb,q;r\n"})
    source, path = ("t.csv", "new.csv") if form == "own" else ("s", f"new{form}")
    retagged(source, [f"a+{tag}" for tag in tags], path)
    before, after = (next(iter(tags_of(Path(x)).values())) for x in (source, path))
    assert after == before | set(tags)


COCO = {
    "images": [{"id": 1, "file_name": "a", "neg_category_ids": [2]}],
    "categories": [{"id": 1, "name": "p"}, {"id": 2, "name": "q"}],
    "annotations": [{"image_id": 1, "category_id": 1, "segmentation": []}],
}
SEEDS = [
    *(text for text, _, _ in TEXTS),
    *(listed(spell, a="pq", b="p") for spell in NOTATIONS),
    json.dumps(COCO),
    '{"classes": ["p", "q"], "labels": {"a": [{"label": 1}], "b": 0}}',
    '[{"image": "a", "tags": [{"name": "p"}], "absent": "q"}, {"image": "b", "tags": {"q": true}}]',
]
PIECES = [*"\"',;\t\n\r []{}:\\\0é01-", "null", "true", "1e999", "[]", "{}", '""', "tags", "image"]


def test_a_damaged_table_is_read_and_written_or_refused():
    random, written = np.random.default_rng(0), 0
    for seed in SEEDS * 10:
        text = seed
        for _ in range(random.integers(1, 4)):
            start = random.integers(len(text))
            text = text[:start] + random.choice(PIECES) + text[start + random.integers(4) :]
        Path("t").write_text(text)
        with contextlib.suppress(tagjax.InputError):
            photos = sources.read("t")
            wanted = random.random(photos.tags.shape) < 0.5
            tagjax.write(photos, wanted, "new", include_test=True)
            found = tagjax.read("new", vocabulary=photos.vocabulary)
            assert (found.tags.toarray() == wanted).all(), text
            written += 1
    assert written > 2 * len(SEEDS)
