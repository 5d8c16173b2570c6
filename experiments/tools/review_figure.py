"""Draws docs/figures/review.webp in Chromium, from Debian's openclipart-png.

python -m experiments.tools.review_figure

It shows the sample's images at full size, with every third one's tags hidden.
"""

import io
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from playwright import sync_api

import tagjax
from experiments import common
from tagjax.library.learning import suggesting
from tagjax.library.review import server

CLIPART = Path("/usr/share/openclipart/png")


def draw(work: Path) -> None:
    sample, folder = tagjax.read("sample"), work / "clipart"
    for row, name in enumerate(sample.images):
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(CLIPART / name)
        if row % 3:
            tags = (sample.vocabulary[tag] for tag in sample.tags[[row]].indices)
            path.with_suffix(".txt").write_text("\n".join(tags), encoding="utf-8")
    np.save(work / "features.npy", tagjax.embed(sample)[np.argsort(sample.images)])
    flags = {"features": str(work / "features.npy")}
    with (
        suggesting.up_to_date(folder, flags, None, None) as library,
        server.serving(library, 0) as (address, _),
        sync_api.sync_playwright() as driver,
    ):
        quiet = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page = browser.new_page(viewport={"width": 1400, "height": 800})
        page.goto(f"{address}#view=tag&tag=animal")
        page.wait_for_selector("header[data-status=ready]", timeout=600_000)
        page.click("#next")
        for card in page.locator("#questions .card").all()[:8]:
            is_animal = "animals/" in (card.locator(".frame").get_attribute("title") or "")
            card.locator(f"[data-kind={'yes' if is_animal else 'no'}]").click()
        page.wait_for_selector("header[data-status=ready]")
        page.wait_for_timeout(3000)  # For the thumbnails.
        Image.open(io.BytesIO(page.screenshot())).save(common.FIGURES / "review.webp", quality=70)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        os.environ["TAGJAX_CATALOGUE_DIR"] = work
        draw(Path(work))
