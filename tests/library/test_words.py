"""Words and names on the page, with the published weights of SigLIP 2."""

from pathlib import Path

import pytest

import tagjax
from tagjax import backbones
from tagjax.library.learning import suggesting
from tagjax.library.review import server
from tests.commands import in_tmp_path  # noqa: F401
from tests.libraries import fill
from tests.library.served import Served

FOLDERS = ["animals/birds", "food/fruit", "signs_and_symbols/flags/asia", "computer/hardware"]
EACH = 6


@pytest.mark.slow
def test_free_words_are_found_and_a_tag_starts_from_its_name():
    try:
        backbones.find("siglip2_base").release.find(None)
    except tagjax.InputError as error:
        pytest.skip(str(error))
    sample = tagjax.read("sample")
    names = [[x for x in sample.images if x.rpartition("/")[0] == y][:EACH] for y in FOLDERS]
    pictures = (sample.load(name) for some in names for name in some)
    photos = fill(Path("photos"), {f"{row:02}.webp": x for row, x in enumerate(pictures)})
    flags = {"backbone": "siglip2_base"}
    with (
        suggesting.up_to_date(photos, flags, None, None) as library,
        server.serving(library, 0) as (address, _),
    ):
        served = Served(photos, photos, address)
        found = served.get(view="search", words="the flag of a country")["search"]
        assert {(image - 1) // EACH for image in found["alike"][:EACH]} == {2}
        assert not found["tagged"] and not found["named"]

        served.step("new_tag", (), "Vogel")
        best = list(served.tag("Vogel")["ranked"])[: EACH - 1]
        assert {row // EACH for row in best} == {0}
        assert served.get(f"why/{best[0] + 1}", tag="Vogel")["rank"] <= 2
