"""Episodes, heart rate and burden."""

import pickle
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fed_ecg.analysis.episodes import Episode, PatternFinder, find_episodes
from fed_ecg.beats.detection.quality import Stretch, readable_intervals
from fed_ecg.recordings.recording import CLASSES, Beats, N, V
from fed_ecg.summary.trends import Trends


def rhythm(text):
    """One character a second: a class, "." for no beat or "_" for an unreadable second."""
    beats = [(i, CLASSES.index(c)) for i, c in enumerate(text) if c in CLASSES]
    times, classes = np.array(beats, int).reshape(-1, 2).T
    lost = [Stretch(m.start() - 0.5, m.end() - 0.5, "missing") for m in re.finditer("_+", text)]
    return Beats(times.astype(float), classes), lost


@pytest.mark.parametrize(
    ("text", "episodes"),
    [
        ("", []),
        ("NVNSVNFFFQQQ", []),
        ("NVVNSS", [("V couplet", 1, 2, 2), ("S couplet", 4, 5, 2)]),
        ("NVVVVN", [("V run", 1, 4, 4)]),
        ("NVNVNVNN", [("V bigeminy", 1, 5, 3)]),
        ("SNNSNNS", [("S trigeminy", 0, 6, 3)]),
        ("VNVNVV", [("V bigeminy", 0, 4, 3), ("V couplet", 4, 5, 2)]),
        ("NN..N", [("pause", 1, 4, 0)]),
        ("NN__N", []),
        ("N._..N", []),
        ("N.._N", [("pause", 0, 2.5, 0, True)]),
        ("N_....N", [("pause", 1.5, 6, 0, True)]),
        ("....N", [("pause", 0, 4, 0, True)]),
        ("NN...", [("pause", 1, 4.5, 0, True)]),
        ("VV_VV", [("V couplet", 0, 1, 2), ("V couplet", 3, 4, 2)]),
        ("VNV_NV", []),
    ],
)
def test_episodes(text, episodes):
    assert find_episodes(*rhythm(text), len(text) - 0.5) == [
        Episode(*episode) for episode in episodes
    ]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(["N", "V", "S", "F", "VN", "VNN", "VV", "SN", ".", "_"])))
def test_episodes_agree_with_their_definitions_as_patterns(pieces):
    text = "".join(pieces)
    patterns = {
        "couplet": "(?<!V)VV(?!V)",
        "run": "VVV+",
        "bigeminy": "V(NV){2,}",
        "trigeminy": "V(NNV){2,}",
    }
    expected = [
        Episode(f"{c} {kind}", found.start(), found.end() - 1, found[0].count(c))
        for c in "VS"
        for kind, pattern in patterns.items()
        for found in re.finditer(pattern.replace("V", c), text)
    ]
    pauses = re.finditer(r"(?<=[A-Z])\.+(?=[A-Z])", text)
    expected += [Episode("pause", found.start() - 1, found.end(), 0) for found in pauses]
    for found in re.finditer(r"(?<=[A-Z])\.{2,}(?![A-Z.])|(?<![A-Z.])\.{4,}", text):
        before, after = (text[i : i + 1].isalpha() for i in (found.start() - 1, found.end()))
        start, stop = max(0, found.start() - 0.5 - before / 2), found.end() - 0.5 + after / 2
        expected += [Episode("pause", start, stop, 0, True)] * (before or stop - start >= 4)
    expected.sort(key=lambda episode: episode.start_s)
    assert find_episodes(*rhythm(text), len(text) - 0.5) == expected


def test_a_live_run_shows_while_it_lasts_and_ends_with_the_next_beat():
    finder = PatternFinder()
    assert [finder.beat(time, V) for time in (0, 0.5, 1)] == [[], [], []]
    assert (finder.ongoing, finder.heart_rate) == (Episode("V run", 0, 1, 3), 120)
    assert finder.beat(2, N) == [Episode("V run", 0, 1, 3)]
    assert finder.unreadable(Stretch(2.5, 9, "noisy")) == []
    assert finder.beat(3, V) == finder.beat(4, V) == finder.beat(10, N) == finder.finish() == []
    assert finder.heart_rate is None


def test_the_finder_does_not_grow():
    finder = PatternFinder()
    for second in range(10_000):
        finder.beat(second, V if second % 2 else N)
    assert len(pickle.dumps(finder)) < 1000


def test_rates_and_burden_leave_out_unreadable_time():
    beats, lost = rhythm("NNNV" + "__N_" + "____" + "N.N.")
    periods = Trends(beats, lost, 16).periods(4)
    assert [period.heart_rate for period in periods] == [60, None, None, 30]
    assert [period.burden["V"] for period in periods] == [25, 0, None, 0]
    assert [period.unreadable_s for period in periods] == pytest.approx([0.5, 3, 3.5, 0])
    np.testing.assert_allclose(
        readable_intervals(beats.times, lost), [np.nan, 1, 1, 1, np.nan, np.nan, 2]
    )


def test_a_momentary_rate_needs_eight_readable_intervals():
    rates = Trends(*rhythm("N" * 9 + "_" + "N." * 9), 28).momentary_rates()
    assert {i: rate for i, rate in enumerate(rates) if rate > 0} == {8: 60, 17: 30}
