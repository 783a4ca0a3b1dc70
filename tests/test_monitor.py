import json
import subprocess
import sys
import tracemalloc
from dataclasses import astuple
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models import window_model

import fed_ecg
from fed_ecg import FedEcgError, Monitor
from fed_ecg.analysis.rules import find_episodes
from fed_ecg.analysis.updates import BeatUpdate, EventUpdate, Reporter
from fed_ecg.beats.detection.quality import Stretch, joined
from fed_ecg.recordings.formats import read_recording
from fed_ecg.recordings.gaps import Gap
from fed_ecg.recordings.recording import CLASSES, Beats
from fed_ecg.recordings.stream import replay
from fed_ecg.recordings.synthetic import FS, synthetic_patient

SIGNAL, TRUTH = synthetic_patient(3, 60)
WITH_GAP = SIGNAL[: 20 * FS].copy()
WITH_GAP[8 * FS : 12 * FS] = np.nan


def timed(signal, fs=FS, model=None):
    """Return each update with the seconds of signal that it took."""
    monitor, size = Monitor(fs, signal.shape[1], model), 5
    chunks = range(size, len(signal) + size, size)
    updates = [(end / fs, u) for end in chunks for u in monitor.push(signal[end - size : end])]
    return updates + [(len(signal) / fs, update) for update in monitor.finish()]


def only(kind, updates):
    return [(time, update) for time, update in updates if isinstance(update, kind)]


@cache
def in_one_chunk():
    return list(Monitor(FS, 2).follow([WITH_GAP]))


@settings(max_examples=5)
@given(st.lists(st.integers(0, len(WITH_GAP)), min_size=1, max_size=60))
def test_chunks_make_no_difference(cuts):
    assert list(Monitor(FS, 2).follow(np.split(WITH_GAP, sorted(cuts)))) == in_one_chunk()


def test_a_chunk_of_many_steps_is_as_many_chunks():
    signal = np.tile(SIGNAL, (5, 1))
    whole, cut = (list(Monitor(FS, 2).follow(np.split(signal, parts))) for parts in (1, 600))
    assert whole == cut


def test_takes_one_number_at_a_time():
    lead = SIGNAL[: 6 * FS, 0]
    assert list(Monitor(FS).follow(lead.tolist())) == list(Monitor(FS).follow([lead])) != []


@pytest.mark.parametrize("fs", [100, 512.5])
def test_agrees_with_analyze_within_three_seconds(fs):
    signal, _ = synthetic_patient(3, 40, fs)
    offline = fed_ecg.analyze(signal, fs).beats
    beats = only(BeatUpdate, timed(signal, fs))
    assert [beat.time_s for _, beat in beats] == pytest.approx(offline.times, abs=0.05)
    assert np.mean([CLASSES.index(beat.beat_class) for _, beat in beats] == offline.classes) > 0.9
    assert max(now - beat.time_s for now, beat in beats) <= 3 + 5 / fs


def test_takes_a_model_with_window_features():
    beats = only(BeatUpdate, timed(WITH_GAP, model=window_model()))
    offline = fed_ecg.analyze(WITH_GAP, FS, model=window_model()).probabilities.max(axis=1)
    assert [beat.confidence for _, beat in beats] == pytest.approx(offline, abs=0.02)


def test_asystole_is_reported_while_it_lasts():
    last, resumed = TRUTH.times[TRUTH.times < 30][-1], TRUTH.times[TRUTH.times > 42][0]
    signal, quiet = SIGNAL.copy(), slice(round((last + 0.45) * FS), round((resumed - 0.3) * FS))
    signal[quiet] = np.linspace(signal[quiet.start], signal[quiet.stop], quiet.stop - quiet.start)
    signal[quiet] += np.random.default_rng(0).normal(0, 0.005, signal[quiet].shape)
    *ongoing, (_, end) = [(t, e) for t, e in only(EventUpdate, timed(signal)) if e.event == "pause"]
    assert ongoing[0][0] < last + 3.4
    assert len(ongoing) >= 4 and all(event.ongoing for _, event in ongoing)
    assert not end.ongoing and (end.start_s, end.stop_s) == pytest.approx((last, resumed), abs=0.1)


