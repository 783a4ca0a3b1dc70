"""The summary of an analysis, the files that it leaves, and its page in a browser."""

import json
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest

from fed_ecg.analysis.result import Analysis
from fed_ecg.beats.cleaning import RATE
from fed_ecg.beats.detection.quality import Stretch
from fed_ecg.errors import FedEcgError
from fed_ecg.recordings.annotations import read_annotations
from fed_ecg.recordings.labels import read_labels
from fed_ecg.recordings.recording import CLASSES, Beats
from fed_ecg.reports import charts
from fed_ecg.reports.outputs import write_outputs
from fed_ecg.reports.recording_report import recording_report
from fed_ecg.summary.summarize import summarize
from fed_ecg.summary.wording import clock, duration, headline

RHYTHM = "NNVVNNNSSSNN..NNVNVNVNNN____NN"  # a character a second; "_" is unreadable


def synthetic(text):
    seconds = [i for i, c in enumerate(text) if c in CLASSES]
    beats = Beats(np.add(seconds, 0.5), np.array([CLASSES.index(text[i]) for i in seconds], int))
    signal = np.zeros((len(text) * RATE, 2), np.float32)
    signal[(beats.times * RATE).astype(int)] = 1
    lost = [Stretch(i, i + 1, "missing") for i, c in enumerate(text) if c == "_"]
    probabilities = 0.05 + 0.75 * np.eye(len(CLASSES))[beats.classes]
    return Analysis("night 1", 500, ("II", "V1"), signal, beats, probabilities, lost, "default")


def show(page, analysis, folder):
    page.goto(write_outputs(analysis, folder)[-1].as_uri())
    return " ".join(page.inner_text("body").split())


def test_annotations_and_table_hold_the_beats(tmp_path):
    analysis = synthetic(RHYTHM)
    analysis = replace(analysis, reviewed=np.arange(len(analysis.beats)) == 2)
    annotations, table, _ = write_outputs(analysis, tmp_path)
    assert read_annotations(annotations).sample[:2].tolist() == [250, 750]
    for path in (annotations, table):
        beats = read_labels(path, tmp_path / "night 1.edf", 500)
        np.testing.assert_array_equal(beats.times, analysis.beats.times)
        np.testing.assert_array_equal(beats.classes, analysis.beats.classes)
    rows = pd.read_csv(table)
    assert list(rows)[:2] == ["time_s", "class"]
    assert rows["confidence"][:4].tolist() == [0.8, 0.8, 1, 0.8]
    assert rows["time_s"][rows["rr_s"].isna()].tolist() == [0.5, 28.5]


def test_outputs_replace_earlier_ones_but_never_a_recording(tmp_path):
    write_outputs(synthetic("NNNN"), tmp_path)
    table = write_outputs(synthetic("NN"), tmp_path)[1]
    assert len(pd.read_csv(table)) == 2
    table.write_text("time_s,ecg\n0,1\n")
    with pytest.raises(FedEcgError, match="--out"):
        write_outputs(synthetic("NN"), tmp_path)
    assert table.read_text() == "time_s,ecg\n0,1\n"


@pytest.mark.parametrize("text", [RHYTHM, RHYTHM * 200, "...", "_" * 100])
def test_a_summary_is_plain_data(text):
    summary = summarize(synthetic(text))
    dumped = json.loads(json.dumps(asdict(summary), allow_nan=False))
    assert dumped["whole"]["counts"]["V"] == text.count("V")
    assert len(dumped["episodes"]) == sum(t["episodes"] for t in dumped["rhythms"].values())


def test_the_headline_names_beats_pauses_and_unreadable_time():
    assert headline(replace(summarize(synthetic(RHYTHM)), finding="other")) == (
        "finding: other; 24 beats (16 N, 3 S, 5 V); a pause of 3.00 s; 4.0 s unreadable (missing)"
    )


def test_a_summary_reads_little_of_a_long_signal():
    class Counted(np.ndarray):
        read = 0

        def __getitem__(self, index):
            part = np.asarray(self)[index]
            Counted.read += part.size
            return part

    analysis = synthetic(RHYTHM * 400)
    summarize(replace(analysis, signal=analysis.signal.view(Counted)))
    assert 0 < Counted.read < analysis.signal.size / 50


