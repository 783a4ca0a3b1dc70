import pickle
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import save_file

from fed_ecg.beats.cleaning import RATE, clean, clean_recording
from fed_ecg.beats.detection import finder
from fed_ecg.beats.detection.examples import ExampleSource
from fed_ecg.beats.detection.finder import Found, find_beats
from fed_ecg.beats.detection.live import LiveDetector
from fed_ecg.beats.detection.network import load_detector, save_detector
from fed_ecg.beats.detection.quality import joined
from fed_ecg.beats.detection.training import read_patient, train
from fed_ecg.errors import FedEcgError
from fed_ecg.graphs import Graph
from fed_ecg.recordings.annotations import beats_of, read_annotations
from fed_ecg.recordings.recording import Recording
from fed_ecg.recordings.synthetic import (
    FS,
    NORMAL_WAVES,
    VENTRICULAR_WAVES,
    synthetic_patient,
    write_synthetic_patient,
)
from fed_ecg.recordings.wfdb_records import read_wfdb
from fed_ecg.training.tracing import trace_detector


def offline(signal, fs=FS, detector=None):
    leads = ("II", "V1")[: signal.shape[1]]
    recording = Recording("test", fs, leads, len(signal), lambda a, b: np.float32(signal[a:b]))
    return find_beats(recording, clean_recording(recording), detector)


def streamed(signal, fs=FS, cuts=()):
    stream = LiveDetector(fs, signal.shape[1])
    return [*(stream.push(chunk) for chunk in np.split(signal, cuts)), stream.finish()]


def live(signal, fs=FS, cuts=()):
    parts = streamed(signal, fs, cuts)
    unreadable = joined(stretch for part in parts for stretch in part.unreadable)
    return Found(np.concatenate([part.times for part in parts]), unreadable)


@pytest.fixture(params=[offline, live])
def find(request):
    return request.param


def beating(times, seconds, waves=NORMAL_WAVES):
    """One synthetic lead with a beat at each of `times`."""
    since = np.arange(seconds * FS)[:, None] / FS - times
    lead = sum(h * np.exp(-0.5 * ((since - at) / width) ** 2).sum(1) for at, width, h, _ in waves)
    return (lead + np.random.default_rng(0).normal(0, 0.01, len(lead)))[:, None]


def errors(found, times):
    """Missed and false beats."""
    near = np.abs(found.times[:, None] - times) < 0.15
    hits = near.any(axis=0).sum()
    return len(times) - hits + len(found.times) - hits


@pytest.mark.parametrize(
    ("fs", "gain", "leads"), [(100, 1, 2), (129.97, -1e3, 1), (512.5, 1e-6, 2), (2000, -1, 1)]
)
def test_any_rate_unit_and_polarity(find, fs, gain, leads):
    signal, beats = synthetic_patient(1, 30, fs)
    found = find((signal[:, :leads] + 5) * gain, fs)
    assert found.times == pytest.approx(beats.times, abs=0.05)
    assert found.unreadable == []


def test_three_seconds_are_enough(find):
    times = np.array([0.15, 1.0, 1.9, 2.85])
    assert errors(find(beating(times, 3)), times) == 0


@pytest.mark.parametrize("waves", [NORMAL_WAVES, VENTRICULAR_WAVES], ids=["narrow", "wide"])
@pytest.mark.parametrize("per_minute", [25, 150, 250])
def test_slow_and_fast_hearts(find, waves, per_minute):
    times, waves = np.arange(0.4, 19.8, 60 / per_minute), waves.copy()
    waves[np.abs(waves[:, 0]) > 0.1, :2] *= min(1, (75 / per_minute) ** 0.5)  # P and T draw in
    assert errors(find(beating(times, 20, waves)), times) == 0


def test_a_t_wave_taller_than_the_r_wave_is_no_beat(find):
    times, waves = np.arange(0.5, 20, 0.85), NORMAL_WAVES.copy()
    waves[-1, 2] = 2
    assert find(beating(times, 20, waves)).times == pytest.approx(times, abs=0.04)


@pytest.mark.parametrize("pause", [4, 20])
def test_a_true_pause_stays_readable_and_empty(find, pause):
    times = np.r_[np.arange(0.5, 40, 0.8), np.arange(40 + pause, 69, 0.8)]
    found = find(beating(times, 70))
    assert (errors(found, times), found.unreadable) == (0, [])


@pytest.mark.parametrize("gain", [0.15, 8])
def test_a_sudden_change_of_amplitude(find, gain):
    times = np.arange(0.6, 40, 0.8)
    signal = beating(times, 40)
    signal[round(20.4 * FS) :] *= gain
    assert errors(find(signal), times) <= 1


@pytest.mark.parametrize("hertz", [50, 60])
def test_mains_hum(find, hertz):
    signal, beats = synthetic_patient(2, 20)
    hum = 0.5 * np.sin(2 * np.pi * hertz * np.arange(len(signal)) / FS)
    assert errors(find(signal + hum[:, None]), beats.times) == 0


