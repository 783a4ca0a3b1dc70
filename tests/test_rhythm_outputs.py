"""Rhythms in the summary, the JSON, the annotation file and the page."""

import json
from dataclasses import replace
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_recording_report import show, synthetic

from fed_ecg.analysis.episodes import Episode
from fed_ecg.recordings.annotations import read_annotations
from fed_ecg.recordings.recording import Beats
from fed_ecg.reports.outputs import write_outputs
from fed_ecg.reports.rhythm_changes import NOTES, rhythm_changes
from fed_ecg.summary.summarize import DRAWN, summarize
from fed_ecg.summary.wording import headline


def with_named(text, *named, **fields):
    return replace(synthetic(text), named=[Episode(*episode) for episode in named], **fields)


def eventful(**fields):
    text = "N" * 30 + "_" * 10 + "N" * 40 + "." * 20 + "N" * 10 + "." * 5 + "N" * 5
    return with_named(text, ("AF", 20, 60, 30), ("VF", 80, 100, 0), **fields)


def test_the_json_has_the_finding_the_episodes_and_the_figures_but_no_samples(tmp_path):
    page = write_outputs(eventful(start=datetime(2024, 3, 5, 9, 30)), tmp_path)[-1]
    text = page.with_suffix(".json").read_text(encoding="utf-8")
    content = json.loads(text)
    assert (content["format_version"], content["start"]) == (1, "2024-03-05T09:30:00")
    assert content["finding"] == eventful().finding
    assert [tuple(episode.values()) for episode in content["episodes"]] == [
        ("AF", 20, 60, 30, False, 60),
        ("VF", 80, 100, 0, False, None),
        ("pause", 109.5, 115.5, 0, False, None),
        ("asystole", 109.5, 115.5, 0, False, None),
    ]
    assert content["rhythms"]["AF"]["burden"] == pytest.approx(100 * 30 / 110, abs=0.001)
    assert content["unreadable"]["stretches"][0] == {
        "start_s": 30,
        "stop_s": 31,
        "reason": "missing",
    }
    assert "samples" not in text and "waves" not in text


def test_the_annotation_file_has_each_change_of_rhythm(tmp_path):
    marks = read_annotations(write_outputs(eventful(), tmp_path)[-1].with_suffix(".rhy"))
    assert set(marks.symbol) == {"+"}
    assert (marks.sample / marks.fs).tolist() == [0, 20, 30, 40, 60, 80, 100, 109.5, 115.5]
    assert " ".join(marks.aux_note) == "(U (AFIB (NOISE (AFIB (U (VF (U (ASYS (U"


@pytest.mark.parametrize("finding", ["normal", "other", "noisy"])
def test_only_a_normal_finding_is_written_as_normal_rhythm(finding):
    summary = replace(summarize(synthetic("N" * 12)), finding=finding)
    assert rhythm_changes(summary) == [(0, "(N" if finding == "normal" else "(U")]


@given(st.lists(st.tuples(st.sampled_from([*NOTES][1:]), st.integers(0, 19), st.integers(1, 9))))
def test_the_first_of_overlapping_rhythms_wins(spells):
    episodes = [Episode(rhythm, start, start + length, 0) for rhythm, start, length in spells]
    summary = replace(summarize(synthetic("N" * 20)), episodes=episodes, finding="other", fs=1)
    changes, note = dict(rhythm_changes(summary)), None
    assert max(changes) < 20
    for second in range(20):
        assert changes.get(second) != note
        note = changes.get(second, note)
        present = {e.rhythm for e in episodes if e.start_s <= second < e.stop_s}
        assert note == next((NOTES[rhythm] for rhythm in NOTES if rhythm in present), "(U")


def test_vf_gives_no_interval(tmp_path):
    analysis = with_named("NNNNN" + "." * 20 + "NNNNN", ("VF", 5, 25, 0))
    assert summarize(analysis).whole.heart_rate == 60
    rows = pd.read_csv(write_outputs(analysis, tmp_path)[1])
    assert rows["time_s"][rows["rr_s"].isna()].tolist() == [0.5, 25.5]


def test_the_headline_and_the_page_put_the_most_dangerous_first(page, tmp_path):
    assert headline(summarize(eventful())).split("; ")[1:4] == [
        "VF for 20 s",
        "asystole for 6.00 s",
        "AF for 30 s (27.3 % of readable time)",
    ]
    show(page, eventful(), tmp_path)
    names = ["Ventricular fibrillation or flutter", "Asystole", "Atrial fibrillation or flutter"]
    assert page.locator("#finding li b").all_text_contents() == names
    assert page.locator("#rhythms td:first-child").all_text_contents() == names
    assert page.locator("#timeline .legend span").all_text_contents() == [
        *names,
        "Pause",
        "Unreadable",
    ]
    captions = page.locator("#episodes figcaption").all_text_contents()
    assert [caption.split(": ")[1] for caption in captions] == [
        "20 s. Onset from 0:01:16",
        "20 s. End from 0:01:34",
        "6.00 s from 0:01:48",
        "40 s at 60 bpm. Onset from 0:00:16",
        "40 s at 60 bpm. End from 0:00:54",
    ]


@pytest.mark.parametrize("seconds", [10, 100])
def test_a_recording_of_vf_alone_does_not_blame_the_electrodes(page, tmp_path, seconds):
    analysis = with_named("." * seconds, ("VF", 0, seconds, 0))
    text = show(page, analysis, tmp_path)
    assert "Ventricular fibrillation" in text and page.locator(".strip .band").count()
    assert "electrodes" not in text + headline(summarize(analysis))


def test_many_episodes_are_drawn_in_part_with_every_rhythm_and_the_fastest():
    analysis = with_named(("N" * 10 + "VVVV" + "N" * 6) * 50, ("paced", 0, 2, 2))
    times = analysis.beats.times.copy()
    for first in range(10, 1000, 20):
        times[first : first + 4] = times[first] + np.arange(4) * (0.3 if first == 510 else 0.5)
    summary = summarize(replace(analysis, beats=Beats(times, analysis.beats.classes)))
    titles = [excerpts[0].title for excerpts in summary.episode_excerpts]
    assert len(titles) == DRAWN
    assert titles[1] == "Ventricular tachycardia: 4 beats at 200 bpm"
    assert titles[-1].startswith("Paced rhythm")


def test_the_end_of_asystole_is_drawn_on_the_scale_of_its_onset():
    onset, end = summarize(synthetic("N" * 40 + "." * 40)).episode_excerpts[0]
    assert onset.limits == end.limits == [(0, 1), (0, 1)]


@pytest.mark.parametrize("suffix", [".json", ".rhy"])
@pytest.mark.parametrize("beside_outputs", [False, True])
def test_a_users_file_is_kept(tmp_path, suffix, beside_outputs):
    if beside_outputs:
        write_outputs(eventful(), tmp_path)
    (own := tmp_path / f"night 1{suffix}").write_text("{}")
    assert write_outputs(eventful(), tmp_path)[-1].name == "night 1-2.html"
    assert own.read_text() == "{}"


def test_the_json_never_takes_the_name_of_a_reviews_labels(tmp_path):
    write_outputs(eventful(name="p.labels"), tmp_path)
    assert [path.name for path in tmp_path.glob("*.json")] == ["p.labels-2.json"]
