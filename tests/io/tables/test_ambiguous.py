"""Tables that can be read in two ways, and the flags that settle them."""

import csv
import io
import json
import shlex
from pathlib import Path

import pytest

import tagjax
from tagjax import config
from tagjax.io import layouts, sources
from tagjax.runner import experiment, truth
from tests.commands import CHEAP, clusters, command, in_tmp_path, read_csv, status_of  # noqa: F401
from tests.libraries import fill
from tests.library.owner import store

LISTS = {"a.jpg": ["dog", "park"], "b.jpg": ["park"], "c.jpg": ["ball", "dog", "park"], "d.jpg": []}


def table(rows, header=("image", "tags")):
    text = io.StringIO()
    csv.writer(text).writerows([header, *rows])
    return text.getvalue()


def joined(separator, header=("image", "tags"), lists=LISTS):
    return table([(image, separator.join(tags)) for image, tags in lists.items()], header)


def read(text, *flags):
    """Each image's tags, and the warnings."""
    done = command("tags", fill(Path(), {"t": text}) / "t", *flags)
    return {row["image"]: row["tags"] for row in map(json.loads, done.out.splitlines())}, done.err


@pytest.mark.parametrize(
    "text",
    [
        *(joined(separator) for separator in ("|", " | ", "#", " ", "/", "+", "\t", "、", ", ")),
        joined(" ", ("id", "label")),
        joined(";", ("image", "label")),
        table([(image, " ".join(f"#{tag}" for tag in tags)) for image, tags in LISTS.items()]),
        "\n".join(json.dumps({"image": i, "tags": ",".join(tags)}) for i, tags in LISTS.items()),
        "SourceFile,Keywords,Subject\na.jpg,dog,dog;park\nb.jpg,park,\nc.jpg,,ball;dog;park\nd.jpg",
        "image,tags,tag2\na.jpg,dog,park\nb.jpg,park,\nc.jpg,ball;dog,park\nd.jpg",
        json.dumps({"image": "a.jpg", "tags": ["dog"], "labels": ["park"]})
        + "".join(json.dumps({"image": i, "tags": LISTS[i]}) for i in list(LISTS)[1:]),
        table([(n, i, ";".join(LISTS[i])) for n, i in enumerate(LISTS)], ("id", "Bild", "tags")),
    ],
    ids=range(17),
)
def test_the_flag_that_a_warning_names_gives_the_right_tags(text):
    (warning,) = read(text)[1].splitlines()
    flag = shlex.split(warning[warning.index("--") :].rstrip("."))[0]
    assert read(text, flag) == (LISTS, "")


@pytest.mark.parametrize(
    "text",
    [
        "image,tags\na.jpg,new york\nb.jpg,golden gate bridge\nc.jpg,new delhi\nd.jpg,C#",
        "image,tags\na.jpg,Places|Paris;red car\nb.jpg,red bus\nc.jpg,Places|Rome",
        "image,tag\na.jpg,red car\na.jpg,Places|Paris\nb.jpg,red bus\nb.jpg,blue car",
        "SourceFile,Keywords,Subject,num_tags\na.jpg,sea;sky,Sky;sea,2\nb.jpg,sea,,1",
        "image,tags\na.jpg,[sic]\nb.jpg,(1999)\nc.jpg,(untitled)\nd.jpg,{x}",
        '{"image": "a.jpg", "tags": ["Places|Paris"]}',
    ],
    ids=range(6),
)
def test_a_clear_table_gets_no_warning(text):
    assert read(text)[1] == ""


@pytest.mark.parametrize(
    "spell",
    [
        lambda tags: json.dumps({"choices": tags}) if len(tags) > 1 else "".join(tags),
        lambda tags: json.dumps([{"x": 1.5, "ok": True, "rectanglelabels": [t]} for t in tags]),
        lambda tags: json.dumps([{"taxonomy": [[tag] for tag in tags]}]),
        lambda tags: str([{"name": tag, "id": 3} for tag in tags]),
        lambda tags: json.dumps({tag: tag in tags for tag in ("ball", "dog", "park")}),
        lambda tags: str(tuple(tags)),
        lambda tags: str(set(tags)),
        lambda tags: str(tags).replace(",", ""),
        lambda tags: f"c({json.dumps(tags)[1:-1]})" if tags else "character(0)",
        lambda tags: "{" + ",".join(tags) + "}",
        lambda tags: "[" + ", ".join(tags) + "]",
    ],
    ids=range(11),
)
def test_a_structured_cell_is_a_list(spell):
    rows = [(image, spell(tags)) for image, tags in LISTS.items()]
    assert read(table(rows)) == read(table(rows, ("image", "label"))) == (LISTS, "")


