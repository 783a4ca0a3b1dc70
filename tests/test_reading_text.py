"""Text exports of many devices give the samples, the rate and the gaps that were written."""

import json
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fed_ecg.errors import FedEcgError
from fed_ecg.recordings.fingerprints import fingerprints
from fed_ecg.recordings.formats import read_recording
from fed_ecg.recordings.gaps import is_blank
from fed_ecg.recordings.synthetic import synthetic_patient
from fed_ecg.recordings.text import reader, tables

FS = 250
COUNTS = np.rint(1000 * synthetic_patient(1, 20, FS)[0][:, 0]).astype(int)
MIDNIGHT = datetime(2024, 1, 31, 23, 59, 50)
OPENSIGNALS = {
    "98:D3": {
        "sampling rate": FS,
        "column": ["nSeq", "I1", "A1", "A2"],
        "label": ["A1", "A2"],
        "sensor": ["EDA", "ECG"],
    }
}


def at(i):
    return MIDNIGHT + timedelta(seconds=i / FS)


def comma(value):
    return f"{value:.3f}".replace(".", ",")


def export(folder, preamble, row, kept=None):
    rows = [row(i, COUNTS[i]) for i in (range(len(COUNTS)) if kept is None else kept)]
    path = folder / "export.csv"
    path.write_text("\n".join([*preamble.splitlines(), *rows, ""]), encoding="utf-8")
    return path


def samples(recording):
    return recording.read(0, recording.length)[:, 0]


TIMED = {
    "plain": ("time_s,ecg_mV", lambda i, x: f"{i / FS},{x}"),
    "no header": ("", lambda i, x: f"{i / FS}\t{x}"),
    "time last": ("ecg,t", lambda i, x: f"{x},{4 * i}"),
    "unknown language": ("Aika;Arvo", lambda i, x: f"{comma(i / FS)};{x}"),
    "spreadsheet": ("\ufeffTitel;\n;\nZeit [s];EKG", lambda i, x: f"{comma(i / FS)};{comma(x)};"),
    "quoted commas": ('"time","ecg"', lambda i, x: f'"{comma(i / FS)}","{comma(x)}"'),
    "numpy": ("# time ecg", lambda i, x: f"{i / FS:.18e} {x:.18e}"),
    "aligned": ("  Time (s)  ECG (mV)", lambda i, x: f"{i / FS:10.3f}{x:10}"),
    "pandas": (",time,ecg", lambda i, x: f"{i},{i / FS},{x}"),
    "epoch": ("  ECG  01.01.24 12.00.00\nTimestamp,Sample", lambda i, x: f"{1.7e9 + i / FS},{x}"),
    "nanoseconds": ("time,ecg,hr,rr,marker", lambda i, x: f"{17 * 10**17 + i * 4 * 10**6},{x}"),
    "iso": ("when,ecg", lambda i, x: f"{at(i).isoformat()}+01:00,{x}"),
    "clock past midnight": ("Time,ECG", lambda i, x: f"{at(i):%H:%M:%S.%f},{x}"),
    "american": ("Time,ECG", lambda i, x: f"{at(i):%m/%d/%Y %I:%M:%S.%f %p},{x}"),
    "date apart": ("Datum;Zeit;EKG", lambda i, x: f"{at(i):%d.%m.%Y;%H:%M:%S,%f};{x}"),
    "spreadsheet's minutes": ("Time,ECG", lambda i, x: f"{at(i):%M:%S.%f},{x}"),
    "rdsamp": (
        "'Elapsed time','RESP','II'\n'hh:mm:ss.mmm','Ohm','mV'",
        lambda i, x: f"'0:{i / FS:06.3f}',{i % 97},{x}",
    ),
    "rdsamp with dates": (
        "   Time and date\t   MLII\n(hh:mm:ss.mmm dd/mm/yyyy)\t   (mV)",
        lambda i, x: f"[{at(i):%H:%M:%S.%f %d/%m/%Y}]\t{x:7}",
    ),
    "polar saved by a spreadsheet": (
        "Phone timestamp;sensor timestamp [ns];timestamp [ms];ecg [uV]",
        lambda i, x: f"{at(i):%d.%m.%Y %H:%M};5,99616E+17;{4 * i};{x}",
    ),
    "other sensors": (
        "time,AccX,SpO2,ECG HR,value,note",
        lambda i, x: f"{i / FS},{i % 31},{90 + i % 7},{60 + i % 9},{x},ok",
    ),
    "sample numbers": ("fs = 250\nsample #,MLII", lambda i, x: f"{(i + 65_000) % 2**16},{x}"),
}
UNTIMED = {
    "watch": (
        "Name,Jo Doe\nSample Rate,250 hertz\n\nLead,Lead I\nUnit,µV\n\n",
        lambda i, x: str(x),
    ),
    "german watch": ('Messrate,"250,0 Hertz"\nEinheit,µV\n\n', lambda i, x: comma(x)),
    "french watch": (
        "Fréquence d’échantillonnage;250 hertz\nUnité;µV",
        lambda i, x: f'"{comma(x)}"',
    ),
    "japanese watch": ("サンプルレート,250ヘルツ\n単位,µV", lambda i, x: f"{x},"),
    "filters": ("Low-pass filter: 150 Hz\nRecorded at 250 Hz\nECG", lambda i, x: str(x)),
    "double spaced": ("Sampling frequency (Hz): 250\n\nECG\n\n", lambda i, x: f"{x}\n"),
    "opensignals": (
        f"# OpenSignals Text File Format\n# {json.dumps(OPENSIGNALS)}\n# EndOfHeader",
        lambda i, x: f"{i % 16}\t0\t{i % 50}\t{x}\t",
    ),
}


