"""The downloader, against a server on loopback."""

import hashlib
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from fed_ecg.errors import FedEcgError
from fed_ecg.federation.processes import free_port
from fed_ecg.recordings.databases import mitdb_records

FILES = {"100.hea": b"header\r\n", "100.dat": bytes(range(256)) * 400, "100.atr": b"\0\0"}
SUMS = "".join(f"{hashlib.sha256(data).hexdigest()} {name}\n" for name, data in FILES.items())


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.removeprefix("/mitdb/1.0.0/")
        if self.server.busy[name]:
            self.server.busy[name] -= 1
            return self.send_error(503)
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) * self.server.ranges
        body = self.server.files[name][start:]
        self.server.asked.append((name, start))
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return self.wfile.write(body[: self.server.breaks_after])

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.files = FILES | {"SHA256SUMS.txt": SUMS.encode()}
        server.asked, server.breaks_after, server.ranges = [], None, True
        server.busy = Counter()
        monkeypatch.setattr("urllib3.util.Retry.get_backoff_time", lambda _: 0)
        monkeypatch.delenv("FED_ECG_DATA", raising=False)
        monkeypatch.setenv("FED_ECG_CACHE", str(tmp_path))
        monkeypatch.setenv("FED_ECG_MIRROR", f"http://127.0.0.1:{server.server_port}")
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def downloaded():
    folder = mitdb_records(["100"], None)[0].parent
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_download_happens_once(mirror):
    assert downloaded() == downloaded() == FILES
    assert len(mirror.asked) == 4


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_download_resumes(mirror, ranges):
    mirror.breaks_after, mirror.ranges = 50_000, ranges
    with pytest.raises(FedEcgError, match="resume"):
        downloaded()
    mirror.breaks_after = None
    assert downloaded() == FILES
    assert ([start for name, start in mirror.asked if name == "100.dat"][1] > 40_000) == ranges


def test_a_busy_server_is_asked_again(mirror):
    mirror.busy.update({"SHA256SUMS.txt": 1, "100.dat": 3})
    assert downloaded() == FILES


def test_a_server_that_stays_busy_is_an_error_with_its_status(mirror):
    mirror.busy["100.dat"] = 99
    with pytest.raises(FedEcgError, match=r"503 Service Unavailable.*resume"):
        downloaded()


def test_a_mirror_on_this_machine_is_not_asked_through_the_proxy(mirror, proxy):
    assert downloaded() == FILES
    assert not proxy.asked


def test_a_wrong_file_is_not_kept(mirror):
    mirror.files["100.dat"] = b"other"
    with pytest.raises(FedEcgError, match=r"100\.dat does not match its checksum"):
        downloaded()
    mirror.files |= FILES
    assert downloaded() == FILES


def test_offline_the_error_names_the_ways_out(mirror, monkeypatch):
    monkeypatch.setenv("FED_ECG_MIRROR", f"http://127.0.0.1:{free_port()}")
    with pytest.raises(FedEcgError, match=r"--data.*demo"):
        downloaded()


def test_data_comes_before_the_variable_and_that_before_a_download(mirror, tmp_path, monkeypatch):
    (tmp_path / "given").mkdir()
    monkeypatch.setenv("FED_ECG_DATA", str(tmp_path))
    assert mitdb_records(["100"], tmp_path / "given") == [tmp_path / "given/100"]
    assert mitdb_records(["100"], None) == [tmp_path / "100"]
    assert not mirror.asked
