"""Rhythms and beats agree: with opinions made by hand, and with the packaged model's."""

from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from hearts import with_af, with_vf
from hypothesis import given, settings
from hypothesis import strategies as st

import fed_ecg
from fed_ecg.analysis.naming import name_rhythms
from fed_ecg.analysis.updates import BeatUpdate, EventUpdate
from fed_ecg.beats.cleaning import RATE
from fed_ecg.beats.detection.quality import Stretch
from fed_ecg.beats.features.sets import OUTLINED
from fed_ecg.beats.prepare import Prepared
from fed_ecg.model.rhythms import TICK, Kind, Opinion, Rhythm, Wave, read_beats
from fed_ecg.recordings.recording import N, Q, S, V
from fed_ecg.recordings.synthetic import FS

PARTS = {  # seconds between beats, and what the network makes of each beat and tick
    "sinus": (0.8, Kind.N, Rhythm.OTHER, Wave.OTHER),
    "AF": (0.5, Kind.N, Rhythm.AF, Wave.OTHER),
    "paced": (0.8, Kind.PACED, Rhythm.OTHER, Wave.OTHER),
    "VT": (0.33, Kind.V, Rhythm.VENTRICULAR, Wave.VT),
    "VF": (0.25, Kind.ARTEFACT, Rhythm.VENTRICULAR, Wave.VF),
    "unseen VF": (None, None, None, Wave.VF),
    "noisy": (None, None, None, Wave.OTHER),
    "flat": (None, None, None, Wave.OTHER),
}


def sure(answers, count):
    return np.eye(count, dtype=np.float32)[np.array(answers, int)] * 0.999 + 0.001 / count


