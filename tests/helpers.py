import contextlib
import http.server
import io
import re
import tarfile
import threading
from pathlib import Path

import jax
import numpy as np

from tagjax.api import meanings
from tagjax.io import vocabularies

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"


def clustered(count=120, seed=0):
    """Generated features [count, 16] around six centres, and tags [count, 20] that follow them.

    Cluster c has tags 3c..3c + 2. Tag 18 is on a random third, and tag 19 is on no image.
    """
    centres = np.random.default_rng(99).normal(size=(6, 16))
    rng = np.random.default_rng(seed)
    cluster = np.arange(count) % 6
    features = 3 + centres[cluster] + 0.4 * rng.normal(size=(count, 16))
    tags = np.zeros((count, 20), np.float32)
    for offset in range(3):
        tags[np.arange(count), 3 * cluster + offset] = 1
    tags[:, 18] = rng.random(count) < 1 / 3
    return features.astype(np.float32), tags


def as_lists(found):
    return [tags.tolist() for tags in found.tags]


def assert_lowers(function, *arguments):
    """Exports a function for a GPU and a TPU, with every matrix product at full precision."""
    text = jax.export.export(jax.jit(function), platforms=["cuda", "tpu"])(*arguments).mlir_module()
    assert all("HIGHEST" in line for line in re.findall(r"\.dot_general .*", text)), function


def tar(members, mode="w:gz"):
    """An archive of {name: bytes, or a TarInfo for a link}."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=mode) as archive:
        for name, data in members.items():
            if isinstance(data, tarfile.TarInfo):
                archive.addfile(data)
                continue
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return packed.getvalue()


@contextlib.contextmanager
def serving(pages, cut_first=False, ranges=True):
    """A server on loopback. Yields its address, and a list of each request's path and range."""
    log = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            wanted = self.headers.get("Range")
            log.append((self.path, wanted))
            if self.path not in pages:
                return self.send_error(404)
            start = int(wanted[6:-1]) if wanted and ranges else 0
            if start >= len(pages[self.path]):
                return self.send_error(416)
            body = pages[self.path][start:]
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if cut_first and len(log) == 1 else body)

        def log_message(self, *_):
            pass

    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}", log
    finally:
        server.shutdown()
        server.server_close()


def write_table(path, tags):
    lines = [
        f"<i>{i}.jpg," + ";".join(f"<b>{t}" for t in np.flatnonzero(r)) for i, r in enumerate(tags)
    ]
    path.write_text("\n".join(["image,tags", *lines]))
    return str(path)


def starter_word(word):
    """The shipped SigLIP 2 embedding of one of the starter's words, such as "Dog"."""
    leaves = [keyword.name.split("|")[-1] for keyword in vocabularies.starter()]
    return meanings.starter_words("siglip2_base")[leaves.index(word)]


def pictures_of(subjects):
    """Generated features in SigLIP 2's space, of subjects that are words of the starter."""
    mean = meanings.starter_words("siglip2_base").mean(axis=0)
    noise = np.random.default_rng(0).normal(0, 0.012, (len(subjects), len(mean)))
    return np.float32([starter_word(word) - mean for word in subjects] + noise)
