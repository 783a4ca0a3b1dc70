"""Transforms that give a patient's beats a lasting rhythm, for the rhythm network to learn from."""

from dataclasses import dataclass

import numpy as np

from fed_ecg.beats.cleaning import RATE
from fed_ecg.recordings.recording import F, Floats, Integers, N, Q, S, V
from fed_ecg.training.synthesis.arrhythmias import Arrhythmia, Editor
from fed_ecg.training.synthesis.waves import (
    ATRIAL,
    FIRST_INTERVAL_SAMPLES,
    LONGEST_INTERVAL_SAMPLES,
    ONSET_SHARE,
    QRS_END,
    SPAN,
    BeatSequence,
    Morphology,
    Range,
)

FEWEST_REAL = 3  # ectopic beats of a patient, from which they may stand for their class
QT_EXPONENT = 0.4  # a T wave's delay grows with this power of the interval


@dataclass(frozen=True)
class RealRhythm:
    """One patient's beats at the times, and with the classes, of another patient's."""

    real_probability: float = 0.6  # that a class is drawn from the patient's own ectopic beats
    atrial_foci: int = 2
    aberration_probability: float = 0.25
    fusion_weight: Range = (0.3, 0.6)
    p_wave_kept_probability: float = 0.1  # in AF, since coarse f waves can pass for one

    def __call__(
        self,
        own: BeatSequence,
        times: Floats,
        classes: Integers,
        rhythms: np.ndarray,
        rng: np.random.Generator,
    ) -> BeatSequence:
        intervals = np.append(FIRST_INTERVAL_SAMPLES, RATE * np.diff(times))
        intervals = intervals.clip(max=LONGEST_INTERVAL_SAMPLES)
        normal = np.flatnonzero((own.classes == N) & (np.roll(own.classes, -1) == N))
        rows = np.resize(normal, len(times))
        waves, shapes = own.waves[rows], Morphology(np.median(own.waves[normal], axis=0), rng)

        def real(kind: int, count: int) -> Floats | None:
            pool = own.waves[own.classes == kind]
            usable = len(pool) >= FEWEST_REAL and rng.random() < self.real_probability
            return rng.choice(pool, count) if usable else None

        if rng.random() > self.p_wave_kept_probability:
            in_af = rhythms == "AF"
            waves[in_af] += shapes.f_waves(int(in_af.sum())) - shapes.p_wave
        early = np.flatnonzero(classes == S)
        if (found := real(S, len(early))) is None:
            foci = [shapes.ectopic_p_wave() for _ in range(self.atrial_foci)]
            found = waves[early] + rng.choice(foci, len(early))
            if rng.random() < self.aberration_probability:
                found += shapes.aberration() * rng.uniform(-0.5, 1, (len(early), 1, 1)).clip(0)
        waves[early] = found
        wide = np.flatnonzero((classes == V) | (classes == F))
        if (found := real(V, len(wide))) is None:
            noise = waves[wide] - shapes.normal
            found = shapes.variations(shapes.wide_beat(), len(wide)) + noise
        weight = np.where(classes[wide] == F, rng.uniform(*self.fusion_weight, len(wide)), 1)
        waves[wide] += weight[:, None, None] * (found - waves[wide])

        pace = np.median(intervals) / np.median(own.intervals[normal])
        onsets = np.maximum(SPAN[0], -ONSET_SHARE * intervals).astype(int)
        waves = _with_t_waves_moved(waves, min(1.1, pace**QT_EXPONENT))
        return BeatSequence(waves, intervals, classes.copy(), onsets, own.baseline[rows], rhythms)


@dataclass(frozen=True)
class Lasting(Arrhythmia):
    """A transform that comes and goes, or holds throughout."""

    mean_beats: tuple[float, ...] = (8, 40, 150)  # of a spell, and apart from it of a rest
    throughout_probability: float = 0

    def spells(self, edit: Editor, rng: np.random.Generator) -> Integers:
        if rng.random() < self.throughout_probability:
            return np.arange(edit.count)
        means = np.resize(rng.choice(self.mean_beats, 2), edit.count)
        edges = np.cumsum(2 + rng.exponential(means))
        return np.flatnonzero((edges.searchsorted(np.arange(edit.count)) + rng.integers(2)) % 2)


