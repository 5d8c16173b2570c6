"""Opens the review page in Chromium.

python -m experiments.tools.try_review_page figure  # docs/figures/review.webp, from openclipart-png
python -m experiments.tools.try_review_page speed   # On 20,000 generated images
"""

import contextlib
import io
import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from absl import app
from PIL import Image
from playwright import sync_api

import tagjax
from experiments import common
from experiments.tools.try_command import CLIPART, command, write_sidecar
from tagjax.library.review import server

_PICTURES, _SUBJECTS, _TAGS = 20_000, 300, 500
_ACTIONS = {  # Each is timed up to the layout that follows it.
    "accept_one": "document.querySelector('#why [value=accept]').click()",
    "scroll": "$('scroller').scrollTop += 50000; drawRows()",
    "filter": "$('confidence').value ^= 1; filter()",
    "accept_all": "decide(view.items, 'accept')",
    "reject_one_of_all": "document.querySelector('#why [value=reject]').click()",
}


@contextlib.contextmanager
def browsing() -> Iterator[sync_api.Page]:
    with sync_api.sync_playwright() as driver:
        quiet = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        yield browser.new_page(viewport={"width": 1400, "height": 800})


def suggest(work: Path, features: np.ndarray, *flags: str) -> dict[str, float]:
    np.save(work / "features.npy", features)
    given = f"--out={work / 'review'}", f"--features={work / 'features.npy'}"
    return command("suggest", work / "clipart", *given, *flags)


def figure(work: Path) -> None:
    """The sample's images at full size, with every third one's tags hidden."""
    sample = tagjax.read("sample")
    for row, name in enumerate(sample.images):
        (path := work / "clipart" / name).parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(CLIPART / name)
        if row % 3:
            write_sidecar(path, [sample.vocabulary[tag] for tag in sample.tags[[row]].indices])
    suggest(work, tagjax.embed(sample))
    with server.serving(work / "review", 0) as (address, _), browsing() as page:
        page.goto(f"{address}#tag=animal")
        page.wait_for_selector("#status[data-status=ready]", timeout=600_000)
        page.click("#next")
        page.wait_for_timeout(3000)
        for card in page.locator("#questions .card").all()[:8]:
            is_animal = "animals/" in (card.locator(".frame").get_attribute("title") or "")
            card.locator(f"[value={'yes' if is_animal else 'no'}]").click()
        page.wait_for_timeout(5000)
        Image.open(io.BytesIO(page.screenshot())).save(common.FIGURES / "review.webp", quality=70)


def speed(work: Path) -> None:
    """Images of blurred noise, a third of them tagged, and features that follow the tags."""
    rng = np.random.default_rng(0)
    subjects = rng.integers(_SUBJECTS, size=_PICTURES)
    tags = rng.integers(_TAGS, size=(_SUBJECTS, 6))
    (work / "clipart").mkdir()
    for row, subject in enumerate(subjects):
        noise = Image.fromarray(rng.integers(256, size=(4, 6, 3), dtype=np.uint8))
        noise.resize((192, 128)).save(path := work / "clipart" / f"{row:05}.jpg")
        write_sidecar(path, [f"tag {tag}" for tag in rng.choice(tags[subject], 4 * (row % 3 == 0))])
    features = rng.normal(size=(_SUBJECTS, 768))[subjects] + rng.normal(size=(_PICTURES, 768))
    result = {"suggest": suggest(work, features.astype(np.float32), "--top=3")}
    path = work / "review" / "review.html"
    with browsing() as page:
        started = time.perf_counter()
        page.goto(path.as_uri())
        result["page"] = {"mb": path.stat().st_size / 1e6, "open_s": time.perf_counter() - started}
        for name, action in _ACTIONS.items():
            timed = f"t = performance.now(); {action}; $('grid').offsetTop; performance.now() - t"
            result["page"][f"{name}_ms"] = statistics.median(page.evaluate(timed) for _ in range(9))
    print(result)
    common.save("command_review_page", result)


def main(argv: list[str]) -> None:
    with tempfile.TemporaryDirectory() as work:
        {"figure": figure, "speed": speed}[argv[1]](Path(work))


if __name__ == "__main__":
    app.run(main)
