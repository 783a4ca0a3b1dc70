"""Episodes, heart rate and burden."""

import pickle
import re
from collections import Counter
from dataclasses import astuple, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fed_ecg.analysis.episodes import BRADYCARDIA, TACHYCARDIA, Episode
from fed_ecg.analysis.patterns import PatternFinder
from fed_ecg.analysis.rules import find_episodes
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
        ("N_....N", [("pause", 1.5, 6, 0, True), ("asystole", 1.5, 6, 0, True)]),
        ("....N", [("pause", 0, 4, 0, True), ("asystole", 0, 4, 0, True)]),
        ("N...N", [("pause", 0, 4, 0), ("asystole", 0, 4, 0)]),
        ("NFVVNVFN", [("V run", 1, 3, 3)]),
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
        "V couplet": "(?<![VF])VV(?![VF])",
        "V run": "(?=F*V)[VF]{3,}",
        "S couplet": "(?<!S)SS(?!S)",
        "S run": "SSS+",
        **{f"{c} bigeminy": f"{c}(N{c}){{2,}}" for c in "VS"},
        **{f"{c} trigeminy": f"{c}(NN{c}){{2,}}" for c in "VS"},
    }
    expected = [
        Episode(name, found.start(), found.end() - 1, len(found[0].replace("N", "")))
        for name, pattern in patterns.items()
        for found in re.finditer(pattern, text)
    ]
    pauses = re.finditer(r"(?<=[A-Z])\.+(?=[A-Z])", text)
    expected += [Episode("pause", found.start() - 1, found.end(), 0) for found in pauses]
    for found in re.finditer(r"(?<=[A-Z])\.{2,}(?![A-Z.])|(?<![A-Z.])\.{4,}", text):
        before, after = (text[i : i + 1].isalpha() for i in (found.start() - 1, found.end()))
        start, stop = max(0, found.start() - 0.5 - before / 2), found.end() - 0.5 + after / 2
        expected += [Episode("pause", start, stop, 0, True)] * (before or stop - start >= 4)
    expected += [replace(e, rhythm="asystole") for e in expected if not e.beats and e.seconds >= 4]
    found = find_episodes(*rhythm(text), len(text) - 0.5)
    assert Counter(e for e in found if e.rhythm != BRADYCARDIA) == Counter(expected)
    assert found == sorted(found, key=lambda episode: episode.start_s)


def paced_at(*parts):
    """Each part is classes and their rate, which sets the interval before each of them."""
    intervals = [60 / rate for text, rate in parts for _ in text]
    classes = [CLASSES.index(c) for text, _ in parts for c in text]
    return Beats(np.cumsum(intervals), np.array(classes))


def of_rhythm(name, beats, named=()):
    return [e for e in find_episodes(beats, [], beats.times[-1], named) if e.rhythm == name]


@pytest.mark.parametrize(
    ("name", "parts", "counts"),
    [
        ("VT", [("NN", 60), ("VVV", 101), ("N", 60)], [3]),
        ("VT", [("NN", 60), ("VVV", 99), ("N", 60)], []),
        ("VT", [("NVV", 180), ("N", 180)], []),
        ("VT", [("NFVFVN", 150)], [4]),
        ("VT", [("NFFFFN", 150)], []),
        ("VT", [("V" * 9, 60), ("V" * 5, 110), ("V" * 9, 60)], [6]),
        ("SVT", [("NSSSSNSSS", 150)], [4, 3]),
        ("SVT", [("NSSSS", 90)], []),
        (TACHYCARDIA, [("N" * 17, 141)], [17]),
        (TACHYCARDIA, [("N" * 16, 200)], []),
        (TACHYCARDIA, [("N" * 40, 139)], []),
        (TACHYCARDIA, [("N" * 20, 150), ("N", 20), ("N" * 20, 150)], [20, 21]),
        (BRADYCARDIA, [("N" * 5, 39), ("N" * 9, 60)], [5]),
        (BRADYCARDIA, [("N" * 4, 30)], []),
        (BRADYCARDIA, [("N" * 9, 41)], []),
        (BRADYCARDIA, [("N" * 9, 25)], [9]),
    ],
)
def test_rhythms_of_a_rate(name, parts, counts):
    assert [episode.beats for episode in of_rhythm(name, paced_at(*parts))] == counts


@given(st.sampled_from([33, 38, 43, 60, 130, 145, 190]), st.integers(5, 34), st.booleans())
def test_one_missed_or_false_beat_neither_makes_nor_breaks_an_extreme_rate(rate, index, missed):
    times = np.arange(40) * 60 / rate
    times = np.delete(times, index) if missed else np.sort([*times, times[index] + 25 / rate])
    beats = Beats(times, np.full(len(times), N))
    for name, holds in ((BRADYCARDIA, rate < 40), (TACHYCARDIA, rate > 140)):
        assert [e[1:3] for e in map(astuple, of_rhythm(name, beats))] == [(0, times[-1])] * holds


def test_named_vt_and_that_of_the_rule_are_one_episode():
    beats = paced_at(("NN", 60), ("VVVV", 120), ("VV", 60), ("NN", 60), ("VVV", 120))
    named = [Episode("VT", 4, 6.2, 3)]
    assert of_rhythm("VT", beats, named) == [Episode("VT", 2.5, 6.2, 6), Episode("VT", 8.5, 9.5, 3)]


def test_vf_is_no_pause_and_breaks_patterns():
    beats, _ = rhythm("NVV......VVN")
    vf = Episode("VF", 2.5, 8.5, 0)
    couplets = [Episode("V couplet", start, start + 1, 2) for start in (1, 9)]
    assert find_episodes(beats, [], 12, [vf]) == [couplets[0], vf, couplets[1]]


def test_a_live_run_shows_while_it_lasts_and_ends_with_the_next_beat():
    finder, run = PatternFinder(), [Episode("V run", 0, 1, 3), Episode("VT", 0, 1, 3)]
    assert [finder.beat(time, V) for time in (0, 0.5, 1)] == [[], [], []]
    assert (finder.ongoing, finder.heart_rate) == (run, 120)
    assert finder.beat(2, N) == run
    assert finder.interrupt(until=9) == []
    assert finder.beat(3, V) == finder.beat(4, V) == finder.beat(10, N) == finder.finish() == []
    assert finder.heart_rate is None


def test_the_finder_does_not_grow():
    finder = PatternFinder()
    for second in range(10_000):
        finder.beat(second, V if second % 2 else N)
    assert len(pickle.dumps(finder)) < 2000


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