@pytest.mark.parametrize("mode", ["w+", "c"])
def test_a_mapped_signal_gives_the_same_summary_and_stays_whole(tmp_path, mode):
    analysis = synthetic(RHYTHM * 4)
    np.zeros_like(analysis.signal).tofile(tmp_path / "signal")
    mapped = np.memmap(tmp_path / "signal", np.float32, mode, shape=analysis.signal.shape)
    mapped[:] = analysis.signal
    assert summarize(replace(analysis, signal=mapped)) == summarize(analysis)
    np.testing.assert_array_equal(mapped, analysis.signal)


def test_a_short_page_states_the_findings_and_shows_every_beat(page, tmp_path):
    text = show(page, synthetic(RHYTHM), tmp_path)
    for finding in (
        "Beats 24 in 26 s",
        "Mean heart rate 55 bpm",
        "20.8 % 5 V beats",
        "Pauses 1 longest 3.00 s",
        "V couplet 1",
        "S run 1 2 s 3 beats at 60 bpm 0:00:07",
        "V bigeminy 1",
        "4 s missing",
        "uncalibrated",
        "no medical device",
    ):
        assert finding in text
    labels = page.locator(".strip g[text-anchor] text").all_text_contents()
    assert labels == [c for c in RHYTHM if c in CLASSES]
    assert page.locator("#classes svg").count() == 3


def test_a_long_page_has_hours_and_strips_of_the_main_events(page, tmp_path):
    text = show(page, synthetic(RHYTHM * 120 + "N" * 3600 + "NVVVVVN"), tmp_path)
    assert "Longest V run: 5 beats at 60 bpm" in text
    assert "Longest pause: 3.00 s" in text
    hours = [row.locator("td").all_text_contents() for row in page.locator("#hours tbody tr").all()]
    assert [hour[5] for hour in hours] == ["600", "0", "5"]
    assert hours[0][7:] == ["120", "120", "120", "8 min"]
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_a_day_of_events_makes_a_small_page():
    assert len(recording_report(summarize(synthetic(RHYTHM * 2880)))) < 600_000


@pytest.mark.parametrize("text", ["...", "_" * 100, "N", "V" + "." * 600, "N_" * 200])
def test_few_or_no_beats(page, tmp_path, text):
    shown = show(page, synthetic(text), tmp_path)
    assert ("No heartbeats were found" in shown) == (text[0] in "._")
    assert "nan" not in page.content().lower()
    assert page.locator(".strip").count()


def test_names_stay_text(page, tmp_path):
    name = "<img src=x onerror=alert(1)>"
    analysis = replace(synthetic(RHYTHM), name=name, leads=(name, name), model_name=name)
    assert name in show(page, analysis, tmp_path)
    assert page.locator("img").count() == 0


def test_a_page_bears_the_name_of_its_file(page, tmp_path):
    analysis = replace(synthetic(RHYTHM), leads=("<!--name-->", "V1"))
    write_outputs(replace(analysis, origin=("another",)), tmp_path)
    assert show(page, analysis, tmp_path).startswith("night 1-2 30 s at 500 Hz · <!--name--> and")
    assert page.title() == "night 1-2 · fed-ecg"


def test_bars_and_lines_are_drawn_to_scale(page):
    page.set_content(charts.bar_chart(["<a>", "b", "c"], {"V": [10, np.nan, 30]}, "x", "y"))
    small, large = (bar.bounding_box()["height"] for bar in page.locator("rect").all())
    assert large == pytest.approx(3 * small, rel=0.01)
    lines = {"one": ([0, 1], [1, 0.1]), "two": ([0, 1], [1, 0.01])}
    page.set_content(charts.line_chart(lines, "x", "y", log_y=True))
    one, two = page.locator("path").evaluate_all("paths => paths.map(p => p.getBBox().height)")
    assert two == pytest.approx(2 * one, rel=0.01)


def test_times_are_spelled_for_people():
    assert clock(90_061.9) == "25:01:01"
    spelled = [duration(seconds) for seconds in (0, 2.54, 59.99, 610, 3599.9, 90_600)]
    assert spelled == ["0 s", "2.5 s", "1 min", "10 min 10 s", "1 h", "25 h 10 min"]
