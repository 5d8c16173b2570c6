"""A library with made-up suggestions, and one served library and browser that tests share."""

import contextlib
import shutil

import pytest

from tagjax.api import runtime
from tagjax.library.catalogue import opening
from tagjax.library.review import server
from tests.commands import command
from tests.libraries import fill
from tests.library import owner
from tests.library.served import Served, write_library

_QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
_QUIET += ["--disable-component-update", "--disable-sync"]


@pytest.fixture
def photos(tmp_path):
    return tmp_path / "photos"


@pytest.fixture
def suggest(tmp_path, photos):
    """Fills the library, makes {image: tags} its suggestions, and returns their DIR."""

    def write(files, tagged, source=photos):
        fill(photos, files)
        rows = [(image, tag, 0.5) for image, tags in tagged.items() for tag in tags]
        return owner.store(source, rows, tmp_path / "out")

    return write


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    playwright.expect.set_options(timeout=60_000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=_QUIET)


@pytest.fixture(scope="session")
def running_server(tmp_path_factory):
    work = tmp_path_factory.mktemp("served")
    write_library(work)
    with contextlib.ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TAGJAX_CACHE_DIR", str(work / "cache"))
            patch.setattr(runtime, "keep_compiled_programs", lambda: None)
            flags = f"--features={work / 'f.npy'}", f"--catalogue={work / 'catalogue'}"
            command("suggest", work / "photos", f"--out={work / 'out'}", *flags)
            library = stack.enter_context(opening.opened(work / "out"))
            address, ticket = stack.enter_context(server.serving(library, 0))
            (served := Served(work / "photos", work / "out", address, ticket)).settle()
        yield served


@pytest.fixture
def served(running_server, private_folders, monkeypatch):
    """The server, with a fitted model and no answers. The test's changes are reverted."""
    monkeypatch.setenv("TAGJAX_CACHE_DIR", str(running_server.out.with_name("cache")))
    running_server.settle()
    yield running_server
    while "nothing" not in command("undo", running_server.out).out:
        pass
    with opening.opened(running_server.out) as library:
        library.catalogue.remove_steps(step.id for step in library.catalogue.steps())