@pytest.mark.parametrize("layout", TIMED | UNTIMED)
def test_layouts(tmp_path, layout):
    recording = read_recording(export(tmp_path, *(TIMED | UNTIMED)[layout]))
    assert (recording.fs, len(recording.leads)) == (FS, 1)
    np.testing.assert_array_equal(samples(recording), COUNTS)


@pytest.mark.parametrize("layout", TIMED)
def test_missing_rows_are_gaps_at_their_true_times(tmp_path, monkeypatch, layout):
    monkeypatch.setattr(reader, "BLOCK_CHARACTERS", 5000)
    kept = np.r_[:1000, 1500:2222, 2223 : len(COUNTS)]
    recording = read_recording(export(tmp_path, *TIMED[layout], kept.tolist()))
    expected = np.full(len(COUNTS), np.nan)
    expected[kept] = COUNTS[kept]
    np.testing.assert_array_equal(samples(recording), expected)
    for start, stop in ((900, 1100), (1100, 1200), (1400, 2300), (7, 7)):
        np.testing.assert_array_equal(recording.read(start, stop)[:, 0], expected[start:stop])
    ranges = (1000, 1500), (999, 1500), (1000, 1501)
    assert [is_blank(recording, *each) for each in ranges] == [True, False, False]


def test_a_jump_of_days_is_fingerprinted_without_reading_it(tmp_path):
    path = export(tmp_path, "time_s,ecg", lambda i, x: f"{i / FS + 1e6 * (i >= 2500)},{x}")
    recording, asked = read_recording(path), []
    counted = replace(
        recording.read, read=lambda *ends: asked.append(ends) or recording.read(*ends)
    )
    assert len(fingerprints(replace(recording, read=counted))) == 2
    assert sum(stop - start for start, stop in asked) <= 2 * 3600 * FS


def test_clock_times_of_mixed_forms():
    expected = {
        "9:59.5": 599.5,
        "10:00": 600,
        "1:00:00,25": 3600.25,
        "2:03:04:125": 7384.125,
        "31 févr. 12:00:01\u202fa.m.": 1,
        "[12:00:01.004 PM 01/02/2024]": 43_201.004,
        "lead off": np.nan,
        None: np.nan,
    }
    seconds = tables.clock_seconds(pd.Series(list(expected), range(7, 15)))
    np.testing.assert_allclose(seconds, list(expected.values()), rtol=1e-12)


