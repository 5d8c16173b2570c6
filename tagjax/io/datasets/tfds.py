"""A multi-label set from TensorFlow Datasets, read without TensorFlow and without the network."""

import importlib.util
import json
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from tagjax.errors import InputError, check_choice
from tagjax.io import collect
from tagjax.io.datasets.tfrecords import TFRecords
from tagjax.types import Collection

PREFIX = "tfds:"
_SAMPLE = 100  # Examples; a split with no label among its first ones has had its labels withheld.


def read(source: str) -> Collection:
    """Reads "tfds:NAME:KEY", such as "tfds:voc/2007:labels" or "tfds:coco/2017:objects/label".

    The test images are the "test" split if it has labels, and "validation" then joins the training
    images. Otherwise they are "validation". An image's name is its split and its index there.
    """
    name, _, key = source.removeprefix(PREFIX).rpartition(":")
    if not name:
        raise InputError(f"Write a TFDS source as tfds:NAME:LABEL_KEY, not {source}.")
    features, splits = _open(name)
    image_key, labels_of = _keys(name, features, key)
    lock = threading.Lock()

    def example(split: str, index: int) -> Any:
        from tensorflow_datasets.proto import tf_example_pb2

        try:
            with lock:
                return tf_example_pb2.Example.FromString(splits[split][index]).features.feature
        except Exception as error:  # ArrayRecord and protobuf raise many kinds of error.
            raise InputError(f"Cannot read {split}/{index} of {name}: {error}") from error

    def labelled(split: str) -> bool:
        return any(labels_of(example(split, i)) for i in range(min(len(splits[split]), _SAMPLE)))

    used: list[str] = [s for s in ("train", "validation", "test") if s in splits and labelled(s)]
    used = used if "train" in used else list(splits)
    tagged = {
        f"{split}/{index}": labels_of(example(split, index))
        for split in used
        for index in tqdm(
            range(len(splits[split])), f"{name}, {split}", delay=2, leave=False, disable=None
        )
    }

    def load(image: str) -> bytes:
        split, index = image.split("/")
        return example(split, int(index))[image_key].bytes_list.value[0]

    test = np.array([image.startswith(f"{used[-1]}/") for image in tagged])
    return collect.collect(tagged, load, test=test if used[0] == "train" != used[-1] else None)


def _open(name: str) -> tuple[Any, dict[str, Any]]:
    """The features' structure, and each split's records, from the newest prepared version."""
    root = Path(os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets").expanduser()
    path, _, version = name.partition(":")
    if (default := root / path / ".config" / "metadata.json").is_file():  # "voc" is "voc/2007".
        path += f"/{json.loads(collect.read_text(default))['default_config_name']}"
    formats = ["tfrecord"]
    if importlib.util.find_spec("array_record"):  # It has wheels for Linux only.
        formats.append("array_record")
    prepared = [
        info.parent
        for info in (root / path).glob(f"{version or '*'}/dataset_info.json")
        if info.parent.name.replace(".", "").isdecimal()
        and any(any(info.parent.glob(f"*.{kind}*")) for kind in formats)
    ]
    if not prepared:
        raise InputError(
            f"{name} is not prepared as {' or '.join(formats)} files in {root} (TFDS_DATA_DIR "
            "moves that). Preparing it needs TensorFlow, once:\n"
            "  pip install tensorflow\n"
            f"""  python -c "import tensorflow_datasets as tfds; tfds.load('{name}')\""""
        )
    import tensorflow_datasets as tfds

    newest = max(prepared, key=lambda folder: [int(part) for part in folder.name.split(".")])
    builder = tfds.builder_from_directory(newest)
    if not any(newest.glob("*.tfrecord*")):
        raw = tfds.decode.DeserializeMethod.RAW_BYTES
        return builder.info.features, builder.as_data_source(deserialize_method=raw)
    return builder.info.features, {
        split: TFRecords(newest, split, info.num_examples)
        for split, info in builder.info.splits.items()
    }


def _keys(name: str, features: Any, key: str) -> tuple[str, Callable[[Any], list[str]]]:
    """The key of the image, and a function from an example to its labels under `key`."""
    from tensorflow_datasets import features as kinds

    def leaves(feature: Any, path: str) -> Iterator[tuple[str, Any]]:
        if isinstance(feature, kinds.Sequence):
            yield from leaves(feature.feature, path)
        elif isinstance(feature, kinds.FeaturesDict):
            for part in feature.keys():  # noqa: SIM118 (it is no dict)
                yield from leaves(feature[part], f"{path}/{part}".lstrip("/"))
        else:
            yield path, feature

    found = dict(leaves(features, ""))
    images = sorted(path for path, feature in found.items() if isinstance(feature, kinds.Image))
    if not images:
        raise InputError(f"{name} has no images.")
    labels = [path for path, f in found.items() if isinstance(f, kinds.ClassLabel | kinds.Text)]
    check_choice(f"label key of {name}", key, sorted(labels))

    names = found[key].names if isinstance(found[key], kinds.ClassLabel) else None

    def labels_of(example: Any) -> list[str]:
        if names is None:
            return [text.decode(errors="replace") for text in example[key].bytes_list.value]
        return [names[label] for label in example[key].int64_list.value if label >= 0]

    return "image" if "image" in images else images[0], labels_of
