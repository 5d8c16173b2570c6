"""No way of working fast, in two tabs or without the server loses or misplaces an answer."""

import json

from tagjax.library.catalogue import opening
from tagjax.library.review import server
from tests.commands import CHEAP, command, in_tmp_path  # noqa: F401
from tests.helpers import FIXTURES
from tests.libraries import tags_of
from tests.library.owner import answers
from tests.library.served import name_of, until
from tests.library.tabs import (
    QUESTIONS,
    change_files,
    expect,
    held_back,
    next_request,
    press,
    rows,
    saved,
    settled,
    shown,
    visit,  # noqa: F401
)

# ruff: noqa: F811


def test_a_late_reply_does_not_hide_a_yes_from_no_to_the_others(visit, served):
    page = visit()
    first, *others = rows(page, QUESTIONS)
    with held_back(page, "state") as routes:
        served.step("finish", [1])  # So that the next reply is a whole one.
        late = (route := next_request(page, routes)).fetch()
        press(page, "a")
        expect(page.locator("#status")).to_have_text("✓ Saved")
        route.fulfill(response=late)
        next_request(page, routes)  # So the late one has been drawn.
        assert shown(page) == {first: "yes"}
        page.click("#others-no")
    assert shown(settled(page)) == saved(served) == {first: "yes"} | dict.fromkeys(others, "no")


def test_another_tabs_answer_is_neither_overruled_nor_taken_back(visit, served):
    page, other = visit(), visit()
    first, *others = rows(page, QUESTIONS)
    with held_back(page, "state"):
        press(other, "a")
        settled(other)
        assert not shown(page)
        page.click("#others-no")
        expect(page.locator("#status")).to_have_text("✓ Saved")
    everything = {first: "yes"} | dict.fromkeys(others, "no")
    assert shown(settled(page)) == saved(served) == everything
    press(other, "z")
    settled(other)
    assert saved(served) == dict.fromkeys(others, "no")
    other.reload()
    press(settled(other), "z")
    expect(other.locator("#toast")).to_contain_text("no step to take back")
    press(other, "Shift+Z")
    settled(other)
    assert saved(served) == everything


def test_keys_answer_only_the_photo_that_is_in_sight(visit, served):
    page = visit()
    asked = rows(page, QUESTIONS)
    page.evaluate("document.querySelector('main').scrollTop = 900")
    press(page, "Shift+R a")
    assert not page.locator(".card:not([data-answer=''])").count()
    expect(page.locator(".card[aria-current=true]")).to_be_in_viewport()
    page.evaluate("document.querySelector('main').scrollTop = 0")

    with held_back(page, "step"), held_back(page, "state"):
        press(page, "a a a z r Enter")  # The first key brings the cursor back.
        later = rows(page, QUESTIONS)
        for _ in range(4):
            page.keyboard.down("a")
        page.keyboard.up("a")
        page.locator(f"{QUESTIONS} [data-kind=no]").last.dblclick()
        press(page, "Enter")
    settled(page)
    assert not set(asked) & set(later) and not set(later) & set(rows(page, QUESTIONS))
    assert saved(served) == {asked[0]: "yes", asked[1]: "no", later[0]: "yes", later[-1]: "no"}


def test_accepting_takes_the_screenful_too_and_undo_keeps_what_was_taught(visit, served):
    page = visit()
    (no, *_), asked = rows(page, QUESTIONS), set(rows(page, QUESTIONS))
    press(page, "r")
    served.step("yes", [yes := max(set(range(96, 240, 6)) - asked)], "ocean")
    page.fill("#threshold", "10")
    page.reload()
    press(settled(page), "- - +")
    expect(page.locator(".rest label")).to_have_text("From 5%")
    likely = {row for row, x in served.tag("ocean")["ranked"].items() if x >= 0.05}
    assert likely & set(rows(page, QUESTIONS))
    press(page, "Shift+Enter w")
    expect(page.locator("#confirm")).to_be_focused()
    press(page, "Enter")
    expect(page.locator("dialog h2")).to_have_text("Done")
    press(page, "Enter")
    expect(page.locator("#undo")).to_be_visible()
    press(page, "z")
    expect(page.locator("#toast")).to_contain_text("The files have changed")
    assert saved(served) == {no: "no", yes: "yes"} | dict.fromkeys(likely, "bulk")
    change_files(page, "#undo")
    assert saved(served) == {no: "no", yes: "yes"}
    expect(page.locator("#apply")).to_have_text("Apply 1")


