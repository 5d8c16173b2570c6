"""A library with few tags or none. Its features are generated, in the space of SigLIP 2."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from tagjax.api import embedding
from tagjax.library.catalogue import opening
from tagjax.library.learning import features, reader, suggesting
from tests.commands import command, in_tmp_path, suggested  # noqa: F401
from tests.helpers import pictures_of, starter_word
from tests.library.owner import answer

SUBJECTS = ["Mountain", "Dog", "Pizza"] * 4
FEATURES = pictures_of(SUBJECTS)
TAGS = ["Landscape|Mountain", "Animals|Dog", "Food|Pizza"]
PARIS = {1: "N", 2: (48.0, 51.0, 30.0), 3: "E", 4: (2.0, 17.0, 40.0)}


def write(name, number, time=None, gps=None):
    exif = Image.Exif()
    exif[ExifTags.Base.DateTime] = f"2020:01:01 {time or f'{number:02}:00:00'}"
    exif[ExifTags.IFD.GPSInfo] = gps or {}
    Image.new("RGB", (8, 8), (20 * number, 0, len(name))).save(f"photos/{name}", exif=exif)


@pytest.fixture(autouse=True)
def library(in_tmp_path, monkeypatch):  # noqa: F811
    """Returns the numbers of the images that were embedded. An image's red gives its number."""
    Path("photos").mkdir()
    for number in range(12):
        write(f"{number:02}.png", number, gps=PARIS if number < 2 else None)
    embedded = []

    def compute(_, __, ___, decoded):
        for name, pixels in decoded:
            embedded.append(number := pixels[0, 0, 0] // 20)
            yield [name], FEATURES[[number]]

    def embed_words(words, *_, **__):
        english = {"Hund": "Dog", "Anna": "Dog"}
        leaves = (word.split("|")[-1].capitalize().rstrip("s") for word in words)
        return np.array([starter_word(english.get(leaf, leaf)) for leaf in leaves])

    monkeypatch.delenv("TAGJAX_BACKBONE")
    monkeypatch.setattr(embedding, "_compute", compute)
    monkeypatch.setattr(features, "embed_words", embed_words)
    return embedded


def suggest(*flags):
    command("suggest", "photos", "--out=out", *flags)
    return suggested(Path("out"))


def facts():
    with opening.opened(Path("photos")) as library:
        return library.catalogue.facts()


def test_a_library_with_no_tags_gets_the_starters_and_keeps_them_once_it_has_some():
    best = {image: tags[0] for image, tags in suggest().items()}
    assert best == {f"{number:02}.png": TAGS[number % 3] for number in range(12)}
    assert (
        set(facts().outcome.proposed[:3]) == set(TAGS)
        and facts().settings.network == "siglip2_base"
    )
    Path("photos/00.txt").write_text("mountains")
    Path("photos/01.txt").write_text("Hund")
    found = suggest()
    assert "mountains" in found["03.png"] and "Hund" in found["04.png"]
    assert TAGS[2] in found["05.png"]
    assert not {*TAGS[:2]} & {*facts().outcome.proposed}
    assert TAGS[2] not in json.dumps(suggest("--vocabulary=none"))


def test_another_backbone_ends_a_starter_that_came_unasked():
    suggest()
    np.save("f.npy", FEATURES)
    assert "No image has a tag yet" in command("suggest", "photos", "--features=f.npy").out


def test_a_proposed_tag_can_be_renamed_or_dropped():
    suggest()
    answer(Path("photos"), "merge", (), TAGS[1], "Hund")
    answer(Path("photos"), "ignore", (), TAGS[2])
    found = suggest()
    assert found["01.png"][0] == "Hund" and not {*TAGS[1:]} & {x for y in found.values() for x in y}


def test_a_list_is_offered_but_no_name_of_a_person_is_guessed():
    Path("k.txt").write_text("[Food]\n\tPizza\n[People]\n\tAnna\n")
    assert suggest("--vocabulary=k.txt") == {f"{x:02}.png": [TAGS[2]] for x in (2, 5, 8, 11)}
    Path("k.txt").write_text("dog")
    assert suggest()["01.png"] == ["dog"]
    assert "no file" in command("suggest", "photos", "--vocabulary=x", status=2).err
    flags = "--vocabulary=starter", "--backbone=resnet18"
    assert "needs --backbone" in command("suggest", "photos", *flags, status=2).err


def test_places_are_offered_only_when_asked_for():
    paris = "Places|France|Île-de-France|Paris"
    assert paris not in suggest()["00.png"]
    assert [x for x, tags in suggest("--places").items() if paris in tags] == ["00.png", "01.png"]
    command("apply", "photos", "--min_confidence=0.99")
    assert "Paris" not in json.dumps(suggest()) and paris in Path("photos/00.png.xmp").read_text()
    assert facts().settings.places and suggest("--no_places") and not facts().settings.places


def test_copies_and_bursts_share_their_suggestions_and_answers():
    Path("photos/copy.png").write_bytes(Path("photos/01.png").read_bytes())
    write("burst.png", 1, time="01:00:01")
    write("turned away.png", 2, time="01:00:02")
    Path("photos/copy.txt").write_text("waterfall")
    found = suggest("--new_tags=dog,pizza")
    assert found["01.png"] == found["burst.png"] == [*found["copy.png"], "waterfall"]
    assert found["turned away.png"] == ["pizza"]
    answer(Path("photos"), "no", ["burst.png"], "dog")
    assert suggest()["01.png"] == ["waterfall"]


def test_a_review_starts_on_a_portion_and_the_cost_is_said_first(library, monkeypatch, capsys):
    monkeypatch.setattr(suggesting, "_FIRST", 5)
    monkeypatch.setattr(reader, "_CORE_SECONDS", 600)
    with suggesting.up_to_date(Path("photos"), {}, None, None, in_portions=True) as opened:
        for done in (5, 10, 12, 12):
            assert len(library) == len({x.image for x in opened.again().suggested}) == done
            assert opened.catalogue.facts().outcome.waiting == 12 - done
            suggesting.advance(opened.again())
    said = capsys.readouterr().err
    assert said.count("Embedding") == 1 and "12 images" in said and "dinov2_small" in said


def test_the_quick_backbone_is_said_to_take_half_as_long(capsys, tmp_path):
    said = []
    for backbone in ("siglip2_base", "siglip2_base_quick"):
        reader.announce(backbone, tmp_path, 10**7)
        said.append(capsys.readouterr().err)
    full, quick = (float(x.partition("about ")[2].split()[0]) for x in said)
    assert quick == pytest.approx(full / 2, abs=0.1)
    assert "siglip2_base_quick" in said[0] and "--backbone" not in said[1]


def test_a_catalogue_keeps_the_backbone_that_it_was_started_with(monkeypatch):
    monkeypatch.setenv("TAGJAX_BACKBONE", "resnet18")
    assert facts().settings.network == "resnet18"
    monkeypatch.delenv("TAGJAX_BACKBONE")
    assert facts().settings.network == "resnet18"
    with opening.opened("sample") as sample:
        assert sample.settings.network == "dinov2_small"
