"""Short strips, dropouts and leads that go off keep the classes of the whole, clean recording."""

import numpy as np
import pytest

import fed_ecg
from fed_ecg.analysis.updates import BeatUpdate
from fed_ecg.recordings.annotated import read_annotated
from fed_ecg.recordings.recording import CLASSES, F, N, Q, S, V
from fed_ecg.recordings.synthetic import FS, synthetic_patient

SIGNAL, TRUTH = synthetic_patient(3, 300)


def lone_beats(beats, kind):
    classes = beats.classes
    rows = [i for i in np.flatnonzero(classes == kind) if 30 < i < len(beats) - 30]
    return [beats.times[i] for i in rows if not classes[[i - 2, i - 1, i + 1, i + 2]].any()]


def kept_by_strips(signal, fs, kind, seconds):
    kept = []
    for time in lone_beats(fed_ecg.analyze(signal, fs).beats, kind)[:20]:
        first = round((time - seconds / 2) * fs)
        strip = fed_ecg.analyze(signal[first : first + round(seconds * fs)], fs).beats
        kept.append(strip.classes_at(np.array([seconds / 2]))[0] == kind)
    assert len(kept) > 4
    return np.mean(kept)


@pytest.mark.parametrize("kind", [S, V])
def test_ten_seconds_keep_a_lone_ectopic_beat(kind):
    assert kept_by_strips(SIGNAL, FS, kind, 10) >= 0.9


@pytest.mark.parametrize("seconds", [10, 30])
@pytest.mark.parametrize(("name", "kind"), [("100", S), ("209", S), ("116", V)])
def test_real_strips_keep_their_lone_ectopic_beats(mitdb, name, kind, seconds):
    signal = read_annotated(mitdb / name).recording.read(0, 650_000)
    assert kept_by_strips(signal, 360, kind, seconds) >= 0.9


@pytest.mark.parametrize("kind", [S, V])
def test_a_monitor_keeps_an_ectopic_beat_among_its_first(kind):
    for time in lone_beats(fed_ecg.analyze(SIGNAL, FS).beats, kind)[:4]:
        updates = fed_ecg.Monitor(FS, 2).follow([SIGNAL[round((time - 5) * FS) :][: 10 * FS]])
        [beat] = [u for u in updates if isinstance(u, BeatUpdate) and abs(u.time_s - 5) < 0.15]
        assert beat.beat_class == CLASSES[kind]


@pytest.mark.parametrize("lead", [0, 1])
@pytest.mark.parametrize("kind", ["zero", "rail", "missing", "faint noise"])
def test_the_other_lead_takes_over_from_one_that_goes_off(lead, kind):
    signal, half = SIGNAL.copy(), len(SIGNAL) // 2
    noise = np.random.default_rng(0).normal(0, 0.01, half)
    signal[half:, lead] = {"zero": 0, "rail": 5, "missing": np.nan, "faint noise": noise}[kind]
    alone = fed_ecg.analyze(SIGNAL[:, 1 - lead], FS).beats
    beats = fed_ecg.analyze(signal, FS).beats.between(151, 300)
    assert beats.classes.tolist() == alone.classes_at(beats.times).tolist()


def test_a_real_record_whose_main_lead_goes_flat_gets_no_ventricular_beat(mitdb):
    signal = read_annotated(mitdb / "100").recording.read(0, 300 * 360)
    signal[150 * 360 :, 0] = 0
    counts = np.bincount(fed_ecg.analyze(signal, 360).beats.classes, minlength=len(CLASSES))
    assert counts[[S, V, F]].tolist() == [4, 0, 0]
    assert counts[N] > 360 and counts[Q] <= 3  # the second lead fades for three beats


def test_a_dropout_at_one_beat_does_not_split_a_ventricular_run(mitdb):
    assert set(fed_ecg.analyze(mitdb / "223").beats.between(618, 627).classes) == {V}


def test_samples_too_large_to_compute_with_are_unreadable_and_no_pause():
    analysis = fed_ecg.analyze(1e20 * (SIGNAL[: 20 * FS] + 9), FS)
    assert (analysis.unreadable, analysis.episodes) == ([(0, 20, "missing")], [])
