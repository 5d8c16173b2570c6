"""Tabs of the review page in a browser, and replies that can be held back."""

import contextlib

import pytest

from tests.library.owner import answers
from tests.library.served import until

expect = pytest.importorskip("playwright.sync_api").expect
LAPTOP, PHONE = {"width": 1280, "height": 760}, {"width": 390, "height": 664}
QUESTIONS = "#questions .card"


@pytest.fixture
def visit(browser, served):
    """Opens a tab. Fails the test if a page raises an error, or asks another host for anything."""
    trouble = []
    with browser.new_context(viewport=LAPTOP) as context:
        context.set_default_timeout(60_000)
        context.on("weberror", lambda error: trouble.append(error.error))
        context.on("request", lambda x: "//127.0.0.1:" in x.url or trouble.append(x.url))

        def open_tab(place="view=tag&tag=ocean", size=LAPTOP, address=served.address):
            page = context.new_page()
            page.set_viewport_size(size)
            page.goto(f"{address}#{place}")
            return settled(page)

        yield open_tab
    assert not trouble


def settled(page):
    """Waits until the page shows the server's last word."""
    page.wait_for_selector("header[data-status=ready]")
    return page


def rows(page, selector):
    """The rows of some cards."""
    return page.eval_on_selector_all(selector, "all => all.map(x => parseInt(x.dataset.card) - 1)")


def shown(page, selector=QUESTIONS):
    """The answer on each of some cards, by its row."""
    kinds = page.eval_on_selector_all(selector, "all => all.map(x => x.dataset.answer)")
    return {row: kind for row, kind in zip(rows(page, selector), kinds, strict=True) if kind}


def saved(served, tag="ocean"):
    """The catalogue's answers on a tag, by row."""
    found = answers(served.out).items()
    return {int(image[:3]): kind for (image, key), kind in found if key == tag}


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def change_files(page, button):
    page.click(button)
    page.click("#confirm")
    expect(page.locator("dialog h2")).to_have_text("Done")
    page.click("dialog button")
    settled(page)


@contextlib.contextmanager
def held_back(page, path):
    """Keeps a page's requests for `path` from the server until the block ends. Yields them."""
    routes, pattern = [], f"**/api/{path}*"
    page.route(pattern, lambda route: routes.append(route))
    yield routes
    page.unroute(pattern)  # This lets them go on.


def next_request(page, routes):
    """Waits for one of the requests that are `held_back`, and takes it."""
    until(lambda: page.wait_for_timeout(10) or routes)
    return routes.pop(0)
