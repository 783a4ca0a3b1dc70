import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fed_ecg.beats.detection.quality import (
    FRAME_RATE,
    READABLE,
    REASONS,
    Stretch,
    joined,
    lead_states,
    stretches_of,
    without_lulls,
)
from fed_ecg.recordings.synthetic import FS, synthetic_patient


def faults(signal):
    seconds = len(signal) / FS
    states = lead_states(signal, FS, range(int(seconds * FRAME_RATE)))
    return [stretches_of(lead, 0, seconds) for lead in states]


@pytest.fixture
def signal():
    return synthetic_patient(0, 30)[0]


@pytest.mark.parametrize(("value", "reason"), [(0.3, "flat"), (np.nan, "missing")])
def test_a_fault_is_placed_in_its_own_lead(signal, value, reason):
    signal[10 * FS : 14 * FS, 1] = value
    first, [(start, stop, named)] = faults(signal)
    assert first == []
    assert (start, stop) == pytest.approx((10, 14), abs=0.05)
    assert named == reason


def test_swinging_between_the_rails_is_clipped(signal):
    signal[10 * FS : 20 * FS] += 9 * np.sin(np.arange(10 * FS) / FS * 5)[:, None]
    [(start, stop, reason)] = faults(signal.clip(-3, 3))[0]
    assert (start, stop) == pytest.approx((10, 20), abs=0.5)
    assert reason == "clipped"


def test_clipped_r_peaks_and_single_missing_samples_stay_readable(signal):
    signal[::500] = np.nan
    assert faults(signal.clip(None, 0.5)) == [[], []]


@given(st.lists(st.sampled_from([READABLE, *REASONS]), min_size=2, max_size=40), st.data())
def test_stretches_are_the_same_wherever_a_block_ends(states, data):
    states, end = np.array(states), data.draw(st.integers(1, len(states) - 1))
    pieces = stretches_of(states[:end], 0, 99) + stretches_of(states[end:], end, 99)
    assert joined(pieces) == stretches_of(states, 0, 99)
    total = sum(stop - start for start, stop, _ in pieces)
    assert total == pytest.approx((states != READABLE).sum() / FRAME_RATE)


def test_only_a_brief_lull_in_long_noise_is_closed():
    kept = [Stretch(200, 202, "noisy"), Stretch(205, 207, "noisy"), Stretch(208, 300, "flat")]
    lull = [Stretch(0, 60, "noisy"), Stretch(63, 100, "noisy")]
    assert without_lulls(lull + kept) == [(0, 100, "noisy"), *kept]
