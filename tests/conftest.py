import os
import tempfile
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

# Most of the tests' time goes on compiling small programs, which LLVM need not optimise.
os.environ["XLA_FLAGS"] = f"--xla_backend_optimization_level=0 {os.environ.get('XLA_FLAGS', '')}"
if jax.__version_info__ < (0, 11):  # Its older code generator is much quicker, while it exists.
    os.environ["XLA_FLAGS"] += " --xla_cpu_use_fusion_emitters=false"
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
jax.config.update("jax_numpy_rank_promotion", "raise")

os.environ["TAGJAX_BACKBONE"] = "dinov2_small"  # SigLIP 2 takes five times as long.
DATA = os.environ.get("TAGJAX_DATA_DIR")


def pytest_configure(config):
    """Workers and subprocesses share the programs that they compile, for this run alone."""
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory(prefix="tagjax-compiled-")
        config.add_cleanup(folder.cleanup)
        # Fixtures that outlast a test must not reach the user's own catalogues either.
        catalogues = tempfile.TemporaryDirectory(prefix="tagjax-catalogues-")
        config.add_cleanup(catalogues.cleanup)
        os.environ["TAGJAX_CATALOGUE_DIR"] = catalogues.name
        cache = {"compilation_cache_dir": folder.name, "persistent_cache_min_compile_time_secs": 0}
        for name, value in cache.items():
            os.environ[f"JAX_{name.upper()}"] = str(value)
            jax.config.update(f"jax_{name}", value)


@pytest.fixture(autouse=True)
def private_folders(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TAGJAX_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("TAGJAX_CATALOGUE_DIR", str(tmp_path_factory.mktemp("catalogues")))
    monkeypatch.delenv("TAGJAX_DATA_DIR", raising=False)


@pytest.fixture
def real_data(private_folders, monkeypatch):
    """Points tagjax at the real benchmarks, or skips."""

    def need(name):
        if not DATA or not (Path(DATA) / name).exists():
            pytest.skip(f"needs {name} in TAGJAX_DATA_DIR")
        monkeypatch.setenv("TAGJAX_DATA_DIR", DATA)
        return Path(DATA) / name

    return need


@pytest.fixture
def photo_folder(tmp_path):
    """Ten generated images, red or blue, with their tags beside them."""
    folder = tmp_path / "photos"
    folder.mkdir()
    rng = np.random.default_rng(0)
    for i in range(10):
        pixels = rng.integers(0, 60, (24, 36, 3), dtype=np.uint8)
        pixels[..., 2 * (i % 2)] += 190
        Image.fromarray(pixels).save(folder / f"{i}.png")
        (folder / f"{i}.txt").write_text("blue, cold" if i % 2 else "red, warm")
    return folder
