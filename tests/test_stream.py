"""`monitor -`: what a sender's lines are taken for."""

import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from fed_ecg import FedEcgError
from fed_ecg.cli import app
from fed_ecg.recordings.stream import read_stream
from fed_ecg.recordings.synthetic import FS, synthetic_patient

COLUMNS = {  # the first cell, from the line's number and a second lead in counts
    "counter": lambda n, _: n,
    "wrapping counter": lambda n, _: n % 16,
    "milliseconds": lambda n, _: 1_700_000_000_000 + 4 * n,
    "whole seconds": lambda n, _: n // FS,
    "packet": lambda n, _: n // 10,
    "seconds": lambda n, _: f"{n / FS:.3f}",
    "clock": lambda n, _: f"12:00:{n / FS:06.3f}",
    "other lead": lambda _, other: other,
}


def read(text, fs=FS, warn=print):
    return np.concatenate(list(read_stream(io.BytesIO(text.encode()), warn, fs)))


def monitor(text):
    return CliRunner().invoke(app, ["monitor", "-", "--fs", str(FS)], input=text)


def two_columns(first, separator=",", offset=512, seed=3, cell="{}"):
    counts = np.rint(offset + 200 * synthetic_patient(seed, 8)[0]).astype(int).tolist()
    cells = ((COLUMNS[first](n, other), ecg) for n, (ecg, other) in enumerate(counts))
    return "".join(f"{a}{separator}{cell.format(b)}\n" for a, b in cells)


@pytest.mark.parametrize(
    ("text", "samples", "warnings"),
    [
        ("\ufeff1\r\n\r\n2.5\r\n-3", [1, 2.5, -3], 0),
        ('Patch 7\necg (mV)\n"0,5"\n# note\n−1,25;\n', [0.5, -1.25], 0),
        ("1\nlead off\nNaN\n4\n5,6,7\n", [1, np.nan, np.nan, 4, np.nan], 1),
        ("0.125\n" * 5000, [0.125] * 5000, 0),
        ("1\n" * 300 + "5,6,7\n" * 300, [1] * 300 + [np.nan] * 300, 1),
    ],
    ids=range(5),
)
def test_reads_one_sample_a_line(text, samples, warnings):
    heard = []
    np.testing.assert_array_equal(read(text, warn=heard.append), samples)
    assert len(heard) == warnings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,mV\n" + "0.000,0.12\n" * 99, "several columns"),
        ("ecg\n", "no samples"),
        ("\1" * 50_000, "no line breaks"),
        ("998\n999\n1,024\n" * 99, "thousands"),
        ("".join(f"1,{900 + n}\n" for n in range(200)), "two columns or has a decimal comma"),
    ],
    ids=range(5),
)
def test_refuses_other_streams(text, message):
    with pytest.raises(FedEcgError, match=message):
        read(text)


@pytest.mark.parametrize("first", COLUMNS)
@pytest.mark.parametrize("opening", ["", "time,ecg\n", "30\n"], ids=["bare", "header", "cut line"])
def test_two_columns_are_refused_before_any_beat(first, opening):
    result = monitor(opening + two_columns(first))
    assert "columns" in str(result.exception) and result.stdout == ""


@given(
    first=st.sampled_from(list(COLUMNS)),
    separator=st.sampled_from([",", ",", ",", ", ", ";", "\t", " ", "|"]),
    offset=st.sampled_from([0, 100, 512, 900, 2048]),
    seed=st.integers(0, 1000),
    cell=st.sampled_from(["{}", "{:04}", "{},"]),
)
def test_two_columns_are_refused_however_they_are_spelt(first, separator, offset, seed, cell):
    lines = two_columns(first, separator, offset, seed, cell).splitlines(keepends=True)
    with pytest.raises(FedEcgError, match="columns"):
        read("".join(lines[: 2 * FS]))


@given(
    seed=st.integers(0, 1000),
    fs=st.sampled_from([100, 250, 1000]),
    scale=st.sampled_from([(0.001, "{:.6f}"), (1, "{:.3f}"), (1, "{:.4g}"), (1000, "{:.1f}")]),
    offset=st.sampled_from([0, 1.65, 20]),
    flat=st.sampled_from([0, 3]),
)
def test_decimal_commas_are_read_as_points(seed, fs, scale, offset, flat):
    lead = np.r_[np.zeros(flat * fs), synthetic_patient(seed, 6, fs)[0][:, 0]]
    cells = [scale[1].format(value) for value in scale[0] * (lead + offset)]
    assert read("\n".join(cells).replace(".", ","), fs).tolist() == list(map(float, cells))


@pytest.mark.parametrize("gain", [1, 2.98, 4.88, 5.01])
def test_counts_times_a_gain_are_no_two_columns(gain):
    counts = np.rint(1024 + 200 * synthetic_patient(3, 6)[0][:, 0].astype(float))
    text = "".join(f"{gain * count:.2f}\n" for count in counts).replace(".", ",")
    assert read(text) == pytest.approx(gain * counts, abs=0.01)


def test_the_command_gives_the_same_beats_for_commas_and_points():
    signal, truth = synthetic_patient(3, 8)
    points = "".join(f"{value:.3f}\n" for value in signal[:, 0])
    printed = monitor(points.replace(".", ",")).stdout
    assert printed == monitor(points).stdout
    times = [line["time_s"] for line in map(json.loads, printed.splitlines()) if "class" in line]
    assert times == pytest.approx(truth.times, abs=0.1)


@pytest.mark.parametrize("wild", ["inf", "9e14", "1e29", "-1e38", "1e400", "1e-320"])
def test_every_line_is_json_whatever_the_samples(wild):
    cells = [f"{value:.3f}" for value in synthetic_patient(3, 10)[0][:, 0]]
    cells[1000:1100:7] = [wild] * 15
    lines = monitor("\n".join(cells)).stdout.splitlines()
    assert lines and all(json.loads(line, parse_constant=pytest.fail) for line in lines)


@pytest.mark.parametrize("interruption", ["Lead off: LO+ 1, LO- 0", "999"])
def test_status_lines_and_sentinels_end_no_stream(interruption):
    samples = [f"{1.5 + np.sin(i / 9) / 4:.3f}" for i in range(300)]
    text = "\n".join([*samples[:100], *[interruption] * 50, *samples])
    assert len(np.concatenate(list(read_stream(io.BytesIO(text.encode()), print, 250)))) == 450
