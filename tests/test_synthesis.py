"""Each transform of a remix does what its name and parameters say."""

import numpy as np
import pytest

from fed_ecg.beats.cleaning import RATE
from fed_ecg.beats.windows import cut
from fed_ecg.recordings.recording import UNLABELLED, Beats, F, N, Q, S, V
from fed_ecg.recordings.synthetic import synthetic_patient
from fed_ecg.training.synthesis import arrhythmias as rhythms
from fed_ecg.training.synthesis import rhythms as lasting
from fed_ecg.training.synthesis.remix import AddNoise, MixLeads, StretchTime, remix
from fed_ecg.training.synthesis.waves import SPAN, BeatSequence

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


def qrs_complexes(signal, beats):
    return cut(signal, np.rint(beats.times * RATE).astype(int), np.arange(-12, 20))


@pytest.mark.parametrize(
    ("kind", "settings", "beat_class"),
    [
        (lasting.VentricularTachycardia, {}, V),
        (lasting.SupraventricularTachycardia, {}, S),
        (lasting.Pacemaker, {"tracking_probability": 0}, Q),
    ],
)
def test_a_lasting_rhythm_comes_in_spells_at_its_own_pace(kind, settings, beat_class):
    steady = {"interval_samples": (90, 90), "jitter": (0, 0), "throughout_probability": 0}
    _, beats = remixed([kind(probability=1, mean_beats=(30,), **steady, **settings)])
    inside = beats.classes[1:] == beat_class
    assert set(beats.classes) == {N, beat_class} and 2 <= np.diff(inside).sum() < 30
    assert np.diff(beats.times)[inside] == pytest.approx(0.5, abs=0.01)


def test_a_pacemaker_that_tracks_the_atria_keeps_their_pace():
    _, beats = remixed([lasting.Pacemaker(1, throughout_probability=1, tracking_probability=1)])
    assert set(beats.classes) == {Q} and np.diff(beats.times) == pytest.approx(1)


def test_a_bundle_branch_block_changes_only_the_shape():
    plain, blocked = remixed(), remixed([lasting.BundleBranchBlock(1, throughout_probability=1)])
    np.testing.assert_equal(vars(plain[1]), vars(blocked[1]))
    change = np.abs(qrs_complexes(*blocked) - qrs_complexes(*plain)).max(axis=(1, 2))
    assert change.min() > 0.1


def test_a_heart_block_doubles_intervals_and_leaves_the_beats_n():
    _, beats = remixed([lasting.HeartBlock(1, doubling=(2, 2))])
    assert set(beats.classes) == {N} and set(np.diff(beats.times).round(2)) == {1, 2}


def test_a_real_rhythm_takes_anothers_times_and_classes():
    rng, own = np.random.default_rng(0), BeatSequence.take_apart(SINUS, NORMAL)
    in_af = np.arange(len(BEATS)) > 60
    transform = lasting.RealRhythm(p_wave_kept_probability=0)
    sequence = transform(own, BEATS.times, BEATS.classes, np.where(in_af, "AF", "other"), rng)
    leads, beats = sequence.put_together()
    assert np.diff(beats.times) == pytest.approx(np.diff(BEATS.times), abs=1.5 / RATE)
    assert np.array_equal(beats.classes, BEATS.classes)
    shapes, is_normal = qrs_complexes(leads.T, beats), beats.classes == N
    oddness = np.abs(shapes - np.median(shapes, axis=0)).mean(axis=(1, 2))
    assert oddness[beats.classes == V].min() > 2 * np.median(oddness[is_normal])
    p_waves = sequence.waves[:, 0, SPAN < -18]
    sinus, af = (np.ptp(p_waves[is_normal & part].mean(axis=0)) for part in (~in_af, in_af))
    assert af < sinus / 2
