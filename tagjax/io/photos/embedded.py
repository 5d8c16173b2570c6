"""The metadata inside an image's file: XMP, IPTC and EXIF."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from lxml import etree

from tagjax.errors import InputError
from tagjax.io import collect
from tagjax.io.photos import containers, iptc, tiff, xmp

_IN_TIFF = {700: "XMP", 33723: "IPTC", 34377: "Photoshop"}


class Contents:
    """What a file holds. A damaged block is one of its `problems`, and spoils no other."""

    def __init__(self, path: Path, data: bytes | None = None, is_brief: bool = True) -> None:
        """Reads the file, or its `data`. Brief EXIF has only the keywords and the orientation."""
        self.path, self.problems, self._is_brief = path, list[str](), is_brief
        self.packets, self.iptc, self.exif = list[etree._Element](), iptc.Record(), dict[str, str]()
        if data is None and not collect.is_file(path):
            return
        try:
            with path.open("rb") if data is None else io.BytesIO(data) as file:
                if containers.kind_of(file) == "TIFF":
                    self._add_tiff(file)
                for kind, block in containers.blocks(file):
                    self._add(kind, block)
        except OSError as error:
            self.problems.append(f"Cannot read the metadata of {path}: {error.strerror}.")
        except tiff.DAMAGE as error:
            self.problems.append(f"The metadata of {path} is damaged: {error}.")

    def keywords(self, beside: Sequence[str] = ()) -> xmp.Held:
        """`beside` are the photo's other keywords, of which IPTC may hold garbled copies."""
        held, windows = xmp.held(*self.packets), self.exif.get("XPKeywords", "").split(";")
        if not self.iptc.values:
            return held._replace(every=xmp.usable([*held.every, *windows]))
        others = [*beside, *windows]
        every = iptc.reconcile(self.iptc, list(held.every), others, self.path, self.problems)
        in_iptc = iptc.reconcile(self.iptc, [], [*others, *held.every], self.path, [])
        return held._replace(every=xmp.usable(every + windows), iptc=xmp.usable(in_iptc))

    def _add(self, kind: str, block: bytes) -> None:
        try:
            if kind == "XMP" and block.strip(b"\0"):
                self.packets += xmp.load(block, f"The XMP in {self.path}", self.problems)
            elif kind == "EXIF":
                self._add_tiff(io.BytesIO(block.removeprefix(b"Exif\0\0")))
            elif kind == "Photoshop":
                self.iptc.add_resources(block)
            elif kind == "IPTC":
                self.iptc.add_fields(block)
        except InputError as error:
            self.problems.append(str(error))
        except tiff.DAMAGE as error:
            self.problems.append(f"The {kind} block in {self.path} is damaged: {error}.")

    def _add_tiff(self, file: BinaryIO) -> None:
        reader = tiff.Reader(file)
        fields, _ = reader.directory(reader.first)
        self.exif = reader.exif(fields, self._is_brief) | self.exif
        for tag in filter(fields.__contains__, _IN_TIFF):
            self._add(_IN_TIFF[tag], reader.data(fields[tag]))
