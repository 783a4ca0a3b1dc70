"""Each transform of a remix does what its name and parameters say."""

import numpy as np
import pytest

from fed_ecg.beats.cleaning import RATE
from fed_ecg.beats.windows import cut
from fed_ecg.recordings.recording import UNLABELLED, Beats, F, N, S, V
from fed_ecg.recordings.synthetic import synthetic_patient
from fed_ecg.training.synthesis import arrhythmias as rhythms
from fed_ecg.training.synthesis.remix import AddNoise, MixLeads, StretchTime, remix

SIGNAL, BEATS = synthetic_patient(1, 120, RATE)
# One beat and its interval, over and over: a steady rhythm of 60 a minute.
SINUS = np.tile(SIGNAL[:RATE], (300, 1))
NORMAL = Beats(BEATS.times[0] + np.arange(300.0), np.full(300, N))


def remixed(arrhythmias=(), transforms=(), beats=NORMAL):
    return remix(SINUS, beats, np.random.default_rng(0), arrhythmias, transforms)


def test_without_transforms_the_beats_come_back():
    signal, beats = remix(SIGNAL, BEATS, np.random.default_rng(0), (), ())
    windows = [
        cut(s, np.rint(b.times * RATE).astype(int), np.arange(-40, 60))[1:-1]
        for s, b in ((SIGNAL, BEATS), (signal, beats))
    ]
    np.testing.assert_allclose(*windows, atol=1e-4)
    np.testing.assert_array_equal(beats.classes, BEATS.classes)


def test_a_seed_fixes_the_remix():
    first, same, other = (remix(SIGNAL, BEATS, np.random.default_rng(s))[0] for s in (1, 1, 2))
    assert np.array_equal(first, same) and not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("kind", "settings", "classes"),
    [
        (rhythms.AtrialBeats, {"coupling_jitter": 0}, {N, S}),
        (rhythms.AtrialRun, {"jitter": (0, 0)}, {N, S}),
        (rhythms.AtrialBursts, {"coupling_jitter": 0, "mean_extra_sinus_beats": [6]}, {N, S}),
        (rhythms.VentricularRuns, {"jitter": 0}, {N, V}),
        (rhythms.VentricularFocus, {"coupling_jitter": 0, "fusion_share": 0.1}, {N, V, F}),
    ],
)
def test_ectopic_beats_come_at_their_coupling(kind, settings, classes):
    _, beats = remixed([kind(probability=1, coupling=(0.6, 0.6), **settings)])
    assert set(beats.classes) == classes
    early = np.isin(beats.classes[1:], (S, V))
    np.testing.assert_allclose(np.diff(beats.times)[early], 0.6, atol=1.01 / RATE)
    assert set(remixed([kind(probability=0)])[1].classes) == {N}


def test_sinus_tachycardia_is_fast_and_normal():
    fast = rhythms.SinusTachycardia(1, throughout_probability=1, peak_interval_samples=(90, 90))
    _, beats = remixed([fast])
    assert set(beats.classes) == {N}
    assert np.median(np.diff(beats.times)) == pytest.approx(0.5)


def test_fibrillation_is_irregular_and_normal():
    _, beats = remixed([rhythms.AtrialFibrillation(1, fewest_beats=300, jitter=(0.2, 0.2))])
    assert set(beats.classes) == {N}
    assert np.log(np.diff(beats.times)).std() == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize(("count", "kept"), [(240, S), (241, UNLABELLED)])
def test_a_remix_that_is_nearly_all_s_leaves_them_unlabelled(count, kept):
    given = Beats(NORMAL.times, np.where(np.arange(300) < count, S, N))
    assert remixed(beats=given)[1].classes.tolist() == [kept] * count + [N] * (300 - count)
    assert (given.classes[:count] == S).all()


def test_leads_are_swapped_and_dropped():
    plain = remixed()[0][:, 1:]
    mix = MixLeads(weight_spread=0, swap_probability=1, one_lead_probability=1)
    np.testing.assert_allclose(remixed(transforms=[mix])[0], plain / plain.std(), atol=1e-4)


def test_stretched_beats_stay_on_their_waves():
    plain, beats = remixed()
    signal, moved = remixed(transforms=[StretchTime(log_factor=(np.log(2), np.log(2)))])
    np.testing.assert_allclose(moved.times, 2 * beats.times)
    np.testing.assert_allclose(signal[::2], plain, atol=1e-6)


def test_noise_has_its_level():
    plain = remixed()[0]
    noise = AddNoise(log_level=(np.log(0.1), np.log(0.1)), kind_poles=(0.7,), burst_spread=0)
    added = remixed(transforms=[noise])[0] - plain
    np.testing.assert_allclose(added.std(axis=0) / plain.std(axis=0), 0.1, rtol=0.05)
