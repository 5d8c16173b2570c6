import numpy as np
import pytest

from tagjax.reports import figures
from tests.helpers import clustered, write_table


@pytest.fixture
def plots():
    """Overrides `no_plots`."""


@pytest.fixture
def no_plots(request, monkeypatch):
    """A run draws no figures, which would take most of its time."""
    if "plots" not in request.fixturenames:
        monkeypatch.setattr(figures, "of_results", lambda _: [])


@pytest.fixture
def table(tmp_path):
    """A generated tag table with hostile names, and its features: the config keys for both."""
    features, tags = clustered()
    np.save(tmp_path / "features.npy", features)
    source = write_table(tmp_path / "tags.csv", tags)
    return {"source": source, "features": str(tmp_path / "features.npy")}
