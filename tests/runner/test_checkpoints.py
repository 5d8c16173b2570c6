import dataclasses
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from unittest import mock

import jax
import numpy as np
import optax
import pytest
from flax import nnx
from tensorboardX.proto.event_pb2 import Event

import tagjax
from tagjax import ria
from tagjax.config import experiment as make_config
from tagjax.config import row
from tagjax.methods.ria import training
from tagjax.methods.ria.options import Options, for_training
from tagjax.methods.ria.weights import weights_of
from tagjax.runner import checkpoints, experiment, ria_trainer
from tests.helpers import FIXTURES
from tests.methods.ria.test_training import DATA, FEATURES, TINY


def train(workdir, data=DATA, backbone="one", **options):
    trainer = ria_trainer.Trainer(workdir, backbone, "", None, None, None)
    _, decoder, _ = trainer.train("ria", data, for_training(Options(**TINY | options)))
    return jax.device_get(weights_of(decoder)), trainer.histories["ria"]


def in_memory(**options):
    return jax.device_get(weights_of(training.Run(DATA, Options(**TINY | options)).train().result))


def stop_after(monkeypatch, epochs, error=KeyboardInterrupt):
    epoch, calls = training.Run.epoch, iter(range(99))

    def limited(*arguments):
        if next(calls) == epochs:
            raise error
        return epoch(*arguments)

    monkeypatch.setattr(training.Run, "epoch", limited)


def logged(workdir, name):
    """A measure's (epoch, value) pairs in the event files, which are length-prefixed records."""
    pairs = []
    for path in workdir.glob("tensorboard/ria/seed-0/*"):
        data = path.read_bytes()
        while data:
            size = int.from_bytes(data[:8], "little")
            event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
            pairs += [(event.step, v.simple_value) for v in event.summary.value if v.tag == name]
    return pairs


@pytest.mark.parametrize(("refit", "epochs"), [(True, 3), (True, 8), (True, 9), (False, 7)])
def test_a_resumed_run_gives_what_one_in_memory_gives(tmp_path, monkeypatch, refit, epochs):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_after(patch, epochs)
        train(tmp_path, refit=refit)
    weights, history = train(tmp_path, refit=refit)
    assert history.resumed
    np.testing.assert_equal(weights, in_memory(refit=refit))
    curve = [(i, epoch["F_per_class"]) for i, epoch in enumerate(history.curves, 1)]
    np.testing.assert_allclose(logged(tmp_path, "F_per_class"), curve, rtol=1e-6)


@pytest.mark.slow
def test_a_process_killed_while_it_saves_resumes_to_the_same_result(tmp_path):
    config = tmp_path / "tiny.py"
    config.write_text(
        "from tagjax.config import experiment, row\n"
        "def get_config():\n"
        f"    rows = [row('ria', **{TINY})]\n"
        "    return experiment('sample', rows, protocol='annotation', num_seeds=1)"
    )
    command = [sys.executable, "-m", "tagjax.main", f"--config={config}", f"--workdir={tmp_path}/a"]
    folder = tmp_path / "a" / "checkpoints" / "ria" / "seed-0"
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (
            any(folder.glob("[3-9].safetensors")) and any(folder.glob(".*.partial"))
        ):
            time.sleep(0.0001)
        process.send_signal(signal.SIGKILL)
    assert process.returncode == -signal.SIGKILL
    subprocess.run(command, check=True, capture_output=True, env=os.environ)
    resumed = json.loads((tmp_path / "a" / "results.json").read_text())
    whole = experiment.run(
        make_config("sample", [row("ria", **TINY)], protocol="annotation", num_seeds=1),
        tmp_path / "b",
    )
    assert resumed["metrics"] == whole["metrics"] and resumed["training"]["ria"][0]["resumed"]
    assert resumed["training"]["ria"][0]["curves"] == whole["training"]["ria"][0]["curves"]
    assert "Learning curves" in (tmp_path / "a" / "report.html").read_text()


