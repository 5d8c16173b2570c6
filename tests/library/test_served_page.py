"""The served page in headless Chromium, and its main path in Firefox."""

import re
import shutil
import subprocess

import pytest

from tests.commands import in_tmp_path  # noqa: F401
from tests.libraries import snapshot, tags_of
from tests.library.owner import answers
from tests.library.served import HOSTILE, TIFF, name_of, until

expect = pytest.importorskip("playwright.sync_api").expect
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 664}
QUESTIONS = "#questions .card"


@pytest.fixture
def visit(browser, served):
    """Opens a tab. Fails the test if a page raises an error, or asks for anything elsewhere."""
    trouble = []
    with browser.new_context(viewport=DESKTOP) as context:
        context.set_default_timeout(60_000)
        context.on("weberror", lambda error: trouble.append(error.error))
        context.on("request", lambda r: r.url.startswith(served.address) or trouble.append(r.url))

        def open_tab(place="tag=ocean", size=DESKTOP):
            page = context.new_page()
            page.set_viewport_size(size)
            page.goto(f"{served.address}#{place}")
            page.wait_for_selector("main:not([inert]) .heading")
            return page

        yield open_tab
    assert not trouble


def rows(page, selector):
    return page.eval_on_selector_all(selector, "cards => cards.map(card => card.row)")


def saved(served, tag="ocean"):
    found = answers(served.out).items()
    return {int(image[:3]): kind for (image, key), kind in found if key == tag}


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def catch_up(page, served):
    """Waits until the page shows the model's last word, after which no card is drawn again."""
    page.evaluate("flush()")
    served.settle()
    served.tag("ocean")
    page.evaluate("refresh()")


def shows(page, tag):
    expect(page.locator("main:not([inert]) h2")).to_have_text(tag)


def change_files(page, button):
    page.click(button)
    page.click("#confirm")
    expect(page.locator("#changes h2")).to_have_text("Done")
    page.click("#changes button")


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_a_new_tag_is_taught_accepted_applied_and_undone(visit, served, size):
    before, page = snapshot(served.photos), visit(size=size)
    assert page.evaluate(
        "main.scrollWidth <= main.clientWidth && document.body.scrollWidth <= innerWidth"
    )
    assert page.locator("main").bounding_box()["height"] > 0.75 * size["height"]
    expect(page.locator("#next")).to_be_in_viewport()
    page.fill("#find-tag", "fox")
    page.click("#start-tag")
    shows(page, "fox")
    page.get_by_role("button", name="Find examples").click()
    for row in (5, 11, 17):
        page.get_by_label(f"Yes: {name_of(row)}").and_(page.locator("form ~ .grid *")).click()
    until(lambda: len(saved(served, "fox")) == 3 and served.tag("fox"))
    page.click("#teach")
    shows(page, "fox")
    for _ in range(2):
        for row in (asked := rows(page, QUESTIONS)):
            if row % 6 == 5:
                page.get_by_label(f"Yes: {name_of(row)}").click()
        page.click("#others-no")
        until(lambda asked=asked: saved(served, "fox").keys() >= set(asked) and served.tag("fox"))
        page.click("#next")
        expect(page.locator(f"{QUESTIONS}:not([data-answer=''])")).to_have_count(0)
    expect(page.locator("#estimate")).to_have_text(re.compile(r"About \d+ more, .* right"))
    page.click("#accept-rest")
    until(lambda: "bulk" in saved(served, "fox").values())
    assert snapshot(served.photos) == before
    change_files(page, "#apply")
    foxes = {int(name[:3]) for name, tags in tags_of(served.photos).items() if "fox" in tags}
    assert len(foxes) > 25 and all(row % 6 == 5 for row in foxes)
    change_files(page, "#undo")
    assert snapshot(served.photos) == before
    expect(page.locator("#apply")).to_be_disabled()


def test_double_clicks_neither_scroll_nor_answer_twice(visit, served):
    page = visit()
    page.locator(f"{QUESTIONS} [value=yes]").first.dblclick()
    catch_up(page, served)
    half_seen = page.locator("#rest .frame").nth(7)
    page.evaluate("by => main.scrollTop += by", half_seen.bounding_box()["y"] - 740)
    box, scrolled = half_seen.bounding_box(), page.evaluate("main.scrollTop")
    page.mouse.dblclick(box["x"] + 100, box["y"] + 30)
    expect(page.locator("#add-tag")).to_be_visible()
    assert page.evaluate("main.scrollTop") == scrolled
    expect(page.locator("#progress")).to_contain_text("1 yes · 0 no")
    assert saved(served) == {rows(page, QUESTIONS)[0]: "yes"}