def name(parts, calls=lambda count: np.full(count, N), **options):
    """Name a recording of (part, seconds). Its signal spells out the verdict on its waves."""
    rows, unreadable, signal, start = [], [], [], 0
    for part, seconds in parts:
        interval, kind, rhythm, wave = PARTS[part]
        if interval:
            rows += [(t, kind, rhythm) for t in np.arange(start + 0.1, start + seconds, interval)]
        else:
            unreadable.append(Stretch(start, start + seconds, part.replace("unseen VF", "noisy")))
        signal, start = signal + [[wave]] * seconds * RATE, start + seconds
    times, kinds, rhythms = np.reshape(rows, (-1, 3)).T
    prepared = Prepared(np.array(signal), times, unreadable, OUTLINED, np.array(signal))
    opinion = Opinion(sure(kinds, len(Kind)), sure(rhythms, len(Rhythm)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "fed_ecg.analysis.ventricular.read_waves", lambda _, x: sure(x[::TICK, 0], len(Wave))
        )
        return times, name_rhythms(None, prepared, opinion, calls(len(times)), **options)


@settings(max_examples=150)
@given(
    st.lists(st.tuples(st.sampled_from(list(PARTS)), st.integers(1, 30)), min_size=1, max_size=7),
    st.lists(st.integers(0, 4), min_size=1, max_size=30),
)
def test_beats_agree_with_the_rhythms(parts, pattern):
    times, named = name(parts, lambda count: np.resize(pattern, count))
    in_vf = np.zeros(len(times), bool)
    for each in named.episodes:
        within = (times >= each.start_s) & (times < each.stop_s)
        assert 0 <= each.start_s < each.stop_s <= sum(seconds for _, seconds in parts)
        if each.rhythm == "AF":
            assert S not in named.classes[within]
        elif each.rhythm == "paced":
            assert (named.classes[within] == Q).mean() > 0.5
        else:
            assert (named.classes[within] == V).all() or each.rhythm == "VF"
            in_vf |= within & (each.rhythm == "VF")
            assert all(s.stop <= each.start_s or each.stop_s <= s.start for s in named.unreadable)
    assert np.array_equal(named.is_beat, ~in_vf)
    assert all(a.start_s <= b.start_s for a, b in pairwise(named.episodes))
    for group in (["AF"], ["paced"], ["VT", "VF"]):
        own = [each for each in named.episodes if each.rhythm in group]
        assert all(a.stop_s <= b.start_s for a, b in pairwise(own))


@pytest.mark.parametrize("part", ["AF", "paced", "VT", "VF", "unseen VF"])
def test_a_sure_rhythm_is_named_from_its_start_to_its_end(part):
    _, named = name([("sinus", 30), (part, 40), ("sinus", 30)])
    [episode] = named.episodes
    assert episode.rhythm == part.removeprefix("unseen ")
    assert (episode.start_s, episode.stop_s) == pytest.approx((30, 70), abs=3)


@pytest.mark.parametrize("part", ["AF", "paced", "VF"])
@pytest.mark.parametrize("lost", ["flat", "noisy"])
def test_no_episode_spans_a_long_unreadable_time(part, lost):
    _, named = name([(part, 30), (lost, 60), (part, 30)])
    first, second = named.episodes
    assert first.stop_s < 32 and second.start_s > 88


@pytest.mark.parametrize("part", ["AF", "paced"])
def test_two_odd_beats_make_no_rhythm(part):
    _, named = name([("sinus", 30), (part, 1), ("sinus", 30)])
    assert not named.episodes and set(named.classes) == {N}


def test_a_strip_is_in_af_as_a_whole_or_not_at_all():
    def early(count):
        return np.resize([N, N, S], count)

    assert set(name([("sinus", 30)], early, is_af=True)[1].classes) == {N}
    assert set(name([("AF", 30)], early, is_af=False)[1].classes) == {N, S}


def test_a_tachycardia_lasts_until_its_pace_breaks():
    def onset_only(count):
        return np.where(np.arange(count) < 20, S, N)

    times, named = name([("AF", 30), ("flat", 1), ("sinus", 30)], onset_only, is_af=False)
    assert np.array_equal(named.classes == S, times < 30)


HEARTS = {"VF": (with_vf(20, 45, 65), 20, 45), "AF": (with_af(40, 130, 170), 40, 130)}


@cache
def live(rhythm):
    """Each update with the seconds of signal that it took."""
    monitor, seconds = fed_ecg.Monitor(FS, 2), len(signal := HEARTS[rhythm][0]) // FS
    chunks = enumerate(np.split(signal, seconds), 1)
    updates = [(now, update) for now, chunk in chunks for update in monitor.push(chunk)]
    return updates + [(seconds, update) for update in monitor.finish()]


def test_analyze_finds_vf_and_neither_beats_nor_noise_nor_asystole_in_it():
    analysis = fed_ecg.analyze(HEARTS["VF"][0], FS)
    assert any(e.rhythm == "VF" and e.start_s < 25 and e.stop_s > 42 for e in analysis.episodes)
    assert all(e.start_s > 17 and e.stop_s < 48 for e in analysis.named)
    assert not len(analysis.beats.between(25, 42)) and len(analysis.beats) > 30
    assert not any(stop > 25 and start < 42 for start, stop, _ in analysis.unreadable)
    assert "asystole" not in {e.rhythm for e in analysis.episodes} and analysis.finding == "other"


@pytest.mark.parametrize("fault", ["main lead zero", "second lead hisses", "dropouts"])
def test_vf_is_found_despite_a_fault(fault):
    signal = HEARTS["VF"][0].copy()
    if fault == "dropouts":
        signal[np.arange(len(signal)) % (2 * FS) < FS / 10] = np.nan
    elif fault == "main lead zero":
        signal[:, 0] = 0
    else:
        signal[:, 1] = np.random.default_rng(0).normal(0, signal.std() / 200, len(signal))
    episodes = fed_ecg.analyze(signal, FS).episodes
    assert sum(e.seconds for e in episodes if e.rhythm == "VF") > 18


def test_analyze_finds_af_and_no_s_beat_in_it():
    analysis = fed_ecg.analyze(HEARTS["AF"][0], FS)
    [episode] = analysis.named
    assert episode.rhythm == analysis.finding == "AF"
    assert (episode.start_s, episode.stop_s) == pytest.approx((40, 130), abs=10)
    assert S not in analysis.beats.between(episode.start_s, episode.stop_s).classes


@pytest.mark.parametrize(("rhythm", "delay"), [("VF", 10), ("AF", 60)])
def test_a_monitor_names_the_rhythm_in_time_and_ends_every_event(rhythm, delay):
    _, start, stop = HEARTS[rhythm]
    events = [(now, update) for now, update in live(rhythm) if isinstance(update, EventUpdate)]
    own = [(now, event) for now, event in events if event.event == rhythm]
    assert start < own[0][0] <= start + delay
    assert own[-1][1].stop_s == pytest.approx(stop, abs=delay / 3)
    ended = [event[:2] for _, event in events if not event.ongoing]
    assert sorted(ended) == sorted({event[:2] for _, event in events})
    beats = [u for _, u in live(rhythm) if isinstance(u, BeatUpdate)]
    within = {beat.beat_class for beat in beats if start + delay < beat.time_s < stop - 3}
    assert "S" not in within if rhythm == "AF" else not within


@pytest.mark.parametrize("rhythm", HEARTS)
@pytest.mark.parametrize("cuts", [0, 7, 900])
def test_chunks_make_no_difference_to_live_rhythms(rhythm, cuts):
    signal = HEARTS[rhythm][0]
    chunks = np.split(signal, np.sort(np.random.default_rng(0).integers(len(signal), size=cuts)))
    assert list(fed_ecg.Monitor(FS, 2).follow(chunks)) == [update for _, update in live(rhythm)]


@pytest.mark.parametrize(
    ("record", "rhythms", "least_seconds"),
    [("201", {"AF"}, 400), ("207", {"VT", "VF"}, 120), ("107", {"paced"}, 1500)],
)
def test_real_rhythms_are_named(mitdb, record, rhythms, least_seconds):
    analysis = fed_ecg.analyze(mitdb / record)
    assert sum(e.seconds for e in analysis.episodes if e.rhythm in rhythms) > least_seconds
    assert ((analysis.beats.classes == Q).mean() > 0.9) == ("paced" in rhythms)


def test_a_real_sinus_rhythm_is_normal(mitdb):
    analysis = fed_ecg.analyze(mitdb / "101")
    assert (analysis.finding, analysis.named) == ("normal", [])


def test_beats_are_read_in_parts_as_they_are_whole(monkeypatch):
    model, rng = fed_ecg.load_model(), np.random.default_rng(0)
    features = rng.normal(size=(700, OUTLINED.size)).astype(np.float32)
    in_parts = read_beats(model, features)
    monkeypatch.setattr("fed_ecg.model.rhythms.RUN_BEATS", len(features))
    for part, whole in zip(in_parts, read_beats(model, features), strict=True):
        np.testing.assert_allclose(part, whole, atol=1e-4)
