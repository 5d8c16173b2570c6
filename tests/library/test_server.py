"""`tagjax review`, through its HTTP interface, on a server of the tests' own."""

import contextlib
import io
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from PIL import ExifTags, Image

from tagjax.api import answers as learning
from tagjax.library.catalogue import finding, opening, state
from tagjax.library.learning import features, search, supervision
from tagjax.library.review import address, reasons, server
from tagjax.library.review.photos import Photos
from tests.commands import CHEAP, command, in_tmp_path, read_csv, write_table  # noqa: F401
from tests.helpers import FIXTURES, ROOT, clustered
from tests.libraries import fill, snapshot, subjects, tags_of
from tests.library.owner import answers
from tests.library.served import COUNT, TIFF, Served, name_of, until


def test_only_the_page_itself_is_answered(served):
    def status(path, method="GET", **headers):
        return served.request(method, path, headers=headers, json={}).status_code

    port = served.origin.rpartition(":")[2]
    assert served.origin.startswith("http://127.0.0.1:")
    assert status("") == status("", Host=f"localhost:{port}") == 200
    for path in ("/", "/api/state", "/wrong/", "/wrong/thumbnail/0", "/é/"):
        assert status(served.origin + path) == 403
    for host in (f"photos.example:{port}", "127.0.0.1", f"127.0.0.1.example:{port}"):
        assert status("api/state", Host=host) == 403
    for origin in ("http://photos.example", "null", "http://127.0.0.1:1"):
        assert status("api/look", "POST", Origin=origin) == status("", Origin=origin) == 403
    assert status("api/look", "POST") == 403
    assert status("api/look", "POST", Origin=served.origin) == 200
    assert [status(served.ticket), status(served.ticket)] == [302, 403]
    assert "default-src 'self'" in served.request("GET", "").headers["Content-Security-Policy"]


def test_no_file_is_served_but_the_collections_images(served):
    assert served.request("GET", "full/2").content == (served.photos / "001.png").read_bytes()
    sizes = [
        Image.open(io.BytesIO(served.request("GET", f"{size}/{TIFF + 1}").content)).size
        for size in ("full", "thumbnail")
    ]
    assert sizes[0] == (1500, 1000) and sizes[1][0] == 320
    for path in (
        f"full/{COUNT + 1}",
        "full/-1",
        "full/001.txt",
        "web/..%2Fserver.py",
        "web/index.html",
    ):
        assert served.request("GET", path).status_code == 404


def test_a_table_cannot_have_another_kind_of_file_served(tmp_path):
    write_table(tmp_path / "t.jsonl", {"notes.png": ["a", "b"], "notes.txt": ["a"]})
    for name in ("notes.png", "notes.txt"):
        Path(name).write_text("private")
    command("suggest", "t.jsonl", "--out=o", "--top=1", CHEAP)
    with opening.opened(Path("o")) as library, server.serving(library, 0) as (page, _):
        served = Served(tmp_path, Path("o"), page)
        for path in ("full/1", "full/2", "thumbnail/1"):
            assert served.request("GET", path).status_code == 404
        assert served.tag("b")["questions"] == [1]


@pytest.mark.parametrize(
    "step",
    [
        "yes",
        {"id": "1", "kind": "maybe"},
        {"id": "1", "kind": "undone"},
        {"id": "1", "kind": "yes", "images": ["001.png"]},
        {"id": "1", "kind": "new_tag", "tags": [" "]},
        {"id": "1", "kind": "finish", "images": [1]},
        {"id": "1", "kind": "new_tag", "tags": ["|"]},
        {"id": "\udcff", "kind": "finish", "ids": [1]},
    ],
)
def test_a_malformed_step_is_refused(served, step):
    served.post("step", step, 400)
    assert not answers(served.out)


def test_port_80_is_answered_though_browsers_do_not_name_it():
    client = server.create_app(mock.Mock(), "token", "ticket", "").test_client()
    for host, status in [("127.0.0.1", 200), ("localhost:80", 200), ("127.0.0.1:81", 403)]:
        headers = {"Host": host, "Origin": f"http://{host.removesuffix(':80')}"}
        options = {"headers": headers, "environ_overrides": {"SERVER_PORT": "80"}}
        assert client.post("/token/api/look", **options).status_code == status


def test_a_no_lowers_like_images_until_it_is_taken_back(served):
    before = served.tag("ocean")["ranked"]
    step = served.step("no", list(before)[:6], "ocean")
    after = served.tag("ocean")["ranked"]
    rest = [row for row in list(before)[6:] if row % 6 == 0]
    assert np.mean([after.get(row, 0) - before[row] for row in rest]) < -0.1
    served.step("take_back", refs=[step])
    assert served.tag("ocean")["ranked"] == before


