"""The command as a program: its help, mistakes, imports, and how it stops."""

import ast
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tagjax
from tagjax import cli
from tests.commands import CHEAP, clusters, command, in_tmp_path, write_table  # noqa: F401


def test_tags_prints_json_lines_in_the_order_of_features(photo_folder):
    (photo_folder / "0.txt").write_text("Été, 東京", encoding="utf-8")
    (photo_folder / "1.txt").unlink()
    (photo_folder / "2.xmp").write_text("<broken")
    done = command("tags", photo_folder)
    lines = [json.loads(line) for line in done.out.splitlines()]
    assert [line["image"] for line in lines] == [f"{i}.png" for i in range(10)]
    assert [line["tags"] for line in lines[:3]] == [["Été", "東京"], [], ["red", "warm"]]
    assert "2.xmp" in done.err


def test_a_folder_wins_over_a_benchmark_of_the_same_name(photo_folder):
    photo_folder.rename("sample")
    assert len(command("tags", "sample").out.splitlines()) == 10


def test_the_version_is_printed():
    assert command("--version").out == f"tagjax {tagjax.__version__}\n"


def test_each_command_has_help():
    overview = command("--help").out
    flags = {
        "tags": "SOURCE",
        "suggest": "--min_confidence",
        "apply": "--dry_run",
        "undo": "--dry_run",
    }
    flags |= {"review": "--no_browser", "search": "--like", "status": "--json"}
    for name, flag in (flags | {"evaluate": "--ignore_tags", "fit": "--new_tags"}).items():
        assert f"\n    {name} " in overview and flag in command(name, "--help").out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "Name a command"),
        ("sugest t.jsonl", "sugest"),
        ("suggest t.jsonl --propensity=2", "at most 1"),
        ("suggest t.jsonl --catalogue=t.npy", "t.npy"),
        ("suggest t.jsonl --out=", "empty"),
        ("suggest nowhere --out=o", "nowhere"),
        ("suggest t.jsonl --out=o --min-confidence=1", "did you mean --min_confidence?"),
        ("suggest t.jsonl --out=o --min_confidence=50", "from 0 to 1"),
        ("suggest t.jsonl --out=o --top=0", "--top"),
        ("suggest t.jsonl --out=o --top=two", "'two'"),
        ("suggest t.jsonl --out=o --method=blnd", "did you mean 'blend'"),
        ("suggest t.jsonl --out=o --backbone=dino", "'dino'"),
        ("suggest t.jsonl --out=o", "None of the 120 images"),
        ("suggest t.jsonl --out=o --features=short.npy", "5 rows"),
        ("suggest t.jsonl --out=o --features=t.jsonl", ".npy"),
        ("suggest t.jsonl --out=o --features=t.npy --backbone=siglip_base", "16 columns"),
        ("suggest t.jsonl --out=o --new_tags=fox", "siglip_base"),
        ("suggest t.jsonl --out=o --ignore_tags=*", "nothing to learn from"),
        ("suggest t.jsonl --out=o --model=none", "no model in"),
        ("suggest t.jsonl --out=t.npy", "is a file"),
        ("suggest t.jsonl --out=mine", "doubtful.csv is not tagjax's"),
        ("fit t.jsonl --model=mine", "model.json"),
        ("evaluate t.jsonl --method=lsr,nope", "'nope'"),
        ("review mine", "holds no images"),
        ("review o --port=70000", "--port"),
        ("search t.jsonl --features=t.npy", "either some words"),
        ("search t.jsonl a0 --like=0.jpg --features=t.npy", "either some words"),
        ("search t.jsonl fox --features=t.npy", "siglip2_base"),
        ("search t.jsonl --like=none.jpg --features=t.npy", "none.jpg"),
        ("search t.jsonl a0 --lke=0.jpg", "did you mean --like?"),
        ("apply mine", "holds no images"),
        ("apply t.jsonl --all --min_confidence=1", "not allowed with"),
        ("apply o --to=exif", "exif"),
        ("undo o --top=2", "--top"),
    ],
)
def test_a_mistake_exits_2_with_one_line_and_writes_nothing(tmp_path, line, cause):
    write_table(tmp_path / "t.jsonl", *clusters())
    np.save("short.npy", np.ones((5, 3)))
    (tmp_path / "mine").mkdir()
    for name in ("doubtful.csv", "model.json"):
        (tmp_path / "mine" / name).write_text("{}")
    before = sorted(tmp_path.rglob("*"))
    done = command(*line.split(), status=2)
    assert cause in done.err and done.err.count("\n") == 1 and not done.out
    assert sorted(tmp_path.rglob("*")) == before


def test_ctrl_c_ends_with_a_sentence_even_inside_a_callback():
    code = """
import signal, time
from tagjax import cli
from tagjax.library.commands import tags
class Callback:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)
def run(_):
    Callback()
    for _ in range(3000):
        time.sleep(0.01)
signal.signal(signal.SIGINT, signal.default_int_handler)
tags.run = run
cli.run(["tags", "sample"])
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 130 and done.stderr.count("\n") == 1 and "Interrupted" in done.stderr


def test_a_closed_pipe_ends_in_silence(photo_folder):
    reader, writer = os.pipe()
    os.close(reader)
    line = [sys.executable, "-m", "tagjax.cli", "tags", photo_folder]
    done = subprocess.run(line, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_help_tags_apply_and_undo_do_not_import_jax(photo_folder):
    command("suggest", photo_folder, "--out=o", "--top=1", CHEAP)
    code = """
import sys
from tagjax import cli
for line in ("--version", "suggest --help", "tags photos", "status o", "apply o --all", "undo o"):
    try:
        cli.run(line.split())
    except SystemExit as stop:
        assert stop.code == 0, line
print("jax" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.endswith("Restored 10 files.\nFalse\n"), done.stderr


def test_every_progress_bar_is_for_a_terminal_only():
    bars = {
        f"{path}:{node.lineno}": [ast.unparse(argument) for argument in node.keywords]
        for path in Path(cli.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "tqdm"
    }
    assert bars and [place for place, given in bars.items() if "disable=None" not in given] == []
