"""Several simulated devices, and two real processes of two each on loopback, against one device."""

import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest

import tagjax
from tagjax import types
from tagjax.api import prediction
from tagjax.config import experiment as make_config
from tagjax.config import row
from tagjax.runner import experiment, hosts
from tagjax.runner.finished import FinishedBatches
from tests.helpers import ROOT, as_lists
from tests.runner import on_devices

pytestmark = pytest.mark.usefixtures("no_plots")
CPU = {"JAX_PLATFORMS": "cpu"}
# Each process logs the images that it reads and the batches that it works on, and may die.
CONFIG = """
import os
import time
from tagjax.config import experiment, row
from tagjax.io.photos import images
from tagjax.api import prediction

def log(line):  # In one write, as threads share the pipe.
    os.write(1, (line + os.linesep).encode())

def spy(module, name, note):
    real = getattr(module, name)
    def call(*arguments):
        note(*arguments)
        return real(*arguments)
    setattr(module, name, call)

def batch(fitted, *_):
    log(f"BATCH {fitted.method}")
    if fitted.method == os.environ.get("DIE_IN"):
        os.kill(os.getpid(), 15)
        time.sleep(60)

def batch_scorer(fitted, *arguments, real=prediction.batch_scorer):
    find = real(fitted, *arguments)
    return lambda part: batch(fitted) or find(part)

def get_config():
    ria = dict(hidden=8, embedding=4, epochs=2, batch_size=2)
    rows = [row("jec"), row("ria", **ria), row("mbrm")]
    task = dict(protocol="own_images", untagged=0.0, num_seeds=1)
    return experiment(SOURCE, rows, backbone="classic", **task)

if "SPY" in os.environ:
    spy(images, "decode", lambda data, name, side: side == 224 and log(f"READ {name}"))
    prediction.batch_scorer = batch_scorer
"""


@pytest.mark.slow
def test_eight_devices_give_what_one_does(tmp_path):
    command = [sys.executable, "-m", "tests.runner.on_devices", tmp_path / "eight.npz"]
    subprocess.run(command, check=True, cwd=ROOT, env=os.environ | CPU)
    eight = np.load(tmp_path / "eight.npz")
    assert eight["rows_a_device"].tolist() == [2] * 8
    for name, one in on_devices.compute().items():
        np.testing.assert_allclose(
            eight[name], one, atol=2e-3 if name == "blend" else 1e-4, err_msg=name
        )


@pytest.mark.filterwarnings("ignore:RIA cannot leave an image out")
@pytest.mark.slow
def test_two_hosts_share_the_work_and_go_on_after_one_dies(photo_folder, tmp_path):
    path = tmp_path / "config.py"
    path.write_text(f"SOURCE = {str(photo_folder)!r}\n{CONFIG}")

    def run(**second_env):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        processes = []
        for host in range(2):
            flags = {"config": path, "workdir": tmp_path / f"work{host}", "config.host": host}
            flags |= {"config.coordinator": address, "config.num_hosts": 2}
            command = [
                sys.executable,
                "-m",
                "tagjax.main",
                *(f"--{k}={v}" for k, v in flags.items()),
            ]
            env = (
                os.environ
                | CPU
                | {"SPY": "1", "JAX_NUM_CPU_DEVICES": "2"}
                | (second_env if host else {})
            )
            processes.append(subprocess.Popen(command, cwd=ROOT, env=env, stdout=-1, text=True))
        try:
            printed = [host.communicate(timeout=400)[0].splitlines() for host in processes]
        finally:
            for host in processes:
                host.kill()
        return [host.returncode for host in processes], printed

    def logged(kind, printed):
        return [[line.split()[1] for line in lines if line.startswith(kind)] for lines in printed]

    codes, printed = run(DIE_IN="mbrm")
    assert codes[0] != 0 and codes[1] == -15 and not (tmp_path / "work0/results.json").exists()
    assert [sorted(names) for names in logged("READ", printed)] == [
        [f"{i}.png" for i in half] for half in (range(5), range(5, 10))
    ]
    codes, printed = run()
    assert codes == [0, 0] and logged("BATCH", printed) == [["mbrm"], ["mbrm"]]
    assert f"{socket.gethostname()}:{tmp_path / 'work0'}" in printed[0][-1]
    assert not (tmp_path / "work1").exists() and not (tmp_path / "work0/finished").exists()

    exec(path.read_text(), scope := {})
    one = experiment.run(scope["get_config"](), tmp_path / "one")
    two = json.loads((tmp_path / "work0/results.json").read_text())
    assert two["metrics"] == one["metrics"] and two["timings"]["resumed"]
    losses = [[x["training loss"] for x in r["training"]["ria"][0]["curves"]] for r in (one, two)]
    np.testing.assert_allclose(*losses, rtol=1e-4)


def test_batches_of_other_settings_are_not_taken_up(tmp_path, monkeypatch):
    def interrupted(**settings):
        def batch_scorer(fitted, *arguments, real=prediction.batch_scorer):
            if fitted.method == "vote_plus":
                raise KeyboardInterrupt
            return real(fitted, *arguments)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(prediction, "batch_scorer", batch_scorer)
            run(**settings)

    def run(**settings):
        config = make_config(
            "sample", [row("most_frequent"), row("vote_plus")], num_seeds=1, **settings
        )
        return experiment.run(config, tmp_path)

    clean = run()
    interrupted(hidden=0.7)
    for resumed in (False, True):
        again = run()
        assert again["metrics"] == clean["metrics"] and again["timings"]["resumed"] == resumed
        interrupted()


def test_under_slurm_an_explicit_coordinator_leaves_jax_to_assign_gpus(monkeypatch):
    joined, settings = [], {"coordinator": "127.0.0.1:1", "num_hosts": 2}
    monkeypatch.setattr(hosts, "_join", lambda **given: joined.append(given))
    monkeypatch.setenv("SLURM_LOCALID", "1")
    with hosts.joined(make_config("sample", [], **settings)):
        assert joined[0]["cluster_detection_method"] == "slurm"


def test_a_batch_of_version_1_opens():
    found = FinishedBatches(ROOT / "tests/fixtures/finished_v1").get(slice(0, 3))
    assert as_lists(types.unflatten(*found[:3])) == [[4, 1], [], [7]]
    assert found.scores.tolist() == [0.75, 0.5, 0.25]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"num_hosts": 2}, "ADDRESS:PORT"),
        ({"host": 1}, "below num_hosts"),
        ({"num_hosts": 0}, "least 1"),
    ],
)
def test_a_bad_host_setting_is_named(settings, message, tmp_path):
    with pytest.raises(tagjax.InputError, match=message):
        experiment.run(make_config("sample", [row("most_frequent")], **settings), tmp_path)