def test_an_answer_replays_no_other_and_its_reason_is_shown(served, monkeypatch):
    served.step("no", [103], "ocean")
    served.get()
    with monkeypatch.context() as patch:
        patch.delattr(state, "replay")
        served.step("yes", [102, 108], "ocean")
        served.step("open", [108], "ocean")
        served.step("finish", [114])
        reply, ranked = served.get(), served.tag("ocean")["ranked"]
    (ocean,) = (tag for tag in reply["tags"] if tag["name"] == "ocean")
    assert (reply["pending"], ocean["yes"], ocean["no"]) == (1, 1, 1)
    assert 108 in ranked and 114 not in ranked
    why = served.get("why/1", tag="ocean")
    assert [image % 6 for image in why["ids"]] == [1, 1, 1] and why["tags"] == ["more 0"]


def test_bulk_accepts_and_applying_teach_nothing_and_lengthen_no_queue(served):
    before = list(served.tag("ocean")["ranked"].items())
    served.step("bulk", [row for row, _ in before[:10]], "ocean")
    served.change_files("apply")
    assert served.tag("ocean")["ranked"] == dict(before[10:])
    assert served.get()["pending"] == 0


def test_answers_are_saved_and_shown_while_the_model_is_busy(served, monkeypatch):
    busy, update = threading.Event(), learning.update
    monkeypatch.setattr(learning, "update", lambda *args: busy.wait(120) and update(*args))
    try:
        for row in (102, 108):
            served.step("yes", [row], "ocean")
        reply = served.get(view="tag", tag="ocean")
        assert not reply["current"] and [x for x, *_ in reply["answers"]] == [103, 109]
        assert reply["tag"]["questions"] and not {103, 109} & set(reply["tag"]["questions"])
    finally:
        busy.set()


def test_the_page_agrees_with_the_commands_and_the_files(served):
    before = snapshot(served.photos)
    served.step("yes", [102, 108], "ocean")
    stale = served.get("apply")
    assert stale["files"][0] == "102.txt: ocean" and snapshot(served.photos) == before
    served.step("bulk", [114], "ocean")
    served.post("apply", stale["digest"], 400)
    assert "Added 3 tags" in command("apply", served.out).out  # The accepted ones, and no others.
    assert 102 in served.tag("ocean")["files"] and served.get()["pending"] == 0

    (served.photos / "108.txt").write_text("")
    served.post("look")
    until(lambda: served.tag("ocean")["answers"][108] == "removed")
    assert "No file was changed" in command("apply", served.out).out
    served.change_files("undo")
    (served.photos / "108.txt").unlink()
    assert snapshot(served.photos) == before
    assert served.tag("ocean")["answers"] == {102: "yes", 108: "removed"}


def test_a_merge_is_learnt_as_one_tag_and_no_file_loses_one(served):
    def proposals():
        found = served.get(view="vocabulary")["vocabulary"]["proposals"]
        return {(*x["tags"], x["reason"]) for x in found}

    assert proposals() == {("ocan", "ocean", "typo"), ("dof", "depth of field", "abbreviation")}
    served.step("yes", [102], "ocan")
    served.step("merge", (), "ocan", "ocean")
    served.step("distinct", (), "dof", "depth of field")
    view = served.tag("ocean")
    assert not proposals() and 0 in view["files"] and view["answers"] == {102: "yes"}
    assert len(served.get(view="search", words="ocan")["search"]["tagged"]) == 17
    served.change_files("apply")
    tags = tags_of(served.photos)
    assert tags["000.png"] == {"ocan", "more 0"} and tags["102.png"] == {"ocean"}


def test_new_photos_and_another_command_show_up_in_a_running_server(photo_folder):
    command("suggest", photo_folder, CHEAP)
    with opening.opened(photo_folder) as library, server.serving(library, 0) as (page, _):
        served = Served(photo_folder, photo_folder, page)
        (photo_folder / "card").mkdir()
        Image.new("RGB", (8, 8), (200, 9, 9)).save(photo_folder / "card/new.png")
        (photo_folder / "card/new.txt").write_text("red")
        (photo_folder / "1.png").unlink()
        served.post("look")
        latest = until(lambda: served.get(view="album", album="import:")["album"])
        names = {image: name for image, name, *_ in served.get()["listing"]}
        assert [names[x] for x in latest["ids"]] == ["card/new.png"] and len(names) == 10
        assert [row + 1 for row in served.tag("warm")["ranked"]][:1] == latest["ids"]

        fill(photo_folder, {"0.png.xmp": subjects("red", "warm")})
        served.get("apply")  # It reads the files.
        fill(photo_folder, {"0.txt": "red"})
        assert served.get("sync")["files"] and served.get(view="home")["home"]["astray"] == [0, 1]
        served.change_files("sync")
        assert "warm" not in (photo_folder / "0.png.xmp").read_text()

        command("suggest", photo_folder, "--ignore_tags=cold")
        until(lambda: not served.get(view="tag", tag="cold")["tag"]["learns"])


