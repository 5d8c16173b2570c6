"""`tagjax review`, through its HTTP interface, on a server of the tests' own."""

import io
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tagjax.api import answers as learning
from tagjax.library.catalogue import opening, state
from tagjax.library.review import server
from tests.commands import CHEAP, command, in_tmp_path, read_csv, write_table  # noqa: F401
from tests.helpers import ROOT, clustered
from tests.libraries import snapshot, tags_of
from tests.library.owner import answers
from tests.library.served import COUNT, TIFF, Served, name_of


def test_only_the_page_itself_is_answered(served):
    def status(path, method="GET", **headers):
        return served.request(method, path, headers=headers, json={"steps": []}).status_code

    port = served.origin.rpartition(":")[2]
    assert served.origin.startswith("http://127.0.0.1:")
    assert status("") == status("", Host=f"localhost:{port}") == 200
    for path in ("/", "/api/overview", "/wrong/", "/wrong/thumbnail/0", "/é/"):
        assert status(served.origin + path) == 403
    for host in (f"photos.example:{port}", "127.0.0.1", f"127.0.0.1.example:{port}"):
        assert status("api/overview", Host=host) == 403
    for origin in ("http://photos.example", "null", "http://127.0.0.1:1"):
        assert status("api/steps", "POST", Origin=origin) == status("", Origin=origin) == 403
    assert status("api/steps", "POST") == 403
    assert status("api/steps", "POST", Origin=served.origin) == 200
    assert [status(served.ticket), status(served.ticket)] == [302, 403]
    assert "default-src 'self'" in served.request("GET", "").headers["Content-Security-Policy"]


def test_no_file_is_served_but_the_collections_images(served):
    assert served.request("GET", "full/1").content == (served.photos / "001.png").read_bytes()
    sizes = [
        Image.open(io.BytesIO(served.request("GET", f"{size}/{TIFF}").content)).size
        for size in ("full", "thumbnail")
    ]
    assert sizes[0] == (1500, 1000) and sizes[1][0] == 320
    for path in (
        f"full/{COUNT}",
        "full/-1",
        "full/001.txt",
        "web/..%2Fserver.py",
        "web/served.html",
    ):
        assert served.request("GET", path).status_code == 404


def test_a_table_cannot_have_another_kind_of_file_served(tmp_path):
    write_table(tmp_path / "t.jsonl", {"notes.png": ["a", "b"], "notes.txt": ["a"]})
    for name in ("notes.png", "notes.txt"):
        Path(name).write_text("private")
    command("suggest", "t.jsonl", "--out=o", "--top=1", CHEAP)
    with opening.opened(Path("o")) as library, server.serving(library, 0) as (address, _):
        served = Served(tmp_path, Path("o"), address)
        for path in ("full/0", "full/1", "thumbnail/0"):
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
        {"id": "1", "kind": "finish", "ids": [9999]},
        {"id": "\udcff", "kind": "finish", "ids": [1]},
    ],
)
def test_a_malformed_step_is_refused(served, step):
    served.post("steps", 400, steps=[step])
    assert not answers(served.out)


def test_a_no_lowers_like_images_until_it_is_taken_back(served):
    before = dict(served.tag("ocean")["ranked"])
    served.step("no", list(before)[:6], "ocean")
    after = dict(served.tag("ocean")["ranked"])
    rest = [row for row in list(before)[6:] if row % 6 == 0]
    assert np.mean([after.get(row, 0) - before[row] for row in rest]) < -0.1
    last = served.get("overview")["last"]
    served.post("steps", steps=[{"id": "z", "kind": "take_back", "refs": [last["id"]]}])
    assert dict(served.tag("ocean")["ranked"]) == before


def test_an_answer_replays_no_other_and_its_reason_is_shown(served, monkeypatch):
    served.step("no", [103], "ocean")
    served.get("overview")
    with monkeypatch.context() as patch:
        patch.delattr(state, "replay")
        served.step("yes", [102, 108], "ocean")
        served.step("open", [108], "ocean")
        overview = served.get("overview")
    (ocean,) = (tag for tag in overview["tags"] if tag["name"] == "ocean")
    assert (overview["pending"], ocean["yes"], ocean["no"]) == (1, 1, 1)
    why = served.get("why/0", tag="ocean")
    assert [row % 6 for row in why["rows"]] == [0, 0, 0] and why["tags"] == ["more 0"]


def test_bulk_accepts_and_applying_teach_nothing_and_lengthen_no_queue(served):
    before = served.tag("ocean")["ranked"]
    served.step("bulk", [row for row, _ in before[:10]], "ocean")
    served.change_files("apply")
    assert served.tag("ocean")["ranked"] == before[10:]
    assert served.get("overview")["pending"] == 0