@dataclass(frozen=True)
class BundleBranchBlock(Lasting):
    """A second ordinary beat: a wider one, on time and after the same P wave."""

    throughout_probability: float = 0.2
    aberration: Range = (1, 2.2)
    other_axis_probability: float = 0.3

    def apply(self, edit: Editor, rng: np.random.Generator) -> None:
        beats, shapes = self.spells(edit, rng), edit.shapes
        change = shapes.aberration() * rng.uniform(*self.aberration)
        if rng.random() < self.other_axis_probability:
            change = (1 - ATRIAL) * shapes.wide_beat(widening=(1, 1.6)) - shapes.qrst
        edit.waves[beats[np.isin(edit.classes[beats], (N, S))]] += change


@dataclass(frozen=True)
class HeartBlock(Lasting):
    """Every second P wave is not conducted, or a single one now and then. All beats stay N."""

    mean_beats: tuple[float, ...] = (15, 60, 200)
    single_share: float = 0.02
    doubling: Range = (1.9, 2.1)
    shape_probability: float = 0.4  # that the slow beats are conducted in another way

    def apply(self, edit: Editor, rng: np.random.Generator) -> None:
        beats = np.union1d(self.spells(edit, rng), edit.pick(self.single_share))
        beats = beats[(edit.classes[beats] == N) & edit.steady[beats]]
        edit.intervals[beats] *= rng.uniform(*self.doubling)
        if rng.random() < self.shape_probability:
            changed = beats if rng.random() < 0.5 else np.delete(np.arange(edit.count), beats)
            edit.waves[changed] += edit.shapes.aberration() * rng.uniform(1, 2)
        edit.claim(beats)


@dataclass(frozen=True)
class VentricularTachycardia(Lasting):
    """Wide beats at a pace of their own, with or without a slower beat to compare them with."""

    throughout_probability: float = 0.25
    interval_samples: Range = (48, 100)  # 225 to 108 a minute
    slowest_throughout_samples: float = 76
    jitter: Range = (0.005, 0.05)
    real_probability: float = 0.7
    widening: Range = (1.6, 2.6)

    def apply(self, edit: Editor, rng: np.random.Generator) -> None:
        beats, real = self.spells(edit, rng), edit.waves[edit.classes == V]
        shape = edit.shapes.wide_beat(widening=self.widening)
        if len(real) >= FEWEST_REAL and rng.random() < self.real_probability:
            shape = (1 - ATRIAL * (SPAN < -24)) * rng.choice(real)
        pace = rng.uniform(*self.interval_samples)
        if len(beats) == edit.count:  # with no onset, a slower one may be a bundle branch block
            pace = rng.uniform(self.interval_samples[0], self.slowest_throughout_samples)
        shape = _with_t_waves_moved(shape, min(1, pace / FIRST_INTERVAL_SAMPLES) ** QT_EXPONENT)
        edit.waves[beats[edit.classes[beats] != N]] = edit.shapes.normal
        edit.make_ventricular(beats, shape)
        edit.intervals[beats] = pace * rng.lognormal(0, rng.uniform(*self.jitter), len(beats))
        edit.claim(beats)


@dataclass(frozen=True)
class SupraventricularTachycardia(Lasting):
    """The patient's own beat at a fast pace, with a strained ST segment and at times aberrant."""

    throughout_probability: float = 0.15
    interval_samples: Range = (44, 90)  # 245 to 120 a minute
    latest_coupling: float = 0.8
    jitter: Range = (0.005, 0.04)
    strain_spread: float = 0.12  # of the QRS complex's height
    aberration: Range = (-1, 1)  # none below 0

    def apply(self, edit: Editor, rng: np.random.Generator) -> None:
        beats, shapes, usual = self.spells(edit, rng), edit.shapes, float(np.median(edit.intervals))
        beats = beats[edit.classes[beats] == N]
        pace = rng.uniform(*self.interval_samples)
        if pace > self.latest_coupling * usual:
            return
        change = shapes.ectopic_p_wave() + shapes.strain(self.strain_spread)
        change += shapes.aberration() * max(0, rng.uniform(*self.aberration))
        waves = edit.waves[beats] + change
        edit.waves[beats] = _with_t_waves_moved(waves, float(pace / usual) ** QT_EXPONENT)
        edit.intervals[beats] = pace * rng.lognormal(0, rng.uniform(*self.jitter), len(beats))
        edit.classes[beats] = S
        edit.claim(beats)


