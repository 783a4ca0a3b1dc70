"""The downloader, against a server on loopback."""

import hashlib
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from threading import Thread
from zipfile import ZipFile

import pytest

from fed_ecg.errors import FedEcgError
from fed_ecg.federation.processes import free_port
from fed_ecg.recordings.databases import DATABASES, database_folder, mitdb_records

FILES = {"100.hea": b"header\r\n", "100.dat": bytes(range(256)) * 400, "100.atr": b"\0\0"}
STRIPS = {"A1.hea": b"header", "A1.mat": b"samples", "REFERENCE.csv": b"A1,N\n"}


def with_sums(files):
    sums = "".join(f"{hashlib.sha256(data).hexdigest()} {name}\n" for name, data in files.items())
    return files | {"SHA256SUMS.txt": sums.encode()}


def zipped(inner, files):
    with ZipFile(content := BytesIO(), "w") as archive:
        archive.mkdir(inner)
        for name, data in files.items():
            archive.writestr(f"{inner}/{name}", data)
    return content.getvalue()


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.removeprefix(f"/{self.server.database}/1.0.0/")
        if name not in self.server.files:
            return self.send_error(404)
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
        server.database, server.files = "mitdb", with_sums(FILES)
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
    return files_in(mitdb_records(["100"], None)[0].parent)


def files_in(folder):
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


@pytest.mark.parametrize(
    ("name", "database", "fetched"),
    [
        ("vfdb", "vfdb", "RECORDS em.atr em.dat em.hea"),
        ("timings/edb", "edb", "RECORDS em.atr em.hea"),
        ("ltafdb", "ltafdb", "RECORDS em.atr em.hea"),
        ("noise", "nstdb", "bw.dat bw.hea em.dat em.hea ma.dat ma.hea"),
    ],
)
def test_a_database_is_fetched_once_and_only_as_far_as_it_is_used(mirror, name, database, fetched):
    files = {f"{r}.{kind}": b"x" for r in ("bw", "em", "ma") for kind in ("hea", "dat", "atr")}
    mirror.database, mirror.files = database, with_sums(files | {"RECORDS": b"em\n"})
    assert sorted(files_in(database_folder(name))) == fetched.split()
    mirror.files = {}
    assert database_folder(name) == database_folder(database)


def test_a_record_without_a_checksum_is_refused(mirror):
    mirror.files["SHA256SUMS.txt"] = b""
    with pytest.raises(FedEcgError, match="no checksum"):
        downloaded()


@pytest.fixture
def strips(mirror):
    archive = zipped("training2017", STRIPS | {"../stray": b""})
    mirror.database = "challenge-2017"
    mirror.files = {"training2017.zip": archive, "REFERENCE-v3.csv": b"A1,A\n"}
    return mirror


@pytest.mark.parametrize("listed", [with_sums, dict])
def test_strips_are_unpacked_once_with_their_newest_labels(strips, listed):
    strips.files = listed(strips.files)
    assert files_in(folder := database_folder("strips")) == STRIPS | {"REFERENCE.csv": b"A1,A\n"}
    assert list(folder.parent.iterdir()) == [folder]
    strips.files = {}
    assert database_folder("challenge-2017") == folder


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [("training2017.zip", b"samples", b"sampled"), ("REFERENCE-v3.csv", b"A1", b"<html>")],
)
def test_damage_shows_without_published_checksums_too(strips, name, old, new):
    sound = strips.files[name]
    strips.files[name] = sound.replace(old, new)
    with pytest.raises(FedEcgError, match=f"{name}.*run again"):
        database_folder("strips")
    strips.files[name] = sound
    assert files_in(database_folder("strips"))["A1.mat"] == b"samples"


def test_alarms_come_with_their_truth(mirror):
    files = {"a1.hea": b"header", "ALARMS": b"a1,Asystole,0\n"}
    mirror.database, mirror.files = "challenge-2015", {"training.zip": zipped("training", files)}
    assert files_in(database_folder("alarms")) == files


@pytest.mark.parametrize(
    ("name", "place"),
    [
        *((name, name) for name in DATABASES),
        ("noise", "nstdb"),
        ("timings/edb", "edb/1.0.0"),
        ("challenge-2017", "strips"),
        ("alarms", "challenge-2015/1.0.0/training"),
    ],
)
def test_a_users_folder_is_used_and_never_added_to(mirror, tmp_path, name, place):
    (folder := tmp_path / "data" / place).mkdir(parents=True)
    with pytest.raises(FedEcgError, match="leave out --data"):
        database_folder(name, tmp_path / "data")
    (folder / "r.hea").touch()
    assert database_folder(name, tmp_path / "data") == folder
    assert not mirror.asked


def test_an_unknown_database_is_refused(mirror):
    with pytest.raises(FedEcgError, match="choose from mitdb"):
        database_folder("mit")