def test_divergence_keeps_the_last_good_checkpoint(tmp_path, monkeypatch):
    learn = training.Run.learn

    def overshoot(run, state, *arguments):
        if state.steps > 20:
            run.settings = dataclasses.replace(run.settings, learning_rate=1e30)
        return learn(run, state, *arguments)

    with monkeypatch.context() as patch, pytest.raises(tagjax.InputError) as raised:
        patch.setattr(training.Run, "learn", overshoot)
        train(tmp_path)
    assert raised.match(r"diverged in epoch 3.*last good checkpoint is .*seed-0/2\.safetensors")
    np.testing.assert_equal(train(tmp_path)[0], in_memory())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"data": DATA._replace(vocabulary=("sky", *DATA.vocabulary[1:]))},
            "vocabulary .'0', and now 'sky'",
        ),
        ({"backbone": "two"}, "backbone .'one', and now 'two'"),
        ({"learning_rate": 0.01}, "learning_rate .0.02, and now 0.01"),
        ({"data": DATA._replace(features={"features": FEATURES + 1})}, "set of features"),
    ],
)
def test_other_data_or_options_start_again_and_keep_the_checkpoints(tmp_path, change, message):
    train(tmp_path, epochs=1)
    with pytest.warns(UserWarning, match=f"starts again.*another {message}.*seed-0.earlier-1"):
        assert not train(tmp_path, epochs=1, **change)[1].resumed
    assert checkpoints.latest(tmp_path / "checkpoints/ria/seed-0.earlier-1").epochs == 2


def scaled_cell(factor):
    class Mine(nnx.SimpleCell):
        def __call__(self, carry, inputs):
            return super().__call__(factor * carry, inputs)

    return Mine


def clipped(limit):  # No gradient is as large, so only the code differs.
    return lambda rate: optax.chain(optax.clip(limit), optax.sgd(rate))


@pytest.mark.parametrize("edited", ["nothing", "cell", "optimizer", "module"])
def test_a_checkpoint_belongs_to_the_code_that_made_it(tmp_path, monkeypatch, recwarn, edited):
    def run(factor=1.0, limit=1e6):
        monkeypatch.setitem(ria.CELLS, "mine", scaled_cell(factor))
        monkeypatch.setitem(ria.OPTIMIZERS, "mine", clipped(limit))
        return train(tmp_path, epochs=1, refit=False, cell="mine", optimizer="mine")[1]

    monkeypatch.setattr(training.Run, "epoch", lambda run, state, *_: (state, 1.0))
    monkeypatch.setattr(training.Run, "_validate", lambda *_: {"F_per_class": 0, "loss": 1})
    run()
    if edited == "module":
        monkeypatch.setattr(ria.Decoder, "logits", lambda self, h, dropout: self.output(h))
    history = run(**{"cell": {"factor": 0.5}, "optimizer": {"limit": 2e6}}.get(edited, {}))
    said = any("starts again" in str(w.message) and "other code" in str(w.message) for w in recwarn)
    assert history.resumed == (edited == "nothing") != said


def test_a_resumed_run_reports_its_whole_time(tmp_path, monkeypatch):
    now, epoch = [0.0], training.Run.epoch

    def an_hour(*arguments):
        now[0] += 3600
        return epoch(*arguments)

    monkeypatch.setattr(ria_trainer, "time", mock.Mock(perf_counter=lambda: now[0]))
    monkeypatch.setattr(training.Run, "epoch", an_hour)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_after(patch, 2)
        train(tmp_path, epochs=3, refit=False)
    for _ in range(2):
        history = train(tmp_path, epochs=3, refit=False)[1]
        assert history.resumed and history.seconds == 3 * 3600