@pytest.mark.parametrize("lead", [0, 1])
@pytest.mark.parametrize("kind", ["flat", "missing", "noise", "breathing"])
def test_one_good_lead_is_enough(find, lead, kind):
    signal, beats = synthetic_patient(3, 20)
    signal[:, lead] = {
        "flat": 7,
        "missing": np.nan,
        "noise": np.random.default_rng(0).normal(0, 50, len(signal)),
        "breathing": np.sin(np.arange(len(signal)) / FS * 1.5),
    }[kind]
    found = find(signal)
    assert (errors(found, beats.times), found.unreadable) == (0, [])


@pytest.mark.parametrize(("value", "reason"), [(2.0, "flat"), (np.nan, "missing")])
@pytest.mark.parametrize(("start", "stop"), [(0, 8), (10, 14), (24, 30)])
def test_beats_are_found_right_up_to_a_fault(find, value, reason, start, stop):
    times = np.arange(0.25, 30, 1)
    signal = beating(times, 30)
    signal[start * FS : stop * FS] = value
    found = find(signal)
    assert errors(found, times[(times < start) | (times > stop)]) == 0
    [stretch] = found.unreadable
    assert stretch.reason == reason
    assert stretch[:2] == pytest.approx((start, stop), abs=0.2)


@pytest.mark.parametrize("reason", ["noisy", "flat", "missing"])
def test_no_heart_gives_no_beats(find, reason):
    noise = np.random.default_rng(0).normal(size=(60 * FS, 1))
    found = find(noise * {"noisy": 1, "flat": 0, "missing": np.nan}[reason])
    assert (len(found.times), found.unreadable) == (0, [(0, 60, reason)])


def test_blocks_leave_no_trace(monkeypatch):
    signal, _ = synthetic_patient(4, 150)
    signal[70 * FS : 85 * FS] = np.nan
    whole = offline(signal)
    monkeypatch.setattr(finder, "BLOCK", 211)
    pieces = offline(signal)
    assert pieces.times == pytest.approx(whole.times, abs=0.005)
    assert pieces.unreadable == whole.unreadable


@settings(max_examples=8)
@given(st.lists(st.integers(0, 10 * FS), max_size=60).map(sorted))
def test_live_results_do_not_depend_on_the_chunks(cuts):
    signal, _ = synthetic_patient(5, 10)
    signal[4 * FS : 5 * FS] = np.nan
    whole, pieces = streamed(signal), streamed(signal, cuts=cuts)
    for field in ("cleaned", "times", "unreadable"):
        expected, got = ([x for p in parts for x in getattr(p, field)] for parts in (whole, pieces))
        assert np.array_equal(expected, got)


def test_live_cleaning_is_close_to_offline_cleaning():
    signal, _ = synthetic_patient(6, 30, 512.5)
    cleaned = np.concatenate([part.cleaned for part in streamed(signal, 512.5)])
    expected = clean(signal, 512.5)
    assert cleaned.shape == expected.shape
    assert (cleaned - expected).std() < 0.1 * expected.std()


def test_live_delay_and_memory_are_bounded():
    signal, _ = synthetic_patient(7, 160, 100)
    stream, sizes = LiveDetector(100, 2), []
    for start, stop in pairwise(range(0, len(signal) + 1, 5)):
        assert (stop / 100 - stream.push(signal[start:stop]).times < 1.4).all()
        assert stop / 100 - stream.settled_seconds < 1.3
        if stop % 8000 == 0:
            sizes.append(len(pickle.dumps(stream)))
    assert sizes[1] < sizes[0] + 100


def test_training_learns_to_find_beats(tmp_path):
    write_synthetic_patient(tmp_path / "a", 0, 1801)
    noise = np.random.default_rng(0).normal(size=(2, 60 * RATE))
    save_detector(
        train(ExampleSource([read_patient(tmp_path / "a")], [noise], 0), 80, 0), tmp_path / "w"
    )
    signal, beats = synthetic_patient(0, 30)
    assert (
        errors(
            offline(signal, detector=Graph(trace_detector(load_detector(tmp_path / "w")))),
            beats.times,
        )
        <= 3
    )


def test_weights_of_another_version_are_refused(tmp_path):
    save_file({}, tmp_path / "w", {"format": "fed-ecg detector 99"})
    with pytest.raises(FedEcgError, match="no beat detector of this version"):
        load_detector(tmp_path / "w")


@pytest.mark.parametrize("name", ["107", "200"])
def test_real_records_that_the_detector_never_saw(mitdb, name):
    recording = read_wfdb(mitdb / name)
    beats = beats_of(read_annotations(mitdb / f"{name}.atr"), recording.fs)
    assert errors(find_beats(recording, clean_recording(recording)), beats.times) <= 8


@pytest.mark.parametrize("chunk", [[], np.empty((0, 1))])
def test_an_empty_chunk_settles_nothing(chunk):
    assert len(LiveDetector(FS).push(chunk).cleaned) == 0
