"""The page of a library with no tags, whose features are generated."""

import shutil
import threading
from pathlib import Path

from tagjax.library.learning import suggesting
from tagjax.library.review import server
from tests.commands import in_tmp_path  # noqa: F401
from tests.library.owner import answers
from tests.library.tabs import expect, press, settled, visit  # noqa: F401
from tests.library.test_first_run import library  # noqa: F401

# ruff: noqa: F811


def test_a_first_run_fills_as_it_goes_with_tags_to_keep_places_and_copies(visit, monkeypatch):
    shutil.copy("photos/02.png", "photos/02 copy.png")
    monkeypatch.setattr(suggesting, "_FIRST", 10)
    go_on, advance = threading.Event(), suggesting.advance
    monkeypatch.setattr(suggesting, "advance", lambda x: go_on.wait(120) and advance(x))
    with (
        suggesting.up_to_date(
            Path("photos"), {"places": True}, None, None, in_portions=True
        ) as opened,
        server.serving(opened, 0) as (address, _),
    ):
        try:
            page = visit("", address=address)
            expect(page.locator("#waiting")).to_contain_text("still to come")
        finally:
            go_on.set()
        expect(page.locator(".heading .progress").first).to_have_text("13 photos")
        settled(page).get_by_label("Drop Landscape|Mountain").click()
        page.get_by_label("Rename Animals|Dog").click()
        page.keyboard.type("Hund\n\n")
        page.get_by_label("Keep Food|Pizza").click()
        decided = settled(page).locator("[data-decided=true] small").all_inner_texts()
        assert sorted(decided) == ["Dropped", "Kept", "Renamed “Hund”"]

        page.goto(f"{address}#view=tag&tag=Food|Pizza")
        page.locator(".card", has_text="2 photos").locator("[data-kind=yes]").click()
        settled(page).goto(f"{address}#view=album&album=all:&photo=1")
        expect(page.locator("#why")).to_contain_text("Its GPS position: 48.858, 2.294")
        press(page, "a")
        settled(page).close()
    *pizzas, (image, place) = sorted(answers(Path("photos"), "yes"), key=lambda x: x[1])
    assert set(pizzas) == {("02.png", "food|pizza"), ("02 copy.png", "food|pizza")}
    assert image == "00.png" and place.startswith("places|france")