@dataclass(frozen=True)
class AtrialFlutter(Lasting):
    """A sawtooth, of which every second to fourth tooth is conducted. It counts as AF."""

    mean_beats: tuple[float, ...] = (40, 150)
    throughout_probability: float = 0.3
    cycle_samples: Range = (33, 47)  # 327 to 230 a minute
    ratios: tuple[int, ...] = (2, 2, 2, 3, 4, 4)  # teeth to a beat
    change_probabilities: tuple[float, ...] = (0.01, 0.05, 0.3, 0.7)  # of that; one is drawn
    jitter: Range = (0.3, 2.5)  # samples

    def apply(self, edit: Editor, rng: np.random.Generator) -> None:
        beats, cycle = self.spells(edit, rng), rng.uniform(*self.cycle_samples)
        beats = beats[edit.classes[beats] != V]
        changes = np.cumsum(rng.random(len(beats)) < rng.choice(self.change_probabilities))
        intervals = cycle * rng.choice(self.ratios, len(beats) + 1)[changes]
        pace = np.median(intervals) / np.median(edit.intervals) if len(beats) else 1
        waves = _with_t_waves_moved(edit.waves[beats], min(1, float(pace)) ** QT_EXPONENT)
        edit.intervals[beats] = intervals + rng.normal(0, rng.uniform(*self.jitter), len(beats))
        until_next = np.roll(edit.intervals, -1)[beats, None, None] > SPAN - SPAN[0]
        teeth = edit.shapes.flutter_waves(cycle) * until_next
        edit.waves[beats] = waves - edit.shapes.p_wave + teeth
        edit.classes[beats], edit.rhythms[beats] = N, "AF"
        edit.claim(beats)


@dataclass(frozen=True)
class Pacemaker(Lasting):
    """A spike and a wide beat, at a fixed rate or after each P wave. These beats are Q."""

    throughout_probability: float = 0.5
    interval_samples: Range = (110, 215)  # 98 to 50 a minute
    jitter: Range = (0, 0.015)
    tracking_probability: float = 0.3
    widening: Range = (1.7, 2.8)
    spike_lead: Range = (2, 7)  # samples before the wide beat takes off
    spike_log_height: Range = (-2.3, 0.7)  # of the wide beat's
    spike_tail: Range = (0, 0.3)  # the other way, as the electrode discharges

    def apply(self, edit: Editor, rng: np.random.Generator) -> None:
        beats = self.spells(edit, rng)
        beats = beats[edit.classes[beats] != V]
        shape = edit.shapes.wide_beat(widening=self.widening)
        height = np.ptp(shape, axis=1, keepdims=True)
        onset = SPAN[np.argmax((np.abs(shape) > height / 8).any(axis=0))]
        after = SPAN - np.clip(onset - rng.uniform(*self.spike_lead), -24, -8)
        tail = rng.uniform(*self.spike_tail) * (after > 2) * np.exp(-np.abs(after) / 6)
        signs = rng.choice([-1, 1], height.shape)
        size = signs * height * np.exp(rng.uniform(*self.spike_log_height, height.shape))
        shape = shape * (after > 0) + size * (np.maximum(0, 1 - np.abs(after) / 2.5) - tail)
        if rng.random() < self.tracking_probability:
            shape += np.roll(edit.shapes.p_wave, -8, axis=1) * (after < 0)
        else:
            pace = rng.uniform(*self.interval_samples)
            edit.intervals[:] *= min(1, 0.9 * pace / float(np.median(edit.intervals)))
            edit.intervals[beats] = pace * rng.lognormal(0, rng.uniform(*self.jitter), len(beats))
        edit.waves[beats[edit.classes[beats] != N]] = edit.shapes.normal
        edit.make_ventricular(beats, shape)
        edit.classes[beats], edit.rhythms[beats] = Q, "paced"
        edit.claim(beats)


def _with_t_waves_moved(waves: Floats, factor: float) -> Floats:
    """Let all that follows the QRS complex take `factor` times as long."""
    source = np.where(SPAN > QRS_END, QRS_END + (SPAN - QRS_END) / factor, SPAN) - SPAN[0]
    whole, fraction = np.divmod(source.clip(max=len(SPAN) - 1.001), 1)
    low, high = waves[..., whole.astype(int)], waves[..., whole.astype(int) + 1]
    return low + fraction * (high - low)
