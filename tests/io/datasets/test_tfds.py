"""Real array_record sets, with generated images in the feature structure of VOC and COCO."""

import importlib.util
import io
import runpy
import shutil
import socket
import sys

import numpy as np
import pytest
import tensorflow_datasets as tfds
from PIL import Image
from tensorboardX import RecordWriter
from tensorflow_datasets import features as kinds

import tagjax
from tagjax import backbones
from tagjax.io.photos import images
from tagjax.runner import experiment
from tests.api.test_embedding import TINY, write_gain
from tests.helpers import ROOT

NAMES = ["red", "green", "blue", "thing"]
BOX = kinds.BBox(0.0, 0.0, 1.0, 1.0)
CONFIGS = ROOT / "configs"


def structure(name):
    label = kinds.ClassLabel(names=NAMES)
    objects = {"label": label, "bbox": kinds.BBoxFeature()}
    common = {"image": kinds.Image(), "image/filename": kinds.Text()}
    if name == "coco":
        objects |= {"id": np.int64, "area": np.int64, "is_crowd": np.bool_}
        return common | {"image/id": np.int64, "objects": kinds.Sequence(objects)}
    objects |= {
        "pose": kinds.ClassLabel(names=["left"]),
        "is_truncated": np.bool_,
        "is_difficult": np.bool_,
    }
    lists = {"labels": kinds.Sequence(label), "labels_no_difficult": kinds.Sequence(label)}
    return common | lists | {"objects": kinds.Sequence(objects)}


def example(name, split, i):
    pixels = np.zeros((8, 12, 3), np.uint8)
    pixels[..., i % 3] = 200 + i
    file = io.BytesIO()  # TFDS would need TensorFlow to encode an array.
    Image.fromarray(pixels).save(file, "JPEG")
    common, labels = {"image": file.getvalue(), "image/filename": f"{i}.jpg"}, [i % 3, 3, 3]
    if name == "coco":  # Its test labels are withheld.
        objects = [{"label": n, "bbox": BOX, "id": 0, "area": 1, "is_crowd": False} for n in labels]
        return common | {"image/id": i, "objects": [] if split == "test" else objects}
    rest = {"bbox": BOX, "pose": 0, "is_truncated": False, "is_difficult": False}
    objects = [{"label": n} | rest for n in labels]
    return common | {"labels": labels[:2], "labels_no_difficult": labels[:1], "objects": objects}


def prepare(kind, config, version, folder):
    with tfds.core.registered.skip_registration():

        class Builder(tfds.core.GeneratorBasedBuilder):
            name = kind
            VERSION = tfds.core.Version(version)
            BUILDER_CONFIGS = (tfds.core.BuilderConfig(name=config),)

            def _info(self):
                return tfds.core.DatasetInfo(
                    builder=self, features=kinds.FeaturesDict(structure(kind))
                )

            def _split_generators(self, _):
                sizes = {"train": 30, "validation": 9, "test": 6}
                return {
                    split: self._generate_examples(split, size) for split, size in sizes.items()
                }

            def _generate_examples(self, split, size):
                return ((i, example(kind, split, i)) for i in range(size))

    offline = tfds.download.DownloadConfig(try_download_gcs=False)
    Builder(data_dir=folder, file_format="array_record").download_and_prepare(
        download_config=offline
    )


def refuse(*_, **__):
    raise AssertionError("A TFDS source must not use the network.")


@pytest.fixture(scope="module", autouse=True)
def data_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tfds")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
        patch.setattr(socket.socket, "connect", refuse)
        patch.setattr(socket, "getaddrinfo", refuse)
        patch.setenv("TFDS_DATA_DIR", str(folder))
        prepare("voc", "2007", "5.0.0", folder)
        prepare("coco", "2017", "1.1.0", folder)
        yield folder


@pytest.mark.parametrize(
    ("source", "images_in_all", "test_split"),
    [
        ("tfds:voc/2007:labels", 45, "test"),
        ("tfds:voc:labels", 45, "test"),
        ("tfds:voc/2007:5.0.0:objects/label", 45, "test"),
        ("tfds:coco/2017:objects/label", 39, "validation"),
    ],
)
def test_tags_images_and_splits(source, images_in_all, test_split):
    collection = tagjax.read(source)
    assert len(collection) == images_in_all
    assert [name.startswith(test_split) for name in collection.images] == collection.test.tolist()
    for name, tags in zip(collection.images, collection.tags.toarray(), strict=True):
        colour = np.argmax(images.decode(collection.load(name), name, 9).getpixel((0, 0)))
        assert set(np.array(collection.vocabulary)[tags > 0]) == {NAMES[colour], "thing"}
    assert importlib.util.find_spec("tensorflow") is None


def test_tfrecord_files_read_the_same_without_array_record(data_folder, tmp_path, monkeypatch):
    """TFDS would need TensorFlow to write them, so tensorboardX does."""
    expected = tagjax.read("tfds:voc/2007:labels")
    pixels = [expected.load(name) for name in expected.images]
    folder = shutil.copytree(data_folder / "voc", tmp_path / "voc") / "2007" / "5.0.0"
    splits = tfds.builder_from_directory(folder).as_data_source()
    records = {split: list(source.data_source) for split, source in splits.items()}
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "array_record", None)
    with pytest.raises(tagjax.InputError, match="not prepared as tfrecord files"):
        tagjax.read("tfds:voc/2007:labels")

    for split in records:
        next(folder.glob(f"*-{split}.array_record*")).unlink()
        writer = RecordWriter(str(folder / f"voc-{split}.tfrecord-00000-of-00001"))
        for record in records[split]:
            writer.write(record)
        writer.close()
    info = folder / "dataset_info.json"
    info.write_text(info.read_text().replace("array_record", "tfrecord"))
    found = tagjax.read("tfds:voc/2007:labels")
    assert found.images == expected.images and not (found.tags != expected.tags).nnz
    assert [found.load(name) for name in found.images] == pixels

    cut = next(folder.glob("*-test.tfrecord*"))
    cut.write_bytes(cut.read_bytes()[:-9])
    with pytest.raises(tagjax.InputError, match="5 of the 6 records of test"):
        tagjax.read("tfds:voc/2007:labels")


@pytest.mark.parametrize("name", ["lsr_voc", "lsr_coco"])
def test_the_configs_run(name, tmp_path, monkeypatch):
    monkeypatch.setitem(backbones.BACKBONES, "tiny", TINY)
    write_gain(tmp_path, 1)
    config = runpy.run_path(str(CONFIGS / f"{name}.py"))["get_config"]()
    config.update(backbone="tiny", weights=str(tmp_path), num_seeds=1)
    assert experiment.run(config, tmp_path)["metrics"]["lsr_img"]["AR@1"] > 0.8


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("tfds:voc/2012:labels", r"(?s)pip install tensorflow.*tfds.load\('voc/2012'\)"),
        ("tfds:voc/2007:label", "did you mean 'labels'.*objects/label"),
        ("tfds:voc/2007", "tfds:NAME:LABEL_KEY"),
    ],
)
def test_a_mistake_is_named(source, message):
    with pytest.raises(tagjax.InputError, match=message):
        tagjax.read(source)
