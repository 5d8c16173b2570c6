"""The layouts of a tag table, and CSV files in a spreadsheet."""

import csv
import json

import pytest

import tagjax
from tagjax.io.tables import spreadsheets
from tagjax.library.writing import decisions
from tests.libraries import fill, tags_of
from tests.library.owner import store

EXPECTED = {"a.jpg": {"sky", "Paris, France"}, "b.jpg": {"sky", "1999"}, "c.jpg": set()}
ROWS = [
    {"image": "a.jpg", "tags": ["sky", "Paris, France"]},
    {"image": "b.jpg", "tags": [1999, "sky"]},
    {"image": "c.jpg"},
]
COCO = {
    "images": [{"id": n, "file_name": name} for n, name in enumerate(EXPECTED)],
    "categories": [
        {"id": n, "name": name} for n, name in enumerate(["sky", "Paris, France", "1999", "unused"])
    ],
    "annotations": [
        {"image_id": i, "category_id": c} for i, c in [(0, 0), (0, 0), (0, 1), (1, 0), (1, 2)]
    ],
}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.csv", 'image,tags\na.jpg,"sky;Paris, France"\nb.jpg,sky;1999\nc.jpg'),
        (
            "pairs.tsv",
            "File name\tTag\na.jpg\tsky\nb.jpg\tsky\nb.jpg\t1999\na.jpg\tParis, France\nc.jpg\t",
        ),
        (
            "marks.csv",
            'Image, 3 rows\n\nimage,sky,"Paris, France",1999\na.jpg,1,1,0\nb.jpg,1,,1\nc.jpg,0,0,0',
        ),
        (
            "marks.csv",
            "sep=;\n;path;sky;Paris, France;1999;label\n"
            "0;a.jpg;TRUE;x;0;0\n1;b.jpg;1,0;-1;1.0E+00;0\n2;c.jpg",
        ),
        (
            "numbered.csv",
            'id,file,tag1,tag 2\n1,a.jpg,sky,"Paris, France"\n2,b.jpg,1999,sky\n3,c.jpg',
        ),
        (
            "frame.csv",
            "image,labels\na.jpg,\"['sky', 'Paris, France']\"\nb.jpg,\"['sky', 1999]\"\nc.jpg,[]",
        ),
        ("pasted.csv", '```csv\nimage,tags\na.jpg,"sky;Paris, France"\nb.jpg,sky;1999\nc.jpg\n```'),
        ("rows.jsonl", "\ufeff" + "\r\n\r\n".join(map(json.dumps, ROWS))),
        ("rows.json", json.dumps(ROWS, indent=1)),
        ("coco.json", json.dumps(COCO, indent=1)),
    ],
)
def test_every_layout_reads_the_same(tmp_path, name, text):
    assert tags_of(fill(tmp_path, {name: text}) / name) == EXPECTED


def test_declared_classes_keep_their_order_and_unlabeled_is_none(tmp_path):
    text = "filename, Unlabeled, zebra, unused, ant, notes\na, 1, 0, 0, 0,\nb, 0, 1, 0, 1,\n"
    read = tagjax.read(fill(tmp_path, {"t.csv": text}) / "t.csv")
    assert read.vocabulary == ("zebra", "unused", "ant")
    assert read.tags.toarray().tolist() == [[0, 0, 0], [1, 0, 1]]


def test_coco_images_are_found_in_cocos_own_layout(tmp_path):
    fill(tmp_path, {"annotations/instances_val.json": json.dumps(COCO), "val/a.jpg": "pixels"})
    read = tagjax.read(tmp_path / "annotations/instances_val.json")
    assert read.images[0] == "../val/a.jpg" and read.load(read.images[0]) == b"pixels"


@pytest.mark.parametrize(
    ("text", "vocabulary", "message"),
    [
        ('image,tags\na,"sky, sea"\nb,sky', ("sea", "sky"), "'sky, sea' was read as a list"),
        ('image,tags\na,"Paris, France"\nb,sky', ("Paris, France", "sky"), "read as one tag"),
        ("image,sky,width\na,1,640\nb,0,480", ("sky",), "not 0/1 columns: width"),
    ],
)
def test_a_guess_is_named(tmp_path, text, vocabulary, message):
    read = tagjax.read(fill(tmp_path, {"t.csv": text}) / "t.csv")
    assert read.vocabulary == vocabulary and message in read.problems[0]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("t.csv", "image,sky\na,1\nb,0\nc,2", "line 4: the column 'sky' has '2'"),
        ("t.csv", "image,tags,tags\na,b,c", "more than one column `tags`"),
        ("t.csv", "image,tags\na,море".encode("cp1251"), "save it as UTF-8"),
        ("t.ods", b"PK\3\4", "save it as CSV"),
        ("t.jsonl", '{"image": "a"}\n{"image": }', "line 2: this is not JSON"),
        ("t.jsonl", '{"image": "a"}\n\n{"tags": []}', "line 3: the image's name"),
        ("t.jsonl", '{"image": "a", "tags": [["b"]]}', "list of names"),
        ("t.jsonl", '{"image": "a", "words": ["b"]}', "--tags_column"),
        ("t.json", "[" * 10**5, "nests too deep"),
        ("t.json", json.dumps(COCO | {"categories": []}), "the id or the class 0"),
        ("t.json", '{"images": ["a.jpg"]}', "not as COCO's"),
    ],
    ids=range(11),
)
def test_an_ambiguous_table_is_refused(tmp_path, name, data, message):
    with pytest.raises(tagjax.InputError, match=message):
        tagjax.read(fill(tmp_path, {name: data}) / name)


@pytest.mark.parametrize(
    "tag",
    [
        "=1+1",
        "+1",
        "-x",
        "@a",
        "007",
        "1.50",
        "1/2",
        "1e5",
        "3 March",
        "5 pm",
        "TRUE",
        "'=1",
        "1" * 16,
    ],
)
def test_what_a_spreadsheet_would_change_is_escaped(tmp_path, tag):
    store(fill(tmp_path / "s", {"a.jpg": b""}), [("a.jpg", tag, 0.5)], tmp_path)
    with (tmp_path / "suggestions.csv").open() as file:
        assert list(csv.reader(file)) == [
            ["image", "tag", "confidence"],
            ["a.jpg", "'" + tag, "0.5000"],
        ]
    assert decisions.read(tmp_path / "suggestions.csv") == [("a.jpg", tag, "yes")]


def test_other_cells_are_left_alone():
    plain = ["1999", "35mm", "f/2.8", "'90s", "route 66", "2019/03/001.jpg", "may", "#1"]
    assert (
        list(map(spreadsheets.as_text, plain)) == list(map(spreadsheets.from_text, plain)) == plain
    )


@pytest.mark.parametrize("codec", ["utf-8-sig", "cp1252", "utf-16"])
def test_a_review_reads_after_a_spreadsheet_saved_it(tmp_path, codec):
    text = "Image;Tag;Confidence;Decision;Note\r\na.jpg;'=1+1;0,9;Accept;\r\n;;;;\r\n"
    text += 'a.jpg;"café; thé";50%;reject;no\r\nb.jpg;sky;0,1;;later\r\n'
    answers = decisions.read(fill(tmp_path, {"r": text.encode(codec)}) / "r")
    assert answers == [("a.jpg", "=1+1", "yes"), ("a.jpg", "café; thé", "no")]