@pytest.mark.parametrize("seconds", [0, 3, 12.01, 40.3, 250])
@pytest.mark.parametrize(("fs", "model"), [(FS, None), (129.97, window_model())])
def test_a_skipped_gap_is_as_one_that_is_sent(seconds, fs, model):
    signal, count = synthetic_patient(3, 20, fs)[0], round(seconds * fs)
    skipped, sent = (
        list(Monitor(fs, 2, model).follow([signal, gap, signal]))
        for gap in (Gap(count), np.full((count, 2), np.nan))
    )

    def times(updates):
        ended = [u[1:3] for u in updates if isinstance(u, EventUpdate) and not u.ongoing]
        return [*np.ravel(ended), *(u.time_s for u in updates if isinstance(u, BeatUpdate))]

    assert times(skipped) == pytest.approx(times(sent), abs=0.05)


def test_a_replay_leaps_over_twelve_days(tmp_path):
    jump, clock = 12 * 86_400, np.arange(len(SIGNAL)) / FS
    rows = np.column_stack([clock + jump * (clock >= 30), SIGNAL[:, 0]])
    np.savetxt(tmp_path / "a.csv", rows, "%.4f", ",", header="time_s,ecg", comments="")
    updates = list(islice(Monitor(FS).follow(replay(read_recording(tmp_path / "a.csv"))), 200))
    [gap] = [u for u in updates if getattr(u, "reason", None) and not u.ongoing]
    assert (gap.start_s, gap.stop_s) == pytest.approx((30, 30 + jump), abs=0.1)
    beats = [u.time_s % jump for u in updates if isinstance(u, BeatUpdate)]
    assert beats == pytest.approx(TRUTH.times, abs=0.1)


def test_a_dropout_is_unreadable_and_no_pause():
    *ongoing, end = [update for update in in_one_chunk() if isinstance(update, EventUpdate)]
    assert {(event.event, event.ongoing) for event in ongoing} == {("unreadable", True)}
    assert (end.start_s, end.stop_s, end.ongoing) == pytest.approx((8, 12, False), abs=0.1)


@given(st.lists(st.sampled_from([*"NNNVVS", "", "", "", "flat", "noisy"]), max_size=80))
def test_live_events_are_those_of_a_whole_recording_and_all_end(slots):
    reporter, updates, beats, stretches = Reporter(), [], [], []
    for slot, kind in enumerate([*slots, "", ""]):
        times = [slot + 0.5] * (len(kind) == 1)
        unreadable = [Stretch(slot, slot + 1, kind)] * (len(kind) > 1)
        updates += reporter.found(np.array(times), unreadable)
        if slot and len(late := [*slots, ""][slot - 1]) == 1:
            beats.append((slot - 0.5, CLASSES.index(late)))
            updates += reporter.beat(*beats[-1], 1)
        updates += reporter.lasting(slot + 1)
        stretches += unreadable
    events = [update for update in updates + reporter.finish() if isinstance(update, EventUpdate)]
    ended = [event for event in events if not event.ongoing]
    assert {event[:2] for event in events} == {event[:2] for event in ended}
    assert [(e.start_s, e.stop_s, e.reason) for e in ended if e.reason] == joined(stretches)

    times, classes = np.reshape(beats, (-1, 2)).T
    whole = find_episodes(Beats(times, classes.astype(int)), stretches, len(slots) + 2)
    assert sorted((*e[:3], e.beats, e.at_least) for e in ended if not e.reason) == sorted(
        map(astuple, whole)
    )


def test_memory_does_not_grow(monkeypatch):
    monkeypatch.setattr("fed_ecg.beats.stream.HISTORY_SECONDS", 10)
    monitor, held = Monitor(FS, 2), []
    monitor.push(np.tile(WITH_GAP, (4, 1)))
    tracemalloc.start()
    for _ in range(3):
        monitor.push(WITH_GAP)
        arrays = tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)
        held.append(sum(t.size for t in tracemalloc.take_snapshot().filter_traces([arrays]).traces))
    tracemalloc.stop()
    assert held[-1] < 1.05 * held[0]


def test_refuses_a_chunk_of_the_wrong_shape():
    with pytest.raises(FedEcgError, match="shape"):
        Monitor(FS).push(SIGNAL)


def test_the_command_answers_while_input_is_open_and_ends_quietly_on_a_closed_pipe():
    command = [Path(sys.executable).with_name("fed-ecg"), "monitor", "-", "--fs", str(FS)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    lines = "".join(f"{sample:.3f}\n" for sample in SIGNAL[: 4 * FS, 0])
    with subprocess.Popen(command, text=True, **pipes) as process:
        process.stdin.write("ecg\n" + lines)
        process.stdin.flush()
        beat = json.loads(process.stdout.readline())
        process.stdout.close()
        process.stdin.close()
        assert process.stderr.read() == ""
    assert (beat["time_s"], beat["class"]) == (pytest.approx(TRUTH.times[0], abs=0.1), "N")
