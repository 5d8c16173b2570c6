"""What a folder holds besides its images: copies of them, and images in other formats."""

import collections
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from tagjax.io import collect

_COPIES = re.compile(
    # Thumbnails and previews.
    r"@eaDir|@__thumb|@Transcode|__MACOSX|.*\.lrdata"
    # Wastebaskets.
    r"|[#@]recycle|#SynoRecycle|\$RECYCLE\.BIN|RECYCLER|Network Trash Folder"
    # Snapshots: of Synology, QNAP, NetApp, Samba, Windows and Time Machine.
    r"|[#@~]snapshots?|@sharesnap|@Recently-Snapshot|@GMT-[\d.-]+|System Volume Information"
    r"|Backups\.backupdb",
    re.IGNORECASE,
)
# The libraries of Apple Photos, iPhoto, Aperture, Lightroom and Capture One. Only their managers
# may change them, and most of their images are previews.
_BUNDLE = re.compile(
    r".+\.(photoslibrary|(migrated)?(photo|ap)library|lrlibrary|lrcat-data|cocatalog)",
    re.IGNORECASE,
)
_OTHER_FORMATS = re.compile(
    r"\.(jxl|jp2|j2k|jp[fxs]|jxr|wdp|hdp|mpo|insp|bpg|qoi|apng|avifs|hei[cf]s|ps[db]|xcf|kra|ora"
    r"|afphoto|exr|hdr|tga|pcx|dds|dib|p[bgpnaf]m|ico|svgz?|eps|dcm|fits?|pcd|pi?ct"
    r"|raw|x3f|gpr|fff|dcr|kdc|k25|mef|mos|srf|ori|eip|lfp|bay|rwz|mdc|jpm|wbmp|emf|wmf)",
    re.IGNORECASE,
)
# Files that are common beside images, and so are not opened: notes, videos, cameras' thumbnails
# and editors' backups.
_NO_IMAGES = re.compile(r"\.(json|aae|pp3|dop|mov|mp4|thm|bak|\w+_original|\w+~)", re.IGNORECASE)
_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8|II\*\0|MM\0\*|RIFF....WEBP|....ftyp(hei|avif|mif1)"
    rb"|8BPS|\0\0\0\x0c(JXL |jP  )",
    re.DOTALL,
)


def holds_copies(folder: str) -> bool:
    """Whether a folder of this name holds thumbnails, deleted files or snapshots."""
    return bool(_COPIES.fullmatch(folder))


def is_bundle(folder: str) -> bool:
    """Whether a folder of this name is a photo manager's own library."""
    return bool(_BUNDLE.fullmatch(folder))


def bundle_around(folder: str) -> Path | None:
    """The manager's library that a folder is or is in. `folder` has no links in it."""
    return next((x for x in (Path(folder), *Path(folder).parents) if is_bundle(x.name)), None)


def unread_images(paths: Iterable[Path]) -> list[str]:
    """A sentence for each suffix of the images among `paths`, which tagjax does not read."""
    by_suffix = collections.defaultdict(list)
    for path in paths:
        if _OTHER_FORMATS.fullmatch(path.suffix):
            by_suffix[f"tagjax does not read {path.suffix.lower()} images"].append(path)
        elif not _NO_IMAGES.fullmatch(path.suffix) and _starts_as_image(path):
            by_suffix["tagjax knows an image by its suffix"].append(path)
    return [f"Passed over, as {why}: {listed(found)}." for why, found in by_suffix.items()]


def listed(paths: Sequence[object]) -> str:
    """The first of some files, and the number of the others."""
    return f"{paths[0]} and {len(paths) - 1:,} more" if paths[1:] else str(paths[0])


def _starts_as_image(path: Path) -> bool:
    if not collect.is_file(path):
        return False
    try:
        with path.open("rb") as file:
            return bool(_SIGNATURE.match(file.read(16)))
    except OSError:
        return False
