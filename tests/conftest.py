import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from xaicore.locations import data_dir

REAL_DATA = data_dir()
BROWSER_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="session", autouse=True)
def isolated_folders(tmp_path_factory):
    """Tests never touch the user's cache or workspace, and see real data only if they ask."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XAICORE_CACHE", str(shared / "cache"))
        patch.setenv("XAICORE_WORKSPACE", str(base / "workspace"))
        patch.setenv("XAICORE_DATA", str(base / "no-data"))
        yield


@pytest.fixture(autouse=True)
def seeded():
    """Estimators without a `random_state` draw from numpy's global generator."""
    np.random.seed(0)


@pytest.fixture
def real_data(monkeypatch):
    def folder(name):
        if not (REAL_DATA / name).exists():
            pytest.skip(f"{name} is not in the data folder (set XAICORE_DATA)")
        monkeypatch.setenv("XAICORE_DATA", str(REAL_DATA))
        return REAL_DATA / name

    return folder


@pytest.fixture(scope="session")
def hub():
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download("microsoft/resnet-50", "config.json", etag_timeout=10)
    except Exception as error:
        pytest.skip(f"the Hugging Face hub is unreachable ({type(error).__name__})")


@pytest.fixture(autouse=True)
def skip_without_hub(request):
    if request.node.get_closest_marker("hub"):
        request.getfixturevalue("hub")


@contextmanager
def running_dashboard(folder: Path, *options, **settings):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with (folder / "server.log").open("w") as log:
        process = subprocess.Popen(
            [
                sys.executable,
                "-m",
                "xaicore",
                "serve",
                "--port",
                str(port),
                "--no-browser",
                *options,
            ],
            env=os.environ | {"XAICORE_WORKSPACE": str(folder / "workspace")} | settings,
            cwd=folder,
            stdout=log,
            stderr=log,
        )
    try:
        for _ in range(600):
            try:
                urllib.request.urlopen(f"{url}/_stcore/health", timeout=5).close()
                break
            except OSError:
                assert process.poll() is None, (folder / "server.log").read_text()
                time.sleep(0.1)
        yield url
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def dashboard():
    """A dashboard of the test's own: `with dashboard(folder, *options, VARIABLE=...) as url`."""
    return running_dashboard


@pytest.fixture(scope="session")
def server(tmp_path_factory, isolated_folders):
    with running_dashboard(tmp_path_factory.mktemp("server")) as url:
        yield url


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import expect, sync_playwright

    chromium = os.environ.get("XAICORE_CHROMIUM") or shutil.which("chromium")
    if not chromium:
        pytest.skip("chromium is not on PATH (or set XAICORE_CHROMIUM)")
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=BROWSER_FLAGS)


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1440, "height": 1000}) as context:
        context.set_default_timeout(120_000)
        yield context.new_page()
