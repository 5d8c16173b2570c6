"""Downloads that resume, and taking files out of an archive safely.

The benchmarks' image archives are large, so a download must resume. pooch 1.9 does not: after a
transfer cut at half, it deleted the partial file and asked again from byte 0. huggingface_hub's
`http_get` takes an offset, but is not public API and refuses every host under HF_HUB_OFFLINE.
tarfile's `filter="data"` is missing from Python 3.11.2, which Debian 12 ships.
"""

import hashlib
import shutil
import tarfile
import zlib
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from tqdm import tqdm

from tagjax.errors import InputError
from tagjax.io import files

_TIMEOUTS = (4, 60)  # Seconds to connect, and between bytes.


class Unreachable(Exception):
    """A download failed. The caller knows what to advise."""


def download(address: str, path: Path) -> None:
    """Fetches `address` to `path`, going on from where an earlier attempt stopped."""
    import requests

    partial = files.make_folder(path.parent) / f"{path.name}.partial"
    have = partial.stat().st_size if partial.exists() else 0
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    try:
        with requests.get(address, headers=headers, stream=True, timeout=_TIMEOUTS) as response:
            if have and response.status_code == requests.codes.range_not_satisfiable:
                partial.unlink()
                return download(address, path)
            response.raise_for_status()
            have = have if response.status_code == requests.codes.partial_content else 0
            left = response.headers.get("Content-Length")
            total = have + int(left) if left else None
            with (
                partial.open("ab" if have else "wb") as file,
                tqdm(
                    desc=path.name,
                    initial=have,
                    total=total,
                    unit="B",
                    unit_scale=True,
                    disable=None,
                ) as progress,
            ):
                for piece in response.iter_content(1 << 16):
                    progress.update(file.write(piece))
        partial.replace(path)
    except requests.HTTPError as error:
        raise Unreachable(f"HTTP status {response.status_code}") from error
    except requests.RequestException as error:
        raise Unreachable(type(error).__name__) from error
    except OSError as error:
        raise InputError(f"Cannot write {partial}: {error.strerror}.") from error


def extract(archive: Path, inside: str | None, folder: Path) -> None:
    """Copies the plain files under `inside` to `folder`. Links, and paths that climb, are left."""
    try:
        with tarfile.open(archive, "r|*") as members:
            for member in members:
                path = PurePosixPath(member.name)
                climbs = ".." in path.parts or any(mark in member.name for mark in "\\:")
                base = path.parent if inside is None else inside
                if not member.isfile() or climbs or not path.parent.is_relative_to(base):
                    continue
                target = folder / path.relative_to(base)
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as file:
                    shutil.copyfileobj(members.extractfile(member), file)  # type: ignore[arg-type]
    except (tarfile.TarError, EOFError, zlib.error, OSError) as error:
        raise InputError(f"Cannot unpack {archive}: {error}.") from error


def digest(folder: Path, names: Iterable[str]) -> str:
    """One SHA-256 over some files' names and contents. Archives of them need not be byte-stable."""
    listing = "".join(f"{files.file_digest(folder / name)}  {name}\n" for name in sorted(names))
    return hashlib.sha256(listing.encode()).hexdigest()
