import pytest

import tagjax
from tagjax.io import files
from tagjax.io.datasets import ucmerced
from tests.helpers import serving
from tests.io.datasets.test_mirflickr import names, zipped

# Generated files in the published layout.
TABLE = "IMAGE\\LABEL\tbare-soil\tsea\r\nbeach00\t0\t1\r\nrunway07\t1\t0\r\n"
PICTURES = {
    f"UCMerced_LandUse/Images/{name[:-2]}/{name}.tif": name for name in ("beach00", "runway07")
}


def read(monkeypatch, table):
    labels = zipped({"multilabels/LandUse_Multilabeled.txt": table})
    with serving({"/labels.zip": labels, "/images.zip": zipped(PICTURES)}) as (server, _):
        monkeypatch.setattr(ucmerced, "LABELS", f"{server}/labels.zip")
        monkeypatch.setattr(ucmerced, "IMAGES", f"{server}/images.zip")
        return tagjax.read("ucmerced")


def test_the_folder_is_built_from_the_zips(monkeypatch):
    photos = read(monkeypatch, TABLE)
    assert dict(zip(photos.images, names(photos), strict=True)) == {
        "images/beach00.tif": ["sea"],
        "images/runway07.tif": ["bare soil"],
    }
    assert photos.open("images/runway07.tif").read() == b"runway07"


def test_a_missing_image_is_named_and_leaves_no_folder(monkeypatch):
    with pytest.raises(tagjax.InputError, match=r"images\.zip is not the published.*forest01"):
        read(monkeypatch, TABLE + "forest01\t0\t0\r\n")
    assert not (files.cache_folder() / "data/ucmerced").exists()


def test_the_real_copy(real_data):
    real_data("ucmerced")
    assert tagjax.read("ucmerced").tags.shape == (2100, 17)