def test_answers_are_saved_and_shown_while_the_model_is_busy(served, monkeypatch):
    busy, update = threading.Event(), learning.update
    monkeypatch.setattr(learning, "update", lambda *args: busy.wait(120) and update(*args))
    try:
        for row in (102, 108):
            served.step("yes", [row], "ocean")
        view = served.get("tag", name="ocean")
        assert not view["current"] and view["answers"] == [[108, "yes"], [102, "yes"]]
        assert view["questions"] and not {102, 108} & set(view["questions"])
    finally:
        busy.set()


def test_the_page_agrees_with_the_commands_and_the_files(served):
    before = snapshot(served.photos)
    served.step("yes", [102, 108], "ocean")
    stale = served.get("apply")
    assert stale["lines"][0].endswith("102.txt: ocean") and snapshot(served.photos) == before
    served.step("yes", [114], "ocean")
    served.post("apply", 400, digest=stale["digest"])
    assert "Added 3 tags" in command("apply", served.out).out  # The accepted ones, and no others.
    assert served.get("overview")["pending"] == 0 and 102 in served.tag("ocean")["in_files"]
    assert "keeps it" in served.step("no", [114], "ocean")[0]

    (served.photos / "108.txt").write_text("")
    served.post("refresh")
    assert [108, "removed"] in served.tag("ocean")["answers"]
    assert "No file was changed" in command("apply", served.out).out
    served.change_files("undo")
    (served.photos / "108.txt").unlink()
    assert snapshot(served.photos) == before and served.get("overview")["pending"] == 0
    assert 102 in dict(served.tag("ocean")["ranked"])
    assert "No file was changed" in command("apply", served.out).out


def test_a_merge_is_learnt_as_one_tag_and_no_file_loses_one(served):
    proposals = {(*x["tags"], x["reason"]) for x in served.get("vocabulary")["proposals"]}
    assert proposals == {("ocan", "ocean", "typo"), ("dof", "depth of field", "abbreviation")}
    served.step("yes", [102], "ocan")
    served.step("merge", (), "ocan", "ocean")
    served.step("distinct", (), "dof", "depth of field")
    assert served.get("vocabulary") == {"proposals": [], "merges": [["ocan", "ocean"]]}
    view = served.tag("ocan")
    assert view["name"] == "ocean" and 0 in view["in_files"] and view["answers"] == [[102, "yes"]]
    served.change_files("apply")
    tags = tags_of(served.photos)
    assert tags["000.png"] == {"ocan", "more 0"} and tags["102.png"] == {"ocean"}


def test_a_folder_with_no_tags_learns_one_from_examples(tmp_path):
    Path("photos").mkdir()
    for row in range(60):
        Image.new("RGB", (8, 8), (row, 0, 0)).save(f"photos/{name_of(row)}")
    np.save("f.npy", clustered(60)[0])
    suggest = "suggest", "photos", "--out=o", "--features=f.npy"
    assert "tagjax review photos" in command(*suggest).out
    with opening.opened(Path("o")) as library, server.serving(library, 0) as (address, _):
        served = Served(Path("photos"), Path("o"), address)
        served.step("new_tag", (), "fox")
        served.step("yes", [0, 6, 12], "fox")
        asked = served.tag("fox")["questions"][:12]
        served.step("yes", [row for row in asked if row % 6 == 0], "fox")
        served.step("no", [row for row in asked if row % 6], "fox")
        likely = {row for row, confidence in served.tag("fox")["ranked"] if confidence >= 0.5}
    assert likely == set(range(18, 60, 6)) - set(asked)
    assert "accepted tags: tagjax apply photos" in command(*suggest, "--min_confidence=0.5").out
    assert {row[0] for row in read_csv(Path("o/suggestions.csv"))} == set(map(name_of, likely))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_server_has_lost_no_answer(photo_folder, stop):
    code = "import signal; from tagjax import cli\n"
    code += "signal.signal(signal.SIGINT, signal.default_int_handler); cli.run()"
    line = [sys.executable, "-c", code, "review", "photos", CHEAP, "--no_browser"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(line, env=os.environ | {"PYTHONPATH": str(ROOT)}, **pipes) as process:
        try:
            served = Served(photo_folder, Path("o"), process.stdout.readline().strip())
            step = {"id": "1", "kind": "yes", "images": ["1.png"], "tags": ["sea"]}
            served.post("steps", steps=[step])
            process.send_signal(stop)
            _, err = process.communicate(timeout=120)
        finally:
            process.kill()
    assert process.returncode == (0 if stop == signal.SIGINT else -stop) and "Traceback" not in err
    assert answers(photo_folder) == {("1.png", "sea"): "yes"}


def test_a_port_that_is_taken_is_named(photo_folder):
    command("suggest", photo_folder, "--out=o", CHEAP)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = command("review", "o", f"--port={taken.getsockname()[1]}", status=2)
    assert "choose another --port" in done.err
