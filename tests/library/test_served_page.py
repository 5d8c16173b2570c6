"""The review page's views in headless Chromium, and its main path in Firefox."""

import re
import shutil
import subprocess

import pytest

from tests.commands import in_tmp_path  # noqa: F401
from tests.libraries import snapshot, tags_of
from tests.library.owner import answers
from tests.library.served import HOSTILE, TIFF, name_of, until
from tests.library.tabs import (
    PHONE,
    QUESTIONS,
    change_files,
    expect,
    press,
    rows,
    saved,
    settled,
    visit,  # noqa: F401
)

# ruff: noqa: F811
SMALL = """[...document.querySelectorAll("button, a, .select")].map(x => x.getBoundingClientRect())
    .filter(box => box.width && Math.min(box.width, box.height) < 44).length"""


def test_a_new_tag_is_taught_accepted_applied_and_undone_on_a_phone(visit, served):
    before, page = snapshot(served.photos), visit("", PHONE)
    page.fill("#find-tag", "fox")
    page.click("text=New tag")
    expect(settled(page).locator("#next")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.querySelector('main').scrollWidth") <= PHONE["width"]
    assert not page.evaluate(SMALL)
    page.click("text=Find examples")
    for row in (5, 11, 17):
        page.get_by_label(f"Yes: {name_of(row)}").click()
    settled(page).click("#teach")
    for _ in range(4):
        for row in rows(settled(page), QUESTIONS):
            if row % 6 == 5:
                page.get_by_label(f"Yes: {name_of(row)}").click()
        page.click("#others-no")
        settled(page).click("#next")
    expect(page.locator("#estimate")).to_have_text(re.compile(r"About \d+ more, .* right"))
    page.click("#accept-rest")
    assert snapshot(served.photos) == before
    change_files(page, "#apply")
    foxes = {int(name[:3]) for name, tags in tags_of(served.photos).items() if "fox" in tags}
    assert len(foxes) > 25 and all(row % 6 == 5 for row in foxes)
    change_files(page, "#undo")
    assert snapshot(served.photos) == before


def test_tags_are_found_told_apart_and_stay_text(visit):
    page = visit()
    names = page.locator("#tag-list .clip").all_inner_texts()
    assert {"People › Paris", "Places › Paris", HOSTILE} <= set(names)  # noqa: RUF001
    page.fill("#find-tag", names[1].replace(" › ", "|"))  # noqa: RUF001
    press(page, "Enter ]")
    expect(page.locator("h2")).to_have_text(names[2])
    page.get_by_title(HOSTILE).click()
    expect(page.locator("h2")).to_have_text(HOSTILE)


def test_an_album_is_gone_through_photo_by_photo(visit, served):
    served.step("finish", range(102))
    page = visit("")
    page.get_by_role("button", name="All photos").click()
    expect(page.locator("main .progress")).to_have_text("102 of 240 finished")
    press(page, "Enter")
    expect(page.locator(".path")).to_have_text(name_of(102))
    expect(page.locator("#why img")).to_have_count(3)
    first, second = page.locator(".line b").all_inner_texts()[:2]
    assert {first, second} == {"ocean", "more 0"}
    press(page, "a r t")
    page.keyboard.type("DEPTH of\n")
    press(page, "Enter")
    expect(page.locator("#position")).to_have_text("104 of 240 · 103 finished")
    press(settled(page), "z")
    expect(page.locator("#position")).to_have_text("103 of 240 · 102 finished")
    settled(page)
    kinds = {first: "yes", second: "no", "depth of field": "yes"}
    assert answers(served.out) == {(name_of(102), tag): kind for tag, kind in kinds.items()}

    press(page, "Escape x ArrowRight ArrowRight Shift+X t")
    page.keyboard.type("Places|Paris\n")
    settled(page)
    assert saved(served, "places|paris") == dict.fromkeys([102, 103, 104], "yes")


def test_search_counts_each_kind_of_match_and_keeps_the_tag_to_give(visit, served):
    served.step("yes", [100, 230], "23")
    page = visit("view=search&words=23&tag=ocean")
    assert page.locator("h3 small").all_inner_texts() == [" 2 photos", " 12 photos", " 120 photos"]
    assert rows(page, "#tagged .card") == [100, 230]
    page.click("#named > button")
    page.get_by_title(name_of(TIFF)).click()
    page.click(".stage")
    expect(page.locator(".full").first).to_have_css("width", "1500px")
    page.click("#similar")
    expect(settled(page).locator("#give")).to_have_value("ocean")
    assert {row % 6 for row in rows(page, ".card")[:20]} == {TIFF % 6}
    page.fill("#words", "oceans")
    press(page, "Enter")
    page.locator(".note .link", has_text="ocean").click()
    expect(page.locator("h3 small").first).to_have_text("15 photos")


def test_a_doubtful_tag_is_kept_or_removed_and_a_merge_reconsidered_and_written(visit, served):
    before, page = snapshot(served.photos), visit("view=doubtful")
    expect(page.locator(".card")).to_contain_text(f"{name_of(4)}People")
    press(page, "r ArrowLeft a")
    settled(page)
    assert not served.get()["doubts"] and not answers(served.out)
    press(page, "z")
    change_files(page, "#remove")
    expect(page.locator(".card")).to_have_count(0)
    assert tags_of(served.photos)[name_of(4)] == {HOSTILE, "more 4"}
    page.click("text=Vocabulary")
    page.locator(".proposal", has_text="ocan").get_by_text("Different").click()
    expect(page.locator(".proposal")).to_have_count(1)
    page.locator("#apart .row", has_text="ocan ≠ ocean").get_by_text("Reconsider").click()
    page.get_by_label("Merge ocan into ocean").click()
    change_files(page, "#rename")
    assert tags_of(served.photos)[name_of(0)] == {"ocean", "more 0"}
    for command in ("rename", "remove"):
        expect(page.locator("#undo")).to_have_text(f"Undo {command}")
        change_files(page, "#undo")
    assert snapshot(served.photos) == before


@pytest.fixture
def firefox(tmp_path):
    marionette = pytest.importorskip("marionette_driver.marionette")
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("needs firefox-esr on PATH")
    (profile := tmp_path / "profile").mkdir()
    # Port 0 makes Firefox pick a free one. Marionette turns off its updates and telemetry.
    (profile / "user.js").write_text('user_pref("marionette.port", 0);')
    line = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    with subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            path = profile / "MarionetteActivePort"
            port = int(until(lambda: path.exists() and path.read_text()))
            client = marionette.Marionette("127.0.0.1", port=port)
            client.start_session()
            client.timeout.implicit = 60
            yield client
            client.delete_session()
        finally:
            process.terminate()


def test_the_main_path_works_in_firefox(firefox, served):
    def find(selector):
        return firefox.find_element("css selector", selector)

    firefox.navigate(f"{served.address}#view=tag&tag=ocean")
    find(f"{QUESTIONS} [data-kind=yes]").click()
    find("main").send_keys(f"\ue014r{'-' * 9}")  # The right arrow first.
    find("header[data-status=ready]")
    assert sorted(saved(served).values()) == ["no", "yes"]
    for selector in ("#next", "#accept-rest:enabled", "#apply:enabled", "#confirm"):
        find(selector).click()
    find("#undo")
    accepted, tags = [x for x, y in saved(served).items() if y != "no"], tags_of(served.photos)
    assert len(accepted) > 1 and all("ocean" in tags[name_of(row)] for row in accepted)
