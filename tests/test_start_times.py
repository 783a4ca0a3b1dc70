"""When a recording began, as each format states it."""

from datetime import date, datetime, time, timedelta

import edfio
import numpy as np
import pytest

import fed_ecg
from fed_ecg.recordings.formats import read_recording
from fed_ecg.recordings.synthetic import write_synthetic_patient

START = datetime(2024, 3, 5, 9, 30)
SAMPLES = np.sin(np.arange(1000) / 9)


def start_of(path):
    start = read_recording(path).start
    return start and start.isoformat()


@pytest.mark.parametrize(
    ("stated", "start"), [(" 9:30:00 05/03/2024", START), (" 9:30:00", None), ("", None)]
)
def test_wfdb(tmp_path, stated, start):
    write_synthetic_patient(tmp_path / "p", 0, 5)
    first, rest = (tmp_path / "p.hea").read_text().split("\n", 1)
    (tmp_path / "p.hea").write_text(f"{first}{stated}\n{rest}")
    assert fed_ecg.analyze(tmp_path / "p").start == start


@pytest.mark.parametrize(
    ("day", "clock", "start"),
    [
        (START.date(), START.time(), "2024-03-05T09:30:00"),
        (date(1999, 12, 31), time(23, 59, 59, 250_000), "1999-12-31T23:59:59.250000"),
        (None, START.time(), None),
    ],
)
def test_edf(tmp_path, day, clock, start):
    signal, recording = edfio.EdfSignal(SAMPLES, 250, label="ECG"), edfio.Recording(startdate=day)
    edf = edfio.Edf([signal], recording=recording, starttime=clock, annotations=[])
    edf.write(path := tmp_path / "p.edf")
    assert start_of(path) == start
    content = path.read_bytes()
    path.write_bytes(content[:168] + b"00.00.00" + content[176:])
    assert start_of(path) is None


@pytest.mark.parametrize(
    ("stamp", "start"),
    [
        (lambda ms: START + timedelta(milliseconds=ms), "2024-03-05T09:30:00"),
        (lambda ms: f"{START + timedelta(milliseconds=ms)}+01:00", "2024-03-05T09:30:00+01:00"),
        (lambda ms: 1_709_631_000_000 + ms, "2024-03-05T09:30:00+00:00"),
        (lambda ms: 599_616_000_000_000_000 + ms * 10**6, None),
        (lambda ms: f"09:30:{ms / 1000:06.3f}", None),
        (lambda ms: ms / 1000, None),
    ],
    ids=["ISO", "with a zone", "Unix", "a sensor's own clock", "no date", "elapsed"],
)
def test_text(tmp_path, stamp, start):
    rows = (f"{stamp(4 * row)},{sample:.3f}\n" for row, sample in enumerate(SAMPLES))
    (path := tmp_path / "p.csv").write_text("time,ecg\n" + "".join(rows))
    assert start_of(path) == start
