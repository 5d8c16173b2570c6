"""What photo managers show for each image of a folder: darktable, digiKam, and Immich's rule."""

import contextlib
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import time
from pathlib import Path

import pytest

from tagjax.io.texts import legible
from tests.libraries import exiftool, fill

needs_darktable = pytest.mark.skipif(not shutil.which("darktable-cli"), reason="needs darktable")
needs_digikam = pytest.mark.skipif(
    not (shutil.which("digikam") and shutil.which("xvfb-run")), reason="needs digiKam and Xvfb"
)
needs_exiv2 = pytest.mark.skipif(not shutil.which("exiv2"), reason="needs Exiv2")
_DARKTABLE_FIELDS = ("creator", "publisher", "title", "description", "rights")
_DATES = ("SubSecDateTimeOriginal", "SubSecCreateDate", "DateTimeOriginal", "CreateDate")


def _text(data):
    """darktable stores IPTC's Latin-1 as it finds it."""
    return legible(data.decode(errors="surrogateescape"))


def darktable(work, *folders):
    """Imports the folders, and returns {path from `work`: fields} from darktable's database."""
    settings = ["--conf", "write_sidecar_files=never", "--disable-opencl"]
    places = ["--configdir", "dt", "--cachedir", "dt", "--library", "dt/library.db"]
    imports = [argument for folder in folders for argument in ("--import", folder)]
    # It imports only in order to export. That fails at once here, as the style does not exist.
    command = ["darktable-cli", *imports, "dt/x.jpg", "--style", "none", "--core"]
    subprocess.run([*command, *places, *settings], cwd=work, capture_output=True, timeout=600)
    with contextlib.closing(sqlite3.connect(work / "dt/library.db")) as database:
        database.text_factory = _text
        database.execute("ATTACH ? AS data", [str(work / "dt/data.db")])
        shown = {}
        for image, folder, name, flags, *rest in database.execute(
            "SELECT images.id, folder, filename, flags, datetime_taken, latitude, orientation "
            "FROM images JOIN film_rolls ON film_id = film_rolls.id"
        ).fetchall():
            texts, labels, tags = (
                database.execute(query, [image]).fetchall()
                for query in (
                    "SELECT key, value FROM meta_data WHERE id = ? AND key < 5",
                    "SELECT color FROM color_labels WHERE imgid = ?",
                    "SELECT name FROM tagged_images JOIN data.tags ON id = tagid WHERE imgid = ?",
                )
            )
            shown[Path(work, folder, name).relative_to(work).as_posix()] = (
                {"rating": flags & 15, "labels": labels}
                | dict(zip(("date", "latitude", "orientation"), rest, strict=True))
                | {_DARKTABLE_FIELDS[key]: value for key, value in texts}
                | {"tags": {tag for (tag,) in tags if not tag.startswith("darktable|")}}
            )
    return shown


def digikam(work, images):
    """Has digiKam scan `work`, which holds this many images, and returns {path: fields}."""
    home = work.with_name(f"{work.name}-digikam")
    work = shutil.copytree(work, work.with_name(f"{work.name}-distinct"))
    for number, path in enumerate(work.rglob("*.*")):  # It gives a copy its original's tags.
        if path.suffix in (".jpg", ".png", ".tif", ".dng"):
            path.write_bytes(path.read_bytes() + b"%d" % number)
    names = ("Name", "Name Thumbnails", "Name Face", "Name Similarity")
    settings = ["[General Settings]", "Version=7.9.0", "Scan At Start=true", "[Metadata Settings]"]
    settings += ["Use XMP Sidecar For Reading=true", "[Album Settings]", f"Album Path={work}"]
    settings += ["[Database Settings]", "Database Type=QSQLITE"]
    fill(home, {"digikamrc": "\n".join([*settings, *(f"Database {x}={home}/" for x in names), ""])})
    places = dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR"), str(home))
    variables = os.environ | places | {"QTWEBENGINE_DISABLE_SANDBOX": "1"}

    def rows(query, *values):
        with contextlib.closing(sqlite3.connect(home / "digikam4.db")) as database, database:
            return database.execute(query, values).fetchall()

    def run_until(query):
        program = ["xvfb-run", "-a", "digikam"]
        with subprocess.Popen(program, env=variables, start_new_session=True) as process:
            for _ in range(120):
                time.sleep(0.5)
                with contextlib.suppress(sqlite3.OperationalError):
                    if rows(query):
                        break
            os.killpg(process.pid, signal.SIGTERM)

    run_until("SELECT 1 FROM Settings WHERE keyword = 'Locale'")  # It has made its database.
    root = f"volumeid:?path={work}"
    rows(
        "INSERT INTO AlbumRoots (status, type, identifier, specificPath) VALUES (0, 1, ?, '/')",
        root,
    )
    run_until(f"SELECT 1 WHERE (SELECT count(*) FROM ImageInformation) >= {images}")
    tags = {x: (parent, name) for x, parent, name in rows("SELECT id, pid, name FROM Tags")}

    def path(tag):
        parent, name = tags[tag]
        return f"{path(parent)}|{name}" if parent else name

    shown = {}
    for image, folder, name in rows(
        "SELECT Images.id, relativePath, name FROM Images JOIN Albums ON album = Albums.id"
    ):
        found = (path(x) for (x,) in rows("SELECT tagid FROM ImageTags WHERE imageid = ?", image))
        shown[f"{folder[1:]}/{name}"] = {"tags": {x for x in found if not x.startswith("_Digikam")}}
    return shown


def immich(work, *folders):
    """{path from `work`: fields}, by the rules of Immich's metadata service over ExifTool's output.

    Tags are spelt with "|" between their levels.
    """
    rows = json.loads(exiftool(work, ["-json", "-struct", "-n", "-r", *folders]))
    files, shown = {row["SourceFile"]: row for row in rows}, {}
    for name, inside in files.items():
        if name.lower().endswith(".xmp"):
            continue
        beside = files.get(f"{name}.xmp") or files.get(f"{name.rpartition('.')[0]}.xmp", {})
        fields, dated = inside | beside, beside if beside.keys() & _DATES else inside
        listed = next(
            (x for x in ("TagsList", "HierarchicalSubject", "Keywords") if x in fields), ""
        )
        tags = values if isinstance(values := fields.get(listed, []), list) else [values]
        separator = "|" if listed == "HierarchicalSubject" else "/"
        found = {
            "date": next((dated[x] for x in _DATES if x in dated), None),
            "description": fields.get("ImageDescription") or fields.get("Description"),
            "tags": {str(tag).replace(separator, "|") for tag in tags},
        } | {
            x: fields.get(x) for x in ("Rating", "Orientation", "GPSLatitude", "ImageSize", "Make")
        }
        shown[name] = {field: value for field, value in found.items() if value is not None}
    return shown
