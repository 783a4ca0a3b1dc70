"""Scores of episodes, strips and alarms."""

import json
import runpy
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fed_ecg.analysis.episodes import RHYTHMS, Episode
from fed_ecg.recordings.annotations import read_annotations
from fed_ecg.scoring.rhythms import (
    CONFIRMING,
    FINDINGS,
    NOISE,
    Alarm,
    Scored,
    alarm_figures,
    episode_figures,
    is_confirmed,
    strip_figures,
)

RECORDS = ("102", "201", "203", "205", "207", "209", "217", "223")
SECONDS = 650_000 / 360  # of each
NOTES = {"(AFIB": "AF", "(AFL": "AF", "(SVTA": "SVT", "(VT": "VT", "(VFL": "VF", "(P": "paced"}


def test_episode_figures_by_hand():
    reference = [(0, 100, "AF"), (200, 240, "AF"), (300, 310, "AF"), (400, 800, NOISE)]
    spans = [(50, 130), (350, 900), (1000, 1010)]
    found = [Episode("AF", start, stop, 0) for start, stop in spans]
    assert episode_figures([Scored(reference, found, 43_600)])["AF"] == {
        "seconds": 150,
        "se": 33.33,
        "ppv": 20.83,
        "f1": 25.64,
        "wrong_seconds": 290,
        "episodes": 2,
        "seen": 1,
        "episode_se": 50,
        "false_episodes": 2,  # noise cuts one in two, and the last is too short to count
        "false_per_day": 4,
    }


@given(*[st.lists(st.tuples(st.integers(0, 90), st.integers(1, 20)), min_size=1)] * 2)
def test_figures_by_duration_count_the_shared_seconds(reference, found):
    truth, called = ({a + s for a, n in spans for s in range(n)} for spans in (reference, found))
    stretches = [(a, a + n, "VT") for a, n in reference]
    scored = Scored(stretches, [Episode("VF", a, a + n, 0) for a, n in found], 120)
    figures = episode_figures([scored, scored])
    assert figures["VT or VF"]["se"] == round(100 * len(truth & called) / len(truth), 2)
    assert figures["VT or VF"]["ppv"] == round(100 * len(truth & called) / len(called), 2)
    assert (figures["VF"]["se"], figures["VF"]["ppv"]) == (None, 0)


def test_strip_figures_by_hand():
    figures = strip_figures(["normal", "normal", "AF", "other"], ["normal", "noisy", "AF", "AF"])
    assert figures == {"score": 44.45, "normal": 66.67, "AF": 66.67, "other": 0, "noisy": 0}


@pytest.mark.parametrize(
    ("episode", "confirms"),
    [
        (("VT", 280, 285, 5), True),
        (("VF", 299, 320, 0), True),
        (("VT", 290, 292, 4), False),
        (("VT", 270, 284, 30), False),
        (("VT", 301, 310, 20), False),
        (("SVT", 290, 300, 20), False),
    ],
)
def test_what_confirms_an_alarm(episode, confirms):
    assert (
        is_confirmed(Alarm("Ventricular_Tachycardia", True, [Episode(*episode)], 300)) == confirms
    )


def test_a_missed_true_alarm_weighs_five_times():
    figures = alarm_figures([Alarm("Asystole", is_true, [], 60) for is_true in (True, False)])
    assert (figures["score"], figures["Asystole"]) == (16.67, {"fn": 1, "tn": 1})


@pytest.fixture(scope="module")
def outside(mitdb):
    """A scorer that shares no code with ours."""
    if not (script := mitdb.parents[1] / "tools/score_rhythms.py").is_file():
        pytest.skip(f"there is no {script}")
    return runpy.run_path(str(script))


def reference_of(record):
    marks = read_annotations(record.with_suffix(".atr"))
    changes = [
        (sample / 360, "VF" if symbol == "[" else NOTES.get(note.strip("\0")))
        for sample, symbol, note in zip(marks.sample, marks.symbol, marks.aux_note, strict=True)
        if symbol in "+[]"
    ]
    return [(a, b, name) for (a, name), (b, _) in pairwise([*changes, (SECONDS, None)]) if name]


def test_the_outside_scorer_agrees(outside, mitdb, tmp_path):
    random, recordings, alarms, truths, findings = np.random.default_rng(0), [], [], [], []
    for name in RECORDS:
        reference = reference_of(mitdb / name)
        starts = [start for start, *_ in reference] + random.uniform(0, SECONDS, 300).tolist()
        found = [
            Episode(str(random.choice(RHYTHMS[:9])), a, a + random.exponential(20), index % 9)
            for index, a in enumerate(starts)
        ]
        recordings.append(Scored(reference, found, SECONDS))
        alarms += [Alarm(kind, random.random() < 0.5, found, SECONDS) for kind in CONFIRMING]
        episodes = [{key: getattr(e, key) for key in e.__slots__} for e in found]
        findings += [finding := FINDINGS[len(recordings) % 4]] * 3
        truths += [finding, *map(str, random.choice(FINDINGS, 2))]
        (tmp_path / f"{name}.json").write_text(
            json.dumps({"finding": finding, "episodes": episodes})
        )
        (tmp_path / f"{name}.hea").symlink_to(mitdb / f"{name}.hea")
    letters = dict(zip(FINDINGS, "NAO~", strict=True))
    rows = [f"{RECORDS[i // 3]},{letters[truth]}" for i, truth in enumerate(truths)]
    (tmp_path / "REFERENCE.csv").write_text("\n".join(rows))
    rows = [f"{RECORDS[i // 5]},{alarm.kind},{alarm.is_true:d}" for i, alarm in enumerate(alarms)]
    (tmp_path / "ALARMS").write_text("\n".join(rows))

    theirs = outside["episodes"](mitdb, tmp_path)
    for group, figures in episode_figures(recordings).items():
        assert theirs[group].items() <= figures.items()
    assert strip_figures(truths, findings).items() < outside["strips"](tmp_path, tmp_path).items()
    assert alarm_figures(alarms).items() < outside["alarms"](tmp_path, tmp_path).items()
