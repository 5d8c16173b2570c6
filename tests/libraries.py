"""Small photo libraries, and ExifTool as the judge of their metadata."""

import io
import json
import shutil
import subprocess

import pytest
from PIL import Image

import tagjax
from tagjax.io.photos import xmp
from tests.helpers import FIXTURES

MANAGERS = ("lightroom", "darktable", "digikam")
MANAGED = {"Paris", "Places|Paris", "sky"}  # What each of their sidecars holds.
needs_exiftool = pytest.mark.skipif(not shutil.which("exiftool"), reason="needs ExifTool")


def sidecar(manager):
    return (FIXTURES / "sidecars" / f"{manager}.xmp").read_bytes()


def packet(body="", attributes=""):
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f'<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/" {attributes}>{body}'
        "</rdf:Description></rdf:RDF></x:xmpmeta>"
    )


def subjects(*tags):
    items = "".join(f"<rdf:li>{tag}</rdf:li>" for tag in tags)
    return packet(f"<dc:subject><rdf:Bag>{items}</rdf:Bag></dc:subject>")


def listing(attributes="", **lists):
    body = ""
    for name, tags in lists.items():
        prefix, namespace, local, container, _ = getattr(xmp, name.upper())
        items = "".join(f"<rdf:li>{tag}</rdf:li>" for tag in tags)
        body += f'<{prefix}:{local} xmlns:{prefix}="{namespace}"><rdf:{container}>{items}'
        body += f"</rdf:{container}></{prefix}:{local}>"
    return packet(body, attributes)


def picture(kind="JPEG", **options):
    data = io.BytesIO()
    Image.new("RGB", (8, 8)).save(data, kind, **options)
    return data.getvalue()


def fill(folder, files):
    """Writes {name: bytes or text}."""
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return folder


def snapshot(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def tags_of(source):
    read = tagjax.read(source)
    rows = zip(read.images, read.tags.toarray(), strict=True)
    return {image: {read.vocabulary[t] for t in row.nonzero()[0]} for image, row in rows}


def exiftool(folder, *commands):
    """Runs lists of arguments in one process."""
    arguments = "\n-execute\n".join("\n".join(command) for command in commands)
    done = subprocess.run(
        ["exiftool", "-@", "-"], cwd=folder, input=arguments.encode(), capture_output=True
    )
    assert done.returncode == 0 and b"Error:" not in done.stderr, done.stderr
    return done.stdout


def judged(folder, *names):
    """What ExifTool finds in the XMP of each file."""
    rows = json.loads(exiftool(folder, ["-json", "-struct", "-XMP:all", "-Warning", *names]))
    return {row.pop("SourceFile"): row for row in rows}