@pytest.mark.parametrize("damage", [lambda x: x[:-9], lambda x: x[:-2] + b"\x55\x55"])
def test_a_damaged_checkpoint_is_named_and_the_one_before_serves(tmp_path, damage):
    weights, _ = train(tmp_path, epochs=3, refit=False)
    before, last = sorted((tmp_path / "checkpoints/ria/seed-0").iterdir())
    last.write_bytes(damage(last.read_bytes()))
    with pytest.raises(tagjax.InputError, match=r"seed-0/3\.safetensors is damaged"):
        train(tmp_path, epochs=3, refit=False)
    last.unlink()
    np.testing.assert_equal(train(tmp_path, epochs=3, refit=False)[0], weights)
    assert before.name == "2.safetensors"


@pytest.mark.parametrize("version", [1, 2])
def test_a_checkpoint_of_each_version_still_opens(tmp_path, monkeypatch, version):
    monkeypatch.setattr(ria_trainer.runtime, "versions", lambda *_: {"tagjax": "a later one"})
    saved = FIXTURES / f"checkpoint_v{version}"
    shutil.copytree(saved, tmp_path / "checkpoints" / "ria" / "seed-0")
    with pytest.warns(UserWarning, match="cannot be compared"):
        weights, history = train(tmp_path, hidden=4, embedding=2, epochs=1, refit=False)
    assert history.resumed
    np.testing.assert_equal(weights, dict(np.load(saved / "expected.npz")))


@pytest.mark.filterwarnings("ignore:RIA goes on")
def test_training_goes_on_from_version_1_with_adams_moments(tmp_path):
    import orbax.checkpoint as ocp

    shutil.copytree(FIXTURES / "checkpoint_v1", folder := tmp_path / "checkpoints" / "ria")
    stored = ocp.PyTreeCheckpointer().restore(folder / "1" / "arrays")
    for epochs in (1, 2):
        run = training.Run(DATA, Options(hidden=4, embedding=2, epochs=epochs, refit=False))
        progress, history = ria_trainer.drive(run, {}, tmp_path, "ria", 0)
        adam, _ = progress.state.optimizer
        assert adam.count == epochs * stored["count"] and len(history.curves) == epochs
        if epochs == 1:
            np.testing.assert_equal(jax.device_get(weights_of(adam.mu)), stored["mu"])
            np.testing.assert_equal(jax.device_get(weights_of(adam.nu)), stored["nu"])
    assert checkpoints.latest(folder).path.name == "2.safetensors" and (folder / "1").is_dir()


@pytest.mark.filterwarnings("ignore:RIA goes on")
def test_a_checkpoint_of_another_cell_and_optimizer_opens_whole(tmp_path):
    shutil.copytree(FIXTURES / "checkpoint_v1_gru", tmp_path / "checkpoints" / "ria")
    options = {"hidden": 4, "embedding": 2, "epochs": 1, "refit": False}
    run = training.Run(DATA, Options(**options, cell="gru", optimizer="lion"))
    progress, history = ria_trainer.drive(run, {}, tmp_path, "ria", 0)
    module, average, (lion, *_), steps = progress.state
    found = weights_of(module), weights_of(average), lion.count, weights_of(lion.mu), steps
    expected = np.load(FIXTURES / "checkpoint_v1_gru" / "expected.npz")
    assert history.resumed
    np.testing.assert_equal(jax.device_get(jax.tree.leaves(found)), list(expected.values()))


@pytest.mark.slow
def test_orbax_is_imported_only_for_version_1():
    program = "import sys, tagjax.runner.experiment; sys.exit('orbax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_rows_that_differ_only_in_decoding_share_one_training(tmp_path):
    options = TINY | {"epochs": 1}
    rows = [row("ria", **options), row("ria", "a/b", top=5, decoding="beam", **options)]
    results = experiment.run(
        make_config("sample", rows, protocol="annotation", num_seeds=1), tmp_path
    )
    assert list(results["metrics"]) == ["ria", "a/b"]
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["ria"]
