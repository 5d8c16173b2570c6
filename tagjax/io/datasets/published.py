"""Finding a benchmark's files: in the data folder, in the cache, or by a verified download."""

import contextlib
import functools
import os
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from tagjax.errors import InputError
from tagjax.io import files
from tagjax.io.datasets import download


class File(NamedTuple):
    """A published file."""

    name: str  # Its path under the data folder.
    address: str
    digest: str  # Its SHA-256.


class Archive(NamedTuple):
    """A folder in a published tar archive."""

    name: str  # Its path under the data folder.
    address: str
    inside: str | None  # Its path in the archive; with None, every file, whatever its folder.
    contents: Callable[[Path], Iterable[str]]  # The files that it must hold.
    digest: str | None = None  # `download.digest` of those, where it is known.


def find(name: str) -> Path:
    """The path in the data folder if something is there, and otherwise the path in the cache."""
    chosen = os.environ.get("TAGJAX_DATA_DIR")
    if chosen and (path := Path(chosen).expanduser() / name).exists():
        return path
    return files.cache_folder() / "data" / name


def locate_file(file: File) -> Path:
    """The file's local path, after a download and a checksum test if it is not there yet."""
    path = find(file.name)
    if not path.exists():
        fetched = path.with_name(f"{path.name}.download")
        advice = f"Save it as {path}, or as $TAGJAX_DATA_DIR/{file.name}"
        fetch(file.name, file.address, fetched, advice)
        if files.file_digest(fetched) != file.digest:
            fetched.unlink()
            raise InputError(f"{file.address} did not have the expected checksum; try again.")
        fetched.replace(path)
    return path


def locate(archive: Archive) -> Path:
    """The folder's local path, after downloading, unpacking and verifying it if needed."""
    folder = find(archive.name)
    if folder.exists():
        return folder
    packed = folder.with_name(f"{folder.name}.tar{Path(archive.address).suffix.replace('.t', '.')}")
    if not packed.exists():
        advice = f"or put its {archive.inside or 'files'} at $TAGJAX_DATA_DIR/{archive.name}"
        fetch(archive.name, archive.address, packed, f"Save it as {packed},\n  {advice}")
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".unpacking-") as scratch:
        unpacked = Path(scratch) / "contents"
        try:
            download.extract(packed, archive.inside, unpacked)
            _verify(archive, unpacked)
        except InputError as error:
            raise InputError(
                f"{packed} is not the published {archive.name}; delete it to download it again. "
                f"{error}"
            ) from error
        if not folder.exists():  # Another run may have finished first.
            unpacked.rename(folder)
    packed.unlink(missing_ok=True)
    return folder


@contextlib.contextmanager
def building(folder: Path, *addresses: str) -> Iterator[tuple[Path, ...]]:
    """An empty folder to fill, then each address's file. The first becomes `folder` at the end."""
    paths = [folder.with_name(address.rpartition("/")[2]) for address in addresses]
    for address, path in zip(addresses, paths, strict=True):
        if not path.exists():
            advice = f"or put a prepared folder at $TAGJAX_DATA_DIR/{folder.name}"
            fetch(folder.name, address, path, f"Save it as {path},\n  {advice}")
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".unpacking-") as scratch:
        yield (built := files.make_folder(Path(scratch) / "contents")), *paths
        if not folder.exists():  # Another run may have finished first.
            built.rename(folder)
    for path in paths:
        files.remove(path)


@contextlib.contextmanager
def opening_zip(path: Path) -> Iterator[dict[str, Callable[[], bytes]]]:
    """A reader of each file in a published zip, by its path and by its name alone."""
    try:
        with zipfile.ZipFile(path) as archive:
            readers = {name: functools.partial(archive.read, name) for name in archive.namelist()}
            yield {**{Path(name).name: read for name, read in readers.items()}, **readers}
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError) as error:
        raise not_published(path, repr(error)) from error
    except OSError as error:
        raise InputError(f"Cannot unpack {path}: {error}.") from error


def not_published(path: Path, reason: str) -> InputError:
    """The error for a downloaded file that is not what it should be."""
    return InputError(
        f"{path} is not the published file ({reason}); delete it to download it again."
    )


def _verify(archive: Archive, folder: Path) -> None:
    names = list(archive.contents(folder))
    if absent := [name for name in names if not (folder / name).is_file()]:
        raise InputError(f"It lacks {len(absent)} of its files, such as {absent[0]}.")
    if archive.digest and download.digest(folder, names) != archive.digest:
        raise InputError("Its files do not have the expected checksum.")


def fetch(name: str, address: str, path: Path, where: str) -> None:
    """Downloads `address` to `path`. If that fails, the error says `where` to put it by hand."""
    try:
        download.download(address, path)
    except download.Unreachable as error:
        raise InputError(
            f"{name} is not on this machine, and the download failed ({error}).\n"
            f"  Fetch {address}\n"
            f"  {where}\n"
            "Or run the bundled sample, which needs no network:\n"
            "  python -m tagjax.main --config=configs/lsr_sample.py"
        ) from error