STAMPS = {
    "milliseconds": lambda t, i, rng: np.round(t, 3),
    "hundredths": lambda t, i, rng: np.round(t, 2),
    "tenths": lambda t, i, rng: np.floor(10 * t) / 10,
    "jitter": lambda t, i, rng: t + rng.normal(0, 0.004, len(t)),
    "one a packet": lambda t, i, rng: t[i - i % 20],
    "first of a packet": lambda t, i, rng: np.where(i % 20, np.nan, t),
    "bursts": lambda t, i, rng: t[i - i % 20] + i % 20 * 1e-5 + rng.uniform(0, 0.005, 500)[i // 20],
}


@pytest.mark.parametrize("stamps", STAMPS)
@given(fs=st.floats(100, 2000), gap=st.sampled_from([0, 1, 30]), seed=st.integers(0, 99))
def test_imprecise_times_place_every_sample(tmp_path_factory, stamps, fs, gap, seed):
    rows = np.arange(len(COUNTS))
    true = rows / fs + gap * (rows >= 2000)
    times = 1000 + STAMPS[stamps](true, rows, np.random.default_rng(seed))
    path = export(tmp_path_factory.mktemp("times"), "time_s,ecg", lambda i, x: f"{times[i]},{x}")
    recording = read_recording(path)
    placed = np.flatnonzero(np.isfinite(samples(recording))) / recording.fs
    assert recording.fs == pytest.approx(fs, rel=0.02)
    assert np.quantile(np.abs(placed - true), 0.95) < (0.1 if stamps == "tenths" else 0.02)


def test_whole_seconds_give_the_rate(tmp_path):
    path = export(tmp_path, "Time,ECG", lambda i, x: f"{at(i + 99):%H:%M:%S},{x}")
    recording = read_recording(path)
    assert (recording.fs, recording.length) == (FS, len(COUNTS))


@pytest.mark.parametrize("share", [0.01, 0.3])
def test_many_lost_rows_leave_the_rate(tmp_path, share):
    kept = np.flatnonzero(np.random.default_rng(0).random(len(COUNTS)) > share)
    recording = read_recording(export(tmp_path, *TIMED["plain"], kept.tolist()))
    assert recording.fs == FS
    np.testing.assert_array_equal(samples(recording)[kept - kept[0]], COUNTS[kept])


@pytest.mark.parametrize("cell", ["", "NaN", "---", "lead off", "inf"])
@pytest.mark.parametrize("layout", [TIMED["plain"], UNTIMED["watch"]])
def test_cells_without_a_number_are_missing(tmp_path, layout, cell):
    preamble, row = layout
    path = export(tmp_path, preamble, lambda i, x: row(i, cell if 700 <= i < 900 else x))
    path.write_text(path.read_text("utf-8") + "\n,\nEnd of recording\n", "utf-8")
    read = samples(read_recording(path))
    assert len(read) == len(COUNTS)
    assert np.flatnonzero(np.isnan(read)).tolist() == list(range(700, 900))


@pytest.mark.parametrize(
    ("preamble", "row"),
    [
        ("", lambda i, x: str(x)),
        ("'sample #','MLII'", lambda i, x: f"{i},{x}"),
        ("time,ecg", lambda i, x: f"{i},{x}"),
        ("Timestamp,ECG", lambda i, x: f"1.70411E+12,{x}"),
        ("Low-pass filter: 150 Hz", lambda i, x: str(x)),
        ("'sample interval','MLII'\n'0.004 sec','mV'", lambda i, x: f"{i},{x}"),
    ],
)
def test_a_rate_is_never_guessed(tmp_path, preamble, row):
    path = export(tmp_path, preamble, row)
    with pytest.raises(FedEcgError, match="--fs"):
        read_recording(path)
    np.testing.assert_array_equal(samples(read_recording(path, fs=FS)), COUNTS)


@pytest.mark.parametrize("layout", [TIMED["plain"], UNTIMED["watch"]])
def test_a_given_rate_must_agree_with_the_file(tmp_path, layout):
    path = export(tmp_path, *layout)
    assert read_recording(path, fs=251).fs == FS
    with pytest.raises(FedEcgError, match="contradicts"):
        read_recording(path, fs=360)


@pytest.mark.parametrize("totals", ["Total,123456,", "49990,123456,"])
def test_totals_and_an_empty_lead_are_left_out(tmp_path, totals):
    path = export(tmp_path, "time,II,V1", lambda i, x: f"{i / FS},{x},")
    path.write_text(path.read_text() + totals)
    recording = read_recording(path)
    assert recording.leads == ("II",)
    np.testing.assert_array_equal(recording.read(0, recording.length), COUNTS[:, None])


def test_unnamed_columns_need_a_choice(tmp_path):
    path = export(tmp_path, "", lambda i, x: f"{-x},{x}")
    with pytest.raises(FedEcgError, match="--lead: column 1, column 2"):
        read_recording(path, FS)
    for lead in ("2", "column 2"):
        np.testing.assert_array_equal(samples(read_recording(path, FS, lead)), COUNTS)


@pytest.mark.parametrize("line", ["Name,Jo Doe", "Born,1 Jan 1970", "ECG of Jo Doe,", "Jo,Doe"])
@pytest.mark.parametrize("row", [lambda i, x: f"{i / FS},{x}", lambda i, x: f"{-x},{x}"])
@pytest.mark.parametrize("lead", [None, "2", "V9"])
def test_personal_lines_are_never_repeated(tmp_path, line, row, lead):
    try:
        shown = str(read_recording(export(tmp_path, line, row), FS, lead).leads)
    except FedEcgError as error:
        shown = str(error)
    assert "column" in shown
    assert "Doe" not in shown and "1970" not in shown


@pytest.mark.parametrize(
    ("preamble", "row", "message"),
    [
        ("time,ecg", lambda i, x: f"{i % 3000 / FS},{x}", "backwards at sample 3,001"),
        ("time,ecg", lambda i, x: f"{-i / FS},{x}", "backwards"),
        ("time_s,ecg", lambda i, x: f"{i / 50},{x}", "50 Hz is outside"),
        ("time_s,ecg", lambda i, x: f"{i / FS + 2e6 * (i > 99)},{x}", "limit is 14"),
        ("time_s,ecg", lambda i, x: f"{min(i / 200, 15 + i / 1500)},{x}", "no steady"),
        ("time_s,Oxygen level", lambda i, x: f"{i / FS},{x}", "no channel is ECG"),
        ("time_s;ecg", lambda i, x: f"{i / FS};{'1.234,5' if i == 9 else x}", "line 11"),
        ("time_s;ecg", lambda i, x: f"{i / FS};{900 + i % 200:,}", "line 103 .* thousands"),
        ("time_s,ecg", lambda i, x: f"{i / FS},{i % 9}{'-' * (i == 5)}", "line 7"),
        ("", lambda i, x: "Dear colleague", "no table"),
        ("", lambda i, x: "\0\1", "not UTF-8"),
    ],
)
def test_bad_tables_name_their_fault(tmp_path, preamble, row, message):
    with pytest.raises(FedEcgError, match=message):
        read_recording(export(tmp_path, preamble, row))


def test_a_file_far_past_the_limit_is_refused_unparsed(tmp_path, monkeypatch):
    monkeypatch.setattr("fed_ecg.recordings.recording.MAX_DAYS", 5 / 86_400)
    monkeypatch.setattr(reader, "MAX_DAYS", 5 / 86_400)
    path = export(tmp_path, "time,ecg", lambda i, x: f"{i / FS},{'1.2.3' if i == 4000 else x}")
    with pytest.raises(FedEcgError, match="limit"):
        read_recording(path)