def test_the_flags_name_any_columns():
    flags = "--image_column=Bild", "--tags_column=XMP:Wörter", "--tag_separator=,"
    unquoted = "".join(f"{image},{','.join(tags)}\n" for image, tags in LISTS.items())
    assert read("Bild,XMP:Wörter\n" + unquoted, *flags) == (LISTS, "")
    records = [{"id": 1, "Bild": i, "XMP:Wörter": ", ".join(tags)} for i, tags in LISTS.items()]
    assert read("\n".join(map(json.dumps, records)), *flags) == (LISTS, "")
    assert read(joined("::"), "--tag_separator=::") == (LISTS, "")
    assert read('image,tags\na,"x ""new york"" y;z"', "--tag_separator=space")[0] == {
        "a": ["new york", "x", "y;z"]
    }


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("Bild,Wörter\na.jpg,sky", {}, "--image_column and --tags_column"),
        ("image,tags\na.jpg,sky", {"tags_column": "words"}, "=words; it has image, tags"),
        ('{"image": "a", "tags": []}', {"tags_column": "words"}, "=words; it has image, tags"),
        ("image,tags\na.jpg,sky", {"image_column": "Bild"}, "a column `Bild`"),
        ("image,tags\na.jpg,sky,sea", {}, "--tag_separator=','"),
        (table([("a", "b"), ("c", '{"dog": 0.9}')]), {}, "line 3: .* holds no tags"),
        (table([("a", '{"choices": ["dog"')]), {}, "broken list"),
        ("image,tags\na.jpg,sky", {"tag_separator": 1}, "must be a string"),
    ],
    ids=range(8),
)
def test_a_refusal_names_the_way_out(text, options, message):
    with pytest.raises(tagjax.InputError, match=message):
        tagjax.read(fill(Path(), {"t": text}) / "t", **options)


@pytest.mark.parametrize(
    ("text", "tags", "warning"),
    [
        ("image,dog,park\na.jpg,\uff11,0\nTotal,1,0", {"a.jpg": ["dog"]}, "row of totals: line 3"),
        ("image,tags\na.jpg,10;2", {"a.jpg": ["2", "10"]}, "is a number"),
        ("image,tags\na.jpg,NA", {"a.jpg": ["NA"]}, "'NA' was read as a tag"),
        ("image,tags\na.jpg,x y\nb.jpg,y x", {"a.jpg": ["x y"], "b.jpg": ["y x"]}, "separator=' '"),
    ],
)
def test_what_may_be_no_image_or_no_tag_is_named(text, tags, warning):
    found, said = read(text)
    assert found == tags and warning in said


def test_a_stray_semicolon_does_not_hide_the_separator():
    lists = {f"{n}.jpg": ["dog", f"park{n}"] for n in range(10)} | {"x.jpg": ["dog", ";)"]}
    assert "--tag_separator='|'" in read(joined("|", lists=lists))[1]


@pytest.mark.parametrize("stray", ["R&amp;B", "th&#233;", "wink ;)"])
def test_a_stray_semicolon_does_not_hide_the_commas(stray):
    lists = {f"{n}.jpg": ["dog", f"park{n}"] for n in range(3)} | {"x.jpg": ["dog", stray]}
    assert read(joined(", ", lists=lists))[0] == lists


def test_an_entity_does_not_end_a_tag():
    lists = {"a.jpg": ["dog", "R&amp;B"], "b.jpg": ["R&B", "rock"]}
    assert read(joined(";", lists=lists)) == (lists, "")


def test_ids_are_found_under_the_image_root():
    files = ["7.png", "008.jpg", "a/x.1.tif", "b/y.jpg", "c/y.jpg", "c/z.jpg"]
    fill(Path("images"), dict.fromkeys(files, b""))
    ids = ["7", "8", "x.1", "b/y", "images/c/y.jpg", "z.jpg", "gone"]
    found, said = read(table((id_, "dog") for id_ in ids), "--image_root=images")
    assert list(found) == [f"images/{name}" for name in (*files, "gone")] and "'gone'" in said
    with pytest.raises(tagjax.InputError, match=r"'y' could be .*b/y.jpg or .*c/y.jpg"):
        tagjax.read(fill(Path(), {"t": "id,tags\ny,dog"}) / "t", image_root="images")
    with pytest.raises(tagjax.InputError, match="--image_root"):
        tagjax.read("t").open("y")


