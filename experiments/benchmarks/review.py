"""Times the review page in Chromium, for `commands.py --parts=review`.

Each time starts at a key's press. An answer has *shown* once the frame with it is painted, and is
*re-ranked* once the page has drawn a ranking that knows it.
"""

import shutil
import subprocess
import time
from collections.abc import Callable
from typing import Any

import numpy as np

_STORED, _PRESSES = 50_000, 11
_QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
_WATCH = """() => addEventListener("keydown", ({ timeStamp }) => {
  const header = document.querySelector("header");
  const painted = () => new Promise((done) =>
    requestAnimationFrame(() => setTimeout(() => done(performance.now() - timeStamp))));
  const current = new Promise((done) =>
    new MutationObserver(() => header.dataset.status && done()).observe(header, { attributes: 1 }));
  window.lap = Promise.all([painted(), current.then(painted)]);
})"""
_STORE = """async (count) => {
  const { tags, listing } = await (await fetch("api/state")).json();
  const untagged = listing.filter((_, row) => row % 3), step = { id: "stored", kind: "no" };
  step.ids = Array.from({ length: count }, (_, at) => untagged[7 * at % (untagged.length - 1)][0]);
  step.tags = step.ids.map((_, at) => tags[at % tags.length].name);
  const headers = { "Content-Type": "application/json" };
  await fetch("api/step", { method: "POST", headers, body: JSON.stringify(step) });
}"""


def measure(start: Callable[[], subprocess.Popen[str]]) -> dict[str, Any]:
    """The seconds until the server that `start` starts is there, and median milliseconds."""
    from playwright import sync_api

    started = time.perf_counter()
    with start() as server, sync_api.sync_playwright() as driver:
        try:
            assert server.stdout
            address = server.stdout.readline().strip()
            result: dict[str, Any] = {"page_opens": time.perf_counter() - started}
            browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET)
            page = browser.new_page(viewport={"width": 1280, "height": 800})
            page.set_default_timeout(600_000)

            def laps(place: str, key: str) -> dict[str, float]:
                page.goto("about:blank")
                page.goto(f"{address}#{place}")
                page.wait_for_selector("header[data-status=ready]")
                page.evaluate(_WATCH)
                found = []
                for _ in range(_PRESSES):
                    page.wait_for_timeout(300)
                    page.keyboard.press(key)
                    found.append(page.evaluate("lap"))
                return dict(
                    zip(("shown", "ranked"), np.median(found, axis=0).tolist(), strict=True)
                )

            result["answer"] = laps("view=tag", "r")
            result["next_photo"] = laps("view=album&album=all:&photo=1", "Enter")
            page.evaluate(_STORE, _STORED)
            result[f"answer_after_{_STORED}"] = laps("view=tag", "r")
            return result
        finally:
            server.kill()