def test_steps_are_taken_back_in_sight_and_after_a_reload(visit, served):
    page = visit()
    first = rows(page, QUESTIONS)[0]
    page.fill("#threshold", "5")
    press(page, "r Shift+Enter")
    until(lambda: "bulk" in saved(served).values())
    page.reload()
    shows(page, "ocean")
    press(page, "z")
    expect(page.locator("#toast")).to_contain_text("Took back accepting “ocean”")
    assert saved(served) == {first: "no"}
    page.click("#tab-vocabulary")
    press(page, "z")
    expect(page.locator("#toast")).to_contain_text(f"the no to “ocean” on {name_of(first)}")
    expect(page.locator(".card.current")).to_be_in_viewport()
    assert rows(page, ".card.current") == [first] and not saved(served)


def test_tags_are_found_told_apart_and_stay_text(visit):
    page = visit()
    names = page.locator("#tag-list .clip").all_inner_texts()
    assert {"People › Paris", "Places › Paris", HOSTILE} <= set(names)  # noqa: RUF001
    press(page, "/ o c x Enter")
    expect(page.locator("#toast")).to_contain_text("No tag matches")
    shows(page, "ocean")
    page.fill("#find-tag", names[1].replace(" › ", "|"))  # noqa: RUF001
    press(page, "Enter ]")
    shows(page, names[2])
    page.get_by_title(HOSTILE).click()
    shows(page, HOSTILE)
    page.click("#ignore")
    expect(page.get_by_title(HOSTILE, exact=True)).to_have_count(0)


def test_a_photo_is_seen_whole_tagged_by_hand_and_finished(visit, served):
    page = visit(f"view=search&words={name_of(TIFF)}")
    press(page, "Space")
    expect(page.locator(".viewer p")).to_contain_text("1500 × 1000")  # noqa: RUF001
    page.click(".actual-size")
    expect(page.locator(".viewer img")).to_have_css("width", "1500px")
    page.fill("#add-tag", "OCEAN")
    press(page, "Enter")
    page.check("#finished")
    until(lambda: served.get(f"image/{TIFF}")["finished"])
    page.get_by_label("Why: ocean").click()
    expect(page.locator("#why")).to_contain_text("Why “ocean”?")
    expect(page.locator("#why img")).to_have_count(3)
    assert saved(served) == {TIFF: "yes"}
    page.click("#similar")
    expect(page.locator("main .note")).to_contain_text("Photos like")
    assert {row % 6 for row in rows(page, ".card")[:20]} == {TIFF % 6}


def test_a_doubt_is_dismissed_and_a_merge_declined(visit, served):
    page = visit("view=doubtful")
    page.get_by_label("Dismiss People|Paris").click()
    until(lambda: not served.get("doubtful")["pairs"])
    page.click("#tab-vocabulary")
    page.locator(".proposal", has_text="ocan").get_by_text("Different").click()
    expect(page.locator(".proposal")).to_have_count(1)
    expect(page.locator("tr", has_text="ocean").locator("td").nth(1)).to_have_text("15")


def test_a_lost_connection_and_a_second_tab_lose_no_answer(visit, served):
    page, other = visit(), visit("tag=ocean&show=answers")
    first, second = rows(page, QUESTIONS)[:2]
    page.route("**/api/**", lambda route: route.abort())
    press(page, "a r")
    expect(page.locator("#unsaved")).to_contain_text("2 unsaved steps")
    page.close()
    other.locator(".card [value=no]").first.click()
    expect(other.locator("#toast")).to_contain_text("already has the rejected tag")
    visit()
    expect(other.locator("#progress")).to_contain_text("1 yes · 2 no")
    assert saved(served).items() > {(first, "yes"), (second, "no")}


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

    firefox.navigate(f"{served.address}#tag=ocean")
    find(f"main:not([inert]) {QUESTIONS} [value=yes]").click()
    find("main").send_keys("jr")
    until(lambda: sorted(saved(served).values()) == ["no", "yes"] and served.tag("ocean"))
    find("#next").click()
    find("#questions .grid:not(:has([data-answer=yes]))")
    firefox.execute_script("threshold.value = 5; threshold.oninput()", sandbox=None)
    find("#accept-rest:enabled").click()
    until(lambda: "bulk" in saved(served).values())
    find("#apply:enabled").click()
    find("#confirm").click()
    find("#undo:enabled")
    accepted = {row for row, kind in saved(served).items() if kind != "no"}
    assert all("ocean" in tags_of(served.photos)[name_of(row)] for row in list(accepted)[:3])
