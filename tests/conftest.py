import os
import shutil
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Under CI a skip fails: a run without real data, a browser or nginx must not pass."""
    report = yield
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"CI may not skip. {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FED_ECG_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def mitdb():
    """The real MIT-BIH Arrhythmia Database."""
    if not os.environ.get("FED_ECG_DATA"):
        pytest.skip("set FED_ECG_DATA to the MIT-BIH folder to run this")
    return Path(os.environ["FED_ECG_DATA"]).resolve()


class Refuser(BaseHTTPRequestHandler):
    def refuse(self):
        self.server.asked.append(self.path)
        self.send_error(403)

    do_CONNECT = do_GET = do_POST = refuse

    def log_message(self, *_):
        pass


@pytest.fixture
def proxy(monkeypatch):
    """A user's proxy, named in the environment. It notes each request and passes none on."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Refuser) as server:
        server.asked = []
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{server.server_port}")
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    names = ("chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    if not program:
        pytest.skip("put chromium on PATH to run this")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@pytest.fixture
def page(browser):
    """A browser tab that fails the test on a script error or a request that leaves the machine."""
    tab = browser.new_page(viewport={"width": 1280, "height": 900})
    local = ("file:", "data:", "blob:", "http://127.0.0.1:", "http://localhost:")
    problems = []
    tab.on("pageerror", lambda error: problems.append(str(error)))
    tab.on("request", lambda r: r.url.startswith(local) or problems.append(r.url))
    yield tab
    tab.close()
    assert not problems