def test_python_warns_too():
    path = fill(Path(), {"t": joined("|")}) / "t"
    with pytest.warns(UserWarning, match="--tag_separator"):
        tagjax.read(path)
    assert tagjax.read(path, tag_separator="|").vocabulary == ("ball", "dog", "park")


@pytest.mark.parametrize("name", ["tags", "suggest", "search", "evaluate", "fit"])
def test_every_command_passes_the_flags_on(monkeypatch, name):
    def refuse(source, layout):
        raise tagjax.InputError(repr(layout))

    monkeypatch.setattr(sources, "read", refuse)
    Path("t").touch()
    more = {"suggest": ["--out=o"], "search": ["dog"], "fit": ["--model=m"]}.get(name, [])
    flags = "--tag_separator=|", "--image_column=i", "--tags_column=t"
    assert repr(layouts.Layout("|", "i", "t")) in command(name, "t", *more, *flags, status=2).err


def test_the_folder_remembers_the_flags():
    fill(Path(), {"t.csv": joined("|", ("Bild", "Wörter"), clusters()[0])})
    flags = "--tag_separator=|", "--image_column=Bild", "--tags_column=Wörter"
    for given in (flags, ()):
        command("suggest", "t.csv", "--out=o", CHEAP, "--top=1", *given)
    assert status_of("o")["vocabulary"] == 18
    command("apply", "o", "--all")
    assert read_csv(Path("o/completed.csv"))[0] == ["0.jpg", "a0|b0|c0"]


@pytest.mark.filterwarnings("error:.*tag_separator")
def test_an_experiment_reads_its_source_and_truth_by_the_same_keys():
    tagged = clusters()[0]
    fill(Path(), {"t": joined("|", ("Bild", "tags"), tagged), "clear": joined(";", lists=tagged)})
    keys = {"tag_separator": "|", "image_column": "Bild", "backbone": "", "num_seeds": 1}
    made = config.experiment("t", [config.row("most_frequent")], **keys)
    assert experiment.run(made, Path("work"))["metrics"]["most_frequent"]
    layout = layouts.Layout("|", "Bild")
    for name in ("t", "clear"):
        assert len(truth.read(name, "t", sources.read("t", layout), layout).columns) == 18


@pytest.mark.parametrize("row", ['" a.jpg",dog', " a.jpg,dog"])
def test_a_space_may_belong_to_a_files_name(row):
    text = f"image,tags\n{row}\na.jpg,park\n b.jpg ,ball\n"
    fill(Path(), {"a.jpg": b"", " a.jpg": b""})
    assert read(text)[0] == {" a.jpg": ["dog"], "a.jpg": ["park"], "b.jpg": ["ball"]}
    assert read('{"image": " a.jpg", "tags": ["dog"]}')[0] == {" a.jpg": ["dog"]}
    Path(" a.jpg").unlink()
    assert read(text)[0]["a.jpg"] == ["dog", "park"]


@pytest.mark.parametrize("accepted", [None, "image,tag\n a.jpg,park\nb.jpg ,park"])
def test_apply_tells_names_apart_by_a_space(accepted):
    files = {"a.txt": "ball", " a.txt": "dog", "b.txt": "dog, park"}
    fill(Path("s"), files | {name.replace("txt", "jpg"): b"" for name in files})
    store(Path("s"), [(" a.jpg", "park", 1.0)], Path("o"))
    fill(Path(), {"r.csv": accepted or ""})
    assert command("apply", "o", "--accepted=r.csv" if accepted else "--all").err == ""
    assert [Path("s", name).read_text() for name in files] == ["ball", "dog, park", "dog, park"]


def test_a_cell_may_be_longer_than_the_csv_modules_limit():
    limit, tags = csv.field_size_limit(), [f"{n:099}x" for n in range(1400)]
    assert read(joined(";", lists={"a.jpg": tags})) == ({"a.jpg": tags}, "")
    assert csv.field_size_limit() == limit < 140_000