def test_separating_two_tags_revives_no_answer_that_was_changed(visit, served):
    served.step("new_tag", (), "sea")
    page = visit("view=search&words=102&tag=sea")
    press(page, "a")
    page.click("text=Vocabulary")
    page.get_by_label("Rename sea").click()
    page.keyboard.type("ocean\n")
    settled(page).go_back()
    expect(page.locator("#give")).to_have_value("ocean")
    assert shown(settled(page), ".card") == {102: "yes"}
    press(page, "r")
    page.go_forward()
    page.click("text=Separate")
    expect(settled(page).locator("#apply")).to_be_disabled()
    assert saved(served, "sea") == saved(served) == {102: "no"}


def test_a_yes_is_written_though_its_tag_is_ignored(visit, served):
    page = visit()
    press(page, "a")
    page.get_by_role("button", name="Ignore").click()
    press(page, "a")
    change_files(settled(page), "#apply")
    tags = tags_of(served.photos)
    assert all("ocean" in tags[name_of(row)] for row in rows(page, QUESTIONS)[:2])


def test_ticks_go_to_the_tag_in_the_field_and_a_typo_can_be_deleted(visit, served):
    page = visit("view=search&words=10&tag=ocean")
    page.fill("#give", "snwo")
    assert not page.locator("[data-kind]").count()
    press(page, "Enter")
    assert not page.locator("[data-kind]").count()  # A new tag needs a second Enter.
    press(page, "Enter")
    press(settled(page), "a")
    settled(page)
    assert answers(served.out) == {(name_of(10), "snwo"): "yes"}
    page.click("#teach")
    page.get_by_role("button", name="Delete").click()
    settled(page)
    assert not answers(served.out) and "snwo" not in [tag["name"] for tag in served.get()["tags"]]

    page.goto(f"{served.address}#view=search&words=102")
    press(settled(page), "x t | Enter Enter")
    assert not page.get_by_role("option").count()
    page.fill("#tag-selected", "snow, harbour |")
    press(page, "Enter Enter")
    settled(page)
    assert answers(served.out, "yes") == {(name_of(102), "snow"), (name_of(102), "harbour")}


def test_a_tab_works_without_the_server_and_goes_on_after_a_restart(visit, photo_folder):
    command("suggest", photo_folder, CHEAP)
    with opening.opened(photo_folder) as library:
        with server.serving(library, 0) as (address, _):
            page = visit("view=tag&tag=red", address=address)
        first, second = (f"{row}.png" for row in rows(page, QUESTIONS)[:2])
        press(page, "a a z")
        expect(page.locator("#toast")).to_have_text(f"Took back the yes to “red” on {second}.")
        press(page, "r")
        expect(page.locator("#warning")).to_contain_text("4 unsaved steps")
        expect(page.locator("#status")).to_have_text("Not saved")
        page.locator("#tag-list").get_by_title("blue").click()
        expect(page.locator("h2")).to_have_text("blue")
        assert not page.locator(".card").count()
        with server.serving(library, 0) as (moved, _):  # On another port.
            page.wait_for_url(f"{moved}#*")
            expect(settled(page).locator("h2")).to_have_text("blue")
            page.close()
    assert answers(photo_folder) == {(first, "red"): "yes", (second, "red"): "no"}


def test_the_steps_that_each_release_left_unsent_are_taken_in(visit, served):
    page = visit()
    key = page.evaluate("document.documentElement.dataset.key")
    stored = {
        f"tagjax unsaved v{version} {key} {step['id']}": json.dumps(step)
        for version in (1, 2)
        for step in json.loads((FIXTURES / f"unsent_v{version}.json").read_text())
    }
    page.evaluate("stored => Object.assign(localStorage, stored)", stored)
    expect(page.locator("#toast")).to_contain_text("that this library lacks")
    until(lambda: not page.evaluate("localStorage.length"))
    assert saved(served) == {102: "yes", 103: "no", 108: "no"}
