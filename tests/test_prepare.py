"""Cleaning against the libraries that define it, and recordings too long for memory."""

import mmap
from dataclasses import replace
from fractions import Fraction

import neurokit2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.signal import resample_poly

import fed_ecg
from fed_ecg.beats import cleaning, series, storage
from fed_ecg.beats.windows import cut
from fed_ecg.parallel import in_threads
from fed_ecg.recordings.formats import array_recording, read_recording
from fed_ecg.recordings.gaps import GappedRead
from fed_ecg.recordings.synthetic import FS, synthetic_patient

SIGNAL = synthetic_patient(3, 1000)[0]


@pytest.mark.parametrize("rate", [180, 360])
@pytest.mark.parametrize("fs", [100, 128, 129.97, 180, 360, 512.5, 2000])
@pytest.mark.parametrize("seconds", [2, 70])
def test_cleaning_is_that_of_scipy_and_neurokit(fs, rate, seconds):
    lead = synthetic_patient(1, seconds, fs)[0][:, 0] + 3
    ratio = Fraction(rate / fs).limit_denominator(10_000).as_integer_ratio()
    resampled = resample_poly(lead - lead.mean(), *ratio, padtype="edge")
    expected = neurokit2.ecg_clean(resampled, sampling_rate=rate)
    np.testing.assert_allclose(cleaning.clean(lead[:, None], fs, rate)[:, 0], expected, atol=2e-5)


@pytest.mark.parametrize("fs", [250, 512.5, 129.97])
def test_blocks_leave_no_seam_in_the_cleaned_signal(fs, monkeypatch):
    signal = synthetic_patient(1, 100, fs)[0]
    monkeypatch.setattr(cleaning, "BLOCK_SECONDS", 23)
    blocks = cleaning.clean_recording(array_recording(signal, fs))[:-900]
    np.testing.assert_allclose(blocks, cleaning.clean(signal, fs)[: len(blocks)], atol=1e-3)


@given(st.lists(st.integers(-9, 9), min_size=9, max_size=60), st.integers(0, 4))
def test_running_figures_are_those_of_scipy(values, reach):
    values, size = np.array(values, float), 2 * reach + 1
    for ours, theirs in (
        (series.running_mean, ndimage.uniform_filter1d),
        (series.running_median, ndimage.median_filter),
        (series.running_max, ndimage.maximum_filter1d),
    ):
        np.testing.assert_allclose(ours(values, reach, reach), theirs(values, size), atol=1e-9)
    assert series.quantile(values, reach / 4) == pytest.approx(np.quantile(values, reach / 4))


@pytest.mark.parametrize("length", [5, 300])
@pytest.mark.parametrize("order", "CF")
def test_many_windows_are_cut_as_each_one_is(length, order):
    signal, offsets = np.array(SIGNAL[:length], order=order), np.arange(-9, 12)
    positions = np.arange(-30, 330)
    each = [cut(signal, position, offsets) for position in positions[:, None]]
    assert np.array_equal(cut(signal, positions, offsets), np.concatenate(each))


def assert_same(first, second):
    assert np.array_equal(first.signal, second.signal)
    assert np.array_equal(first.beats.times, second.beats.times)
    assert np.array_equal(first.probabilities, second.probabilities)


def test_a_signal_on_disk_gives_what_one_in_memory_gives(monkeypatch):
    in_memory = fed_ecg.analyze(SIGNAL, FS)
    monkeypatch.setattr(storage, "MOST_IN_MEMORY", 0)
    on_disk = fed_ecg.analyze(SIGNAL, FS)
    assert isinstance(on_disk.signal.base, mmap.mmap)
    assert_same(on_disk, in_memory)


def test_threads_make_no_difference():
    on_one_thread = in_threads(lambda _: fed_ecg.analyze(SIGNAL, FS), range(2))[0]
    assert_same(on_one_thread, fed_ecg.analyze(SIGNAL, FS))


def test_a_jump_of_twelve_days_is_never_read(tmp_path):
    jump, times = 12 * 86_400, np.arange(60 * FS) / FS
    rows = np.column_stack([times + jump * (times >= 30), SIGNAL[: len(times), 0]])
    np.savetxt(tmp_path / "a.csv", rows, "%.3f", ",", header="time_s,ecg", comments="")
    recording, asked = read_recording(tmp_path / "a.csv"), []

    def read(start, stop):
        asked.append(stop - start)
        return recording.read(start, stop)

    counting = GappedRead(read, recording.read.starts, recording.read.stops)
    analysis = fed_ecg.analyze(replace(recording, read=counting))
    assert sum(asked) < 2 * 3600 * FS
    [gap] = analysis.unreadable
    assert gap == (pytest.approx(30, abs=0.1), pytest.approx(30 + jump, abs=0.1), "missing")
    whole = fed_ecg.analyze(SIGNAL[: len(times), 0], FS).beats
    assert analysis.beats.times % jump == pytest.approx(whole.times, abs=0.02)
