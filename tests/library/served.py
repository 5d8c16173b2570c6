"""A generated photo folder, and a client of the server that reviews it."""

import time
import uuid
from pathlib import Path
from typing import NamedTuple

import numpy as np
import requests
from PIL import Image

from tests.helpers import clustered
from tests.libraries import fill

HOSTILE = "</script><img src=x onerror=alert(1)>"
TAGS = ["ocean", "Places|Paris", "People|Paris", "depth of field", HOSTILE]
COUNT, TIFF = 240, 239


def name_of(row):
    return f"{row:03}.{'tif' if row == TIFF else 'png'}"


def write_library(work):
    """Image i is of subject i % 6, and the first 96 have its tag. Subject 5 has no tag at all.

    Its id is i + 1.
    Image 0 has `ocan` for `ocean`, 3 has `dof`, and 4 has the wrong tag People|Paris too.
    """
    tags = {row: [TAGS[row % 6], f"more {row % 6}"] for row in range(96) if row % 6 < 5}
    tags[0][0], tags[3][0] = "ocan", "dof"
    tags[4].append("People|Paris")
    photos = fill(work / "photos", {f"{row:03}.txt": "\n".join(x) for row, x in tags.items()})
    for row in range(COUNT):
        size = (1500, 1000) if row == TIFF else (36, 24)
        Image.new("RGB", size, (40 * (row % 6), row, 90)).save(photos / name_of(row))
    np.save(work / "f.npy", clustered(COUNT)[0])


def until(read, seconds=120):
    """The first true result of `read`."""
    deadline = time.monotonic() + seconds
    while not (result := read()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


class Served(NamedTuple):
    photos: Path
    out: Path
    address: str
    ticket: str = ""

    @property
    def origin(self):
        return self.address.rsplit("/", 2)[0]

    def request(self, method, path, **options):
        with requests.Session() as session:
            session.trust_env = False  # No proxy.
            address = path if path.startswith(self.origin) else self.address + path
            return session.request(method, address, allow_redirects=False, **options)

    def get(self, path="state", **values):
        response = self.request("GET", f"api/{path}", params=values)
        assert response.ok, response.text
        return response.json()

    def post(self, path, body=True, status=200):
        response = self.request("POST", f"api/{path}", json=body, headers={"Origin": self.origin})
        assert response.status_code == status, response.text
        return response.json() if response.ok else response.text

    def step(self, kind, rows=(), *tags, **more):
        """Sends a step, with a single tag repeated for each image. Returns its id."""
        tags = tags * len(rows) if rows else tags
        step = {"id": uuid.uuid4().hex, "kind": kind, "images": [*map(name_of, rows)], "tags": tags}
        self.post("step", step | more)
        return step["id"]

    def settle(self):
        """Waits until the model knows every answer."""
        assert not until(lambda: (x := self.get())["status"] == "ready" and x)["problem"]

    def tag(self, name):
        """A tag's view, once it knows every answer, with rows in place of ids."""
        ask = lambda: self.get(view="tag", tag=name)  # noqa: E731
        reply = until(lambda: (x := ask())["current"] and x["status"] != "reading" and x)
        return {
            "questions": [image - 1 for image in reply["tag"]["questions"]],
            "ranked": {image - 1: confidence for image, confidence in reply["tag"]["ranked"]},
            "answers": {image - 1: kind for image, tag, kind in reply["answers"] if tag == name},
            "files": {image - 1 for image, tag in reply["files"] if tag == name},
        }

    def change_files(self, action):
        return self.post(action, self.get(action)["digest"])