def test_an_address_outlasts_the_server_and_a_busy_port_is_noticed(photo_folder):
    def claim(port):
        where = address.claim("1234abcd", port)
        with contextlib.ExitStack() as stack:
            return where.token, [stack.enter_context(x).getsockname()[1] for x in where.sockets]

    token, (own,) = claim(None)
    assert claim(None) == (token, [own])
    with socket.create_server(("127.0.0.1", own)):
        with pytest.warns(UserWarning, match="busy"):
            _, (other,) = claim(None)
        command("suggest", photo_folder, CHEAP)
        assert "another --port" in command("review", "photos", f"--port={own}", status=2).err
    assert claim(None) == (token, [own, other]) and claim(None) == (token, [own])
    shutil.copy(FIXTURES / "address_v1.json", finding.data_folder() / "addresses/1234abcd.json")
    assert claim(own)[0] == "a-token-of-version-1"


def test_a_folder_with_no_tags_learns_one_from_examples(tmp_path):
    Path("photos").mkdir()
    for row in range(60):
        Image.new("RGB", (8, 8), (row, 0, 0)).save(f"photos/{name_of(row)}")
    np.save("f.npy", clustered(60)[0])
    suggest = "suggest", "photos", "--out=o", "--features=f.npy"
    assert "tagjax review photos" in command(*suggest).out
    with opening.opened(Path("o")) as library, server.serving(library, 0) as (page, _):
        served = Served(Path("photos"), Path("o"), page)
        served.step("new_tag", (), "fox")
        served.step("yes", [0, 6, 12], "fox")
        asked = served.tag("fox")["questions"][:12]
        served.step("yes", [row for row in asked if row % 6 == 0], "fox")
        served.step("no", [row for row in asked if row % 6], "fox")
        likely = {
            row for row, confidence in served.tag("fox")["ranked"].items() if confidence >= 0.5
        }
    assert likely == set(range(18, 60, 6)) - set(asked)
    assert "accepted tags: tagjax apply photos" in command(*suggest, "--min_confidence=0.5").out
    assert {row[0] for row in read_csv(Path("o/suggestions.csv"))} == set(map(name_of, likely))


@pytest.mark.parametrize(
    "stop", [signal.SIGINT, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)]
)
def test_a_stopped_server_has_lost_no_answer(photo_folder, stop):
    code = "import signal; from tagjax import cli\n"
    code += "signal.signal(signal.SIGINT, signal.default_int_handler); cli.run()"
    line = [sys.executable, "-c", code, "review", "photos", CHEAP, "--no_browser"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(line, env=os.environ | {"PYTHONPATH": str(ROOT)}, **pipes) as process:
        try:
            served = Served(photo_folder, Path("o"), process.stdout.readline().strip())
            step = {"id": "1", "kind": "yes", "images": ["1.png"], "tags": ["sea"]}
            served.post("step", step)
            process.send_signal(stop)
            _, err = process.communicate(timeout=120)
        finally:
            process.kill()
    assert process.returncode == (0 if stop == signal.SIGINT else -stop) and "Traceback" not in err
    assert answers(photo_folder) == {("1.png", "sea"): "yes"}


def test_a_fact_of_the_files_is_given_as_a_reason_and_trips_are_albums(photos):
    for row in range(16):
        exif = Image.Exif()
        exif[ExifTags.Base.DateTime] = f"2020:0{1 + row // 8}:01 10:{row:02}:00"
        fill(photos, {f"{row:02}.txt": "Rome" if row < 7 else "home" if row > 7 else ""})
        Image.new("RGB", (8, 8), (9 * row, 0, 90)).save(photos / f"{row:02}.jpg", exif=exif)
    np.save("f.npy", clustered(16)[0])
    with opening.opened(photos, {"features": "f.npy"}) as library:
        embedded = features.gather(library, library.settings, looks=True)
        shown = Photos(library, embedded, search.Index(embedded.features, None, None))
        now = mock.Mock(
            library=library, photos=shown, known=supervision.build(library, library.images)
        )
        trips = {x.title: x.ids for x in shown.albums.values() if x.kind == "trip"}
    assert trips == {"2020-02-01": [*range(9, 17)], "2020-01-01": [*range(1, 9)]}
    assert reasons.find(now, 8, "Rome")["fact"] == {
        "name": "trip",
        "inside": [7, 7],
        "outside": [0, 8],
    }
    assert reasons.find(now, 8, "home")["fact"] is None
