"""Transforms that turn a patient's normal beats into S, V and F beats, and rhythms that are N.

A `coupling` is the interval before an early beat, and a `pause` the one after it, each over the
interval that it replaces. A `jitter` is the standard deviation of such a ratio from beat to beat.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fed_ecg.beats.series import sorted_around
from fed_ecg.recordings.recording import F, Floats, Integers, N, S, V
from fed_ecg.training.synthesis.waves import ATRIAL, BeatSequence, Morphology, Range

SHORTEST_SAMPLES = 56  # no synthetic rhythm is faster than 190 beats a minute
FAST_COUPLING = 0.8  # where a heart is already near that pace, a beat may still come this early
FEWEST_NORMAL_BEATS = 20  # from which the normal shape is known
MOST_TEMPLATE_BEATS = 100
EDGE_BEATS = 2  # at each end, which stay as they are
SHORTEST_RUN_BEATS = 2
STEADY_CHANGE = 0.08  # the median relative change from interval to interval, in sinus rhythm
STEADY_REACH_BEATS = 7
PACE_REACH_BEATS = 8
KEPT_NOISE = 0.7  # the share of a beat's departure from the normal shape that outlasts a new shape


class Editor:
    """Beats under change. It keeps the transforms off each other's beats, and off real ectopy."""

    def __init__(self, sequence: BeatSequence, rng: np.random.Generator) -> None:
        self.waves, self.intervals = sequence.waves, sequence.intervals
        self.classes, self.count, self.rng = sequence.classes, len(sequence.classes), rng
        self.rhythms = sequence.rhythms
        normal = self.classes == N
        self.shapes = Morphology(np.median(self.waves[normal][:MOST_TEMPLATE_BEATS], axis=0), rng)
        self.free = normal & np.roll(normal, 1) & np.roll(normal, -1)  # may still be changed
        self.free[:EDGE_BEATS] = self.free[-EDGE_BEATS:] = False
        changes = np.abs(np.diff(np.log(self.intervals + 1), prepend=0))
        self.steady = _median_around(changes, STEADY_REACH_BEATS) < STEADY_CHANGE
        self.rhythms[self.steady & (self.rhythms == "")] = "other"  # whatever is added, it is no AF

    def run_from(self, first: int, mean_extra_beats: float) -> Integers:
        """Return consecutive free beats."""
        length = int(SHORTEST_RUN_BEATS + self.rng.exponential(mean_extra_beats))
        return first + np.flatnonzero(np.logical_and.accumulate(self.free[first:][:length]))

    def pick(self, share: float, eligible: np.ndarray | bool = True) -> Integers:
        """Claim scattered free beats."""
        picked = self.free & eligible & (self.rng.random(self.count) < share)
        beats = np.flatnonzero(picked & ~np.roll(picked, 1))
        self.claim(beats)
        return beats

    def claim(self, beats: Integers) -> None:
        """Keep later transforms off these beats and their neighbours."""
        self.free[np.clip(beats[:, None] + [-1, 0, 1], 0, self.count - 1)] = False

    def advance(self, beats: Integers, couplings: Floats) -> Floats:
        """Shorten the intervals before some beats, and return by how many samples."""
        old = self.intervals[beats]
        shortest = np.minimum(SHORTEST_SAMPLES, FAST_COUPLING * old)
        self.intervals[beats] = np.maximum(old * couplings, shortest)
        return old - self.intervals[beats]

    def make_ventricular(self, beats: Integers, shape: Floats) -> None:
        noise = KEPT_NOISE * (self.waves[beats] - self.shapes.normal)
        self.waves[beats] = self.shapes.variations(shape, len(beats)) + noise
        self.classes[beats] = V


@dataclass(frozen=True)
class Arrhythmia(ABC):
    """A transform of beats, which a remix has with some probability."""

    probability: float

    @abstractmethod
    def apply(self, edit: Editor, rng: np.random.Generator) -> None: ...


@dataclass(frozen=True)
class SinusTachycardia(Arrhythmia):
    """The pace of effort or fever: it comes and goes by degrees, and the beats stay N."""

    ends: Range = (-0.7, 1.7)  # of the peak, where the beats last from 0 to 1
    rise_beats: Range = (15, 200)
    fall_beats: Range = (30, 200)
    throughout_probability: float = 0.4
    peak_interval_samples: Range = (62, 110)  # 174 to 98 a minute
    evening: float = 0.7  # the share of its variability that a fast heart loses

    def apply(self, edit: Editor, rng: np.random.Generator) -> None:
        start, stop = np.sort(rng.uniform(*self.ends, 2)) * edit.count
        rise, fall = rng.uniform(*self.rise_beats), rng.uniform(*self.fall_beats)
        ramps = np.cumsum([start, rise, stop - start, fall])
        effort = np.interp(np.arange(edit.count), ramps - ramps[1] + start, [0, 1, 1, 0])
        effort = np.maximum(effort, rng.random() < self.throughout_probability)
        usual = _median_around(edit.intervals, PACE_REACH_BEATS).clip(1)
        pace = usual * np.minimum(1, rng.uniform(*self.peak_interval_samples) / usual) ** effort
        variability = np.where(edit.free & edit.steady, 1 - self.evening * effort, 1)
        faster = pace * (edit.intervals / usual) ** variability
        shortest = np.minimum(edit.intervals, FAST_COUPLING * SHORTEST_SAMPLES)
        edit.intervals[:] = np.maximum(faster, shortest)


@dataclass(frozen=True)
class AtrialFibrillation(Arrhythmia):
    """Irregular intervals, and f waves in place of P waves. These beats are N."""

    fewest_beats: int = 20  # and up to half of all beats more
    interval_factor: Range = (0.55, 1.05)
    jitter: Range = (0.12, 0.28)

    def apply(self, edit: Editor, rng: np.random.Generator) -> None:
        length = self.fewest_beats + int(rng.integers(edit.count // 2 + 1))
        beats = np.arange(edit.count)[rng.integers(max(1, edit.count - length)) :][:length]
        edit.claim(beats)
        pace = np.median(edit.intervals[beats]) * rng.uniform(*self.interval_factor)
        edit.intervals[beats] = np.minimum(edit.intervals[beats], pace)
        conducted = beats[np.isin(edit.classes[beats], (N, S))]
        irregular = pace * rng.lognormal(0, rng.uniform(*self.jitter), len(conducted))
        edit.intervals[conducted] = np.maximum(SHORTEST_SAMPLES, irregular)
        edit.classes[conducted], edit.rhythms[beats] = N, "AF"
        edit.waves[conducted] -= edit.shapes.p_wave
        edit.waves[beats] += edit.shapes.f_waves(len(beats))


@dataclass(frozen=True)
class AtrialBeats(Arrhythmia):
    """Single early beats from a few foci, at times aberrant, with a pause that falls short."""

    shares: Sequence[float] = (0.02, 0.05, 0.1, 0.3)  # of the beats; one is drawn
    foci: int = 3
    coupling: Range = (0.58, 0.84)
    coupling_jitter: float = 0.05
    coupling_limits: Range = (0.45, 0.9)
    pause: Range = (1, 1.25)
    pause_jitter: float = 0.04
    shortest_pause: float = 0.97
    gain_spread: float = 0.08  # of the QRS complex and T wave
    aberration_probability: float = 0.3
    aberration: Range = (-0.5, 1)  # each beat's degree of it; none below 0

    def apply(self, edit: Editor, rng: np.random.Generator) -> None:
        beats = edit.pick(rng.choice(self.shares), edit.steady)
        count, leads = len(beats), edit.waves.shape[1]
        couplings = rng.normal(rng.uniform(*self.coupling), self.coupling_jitter, count)
        edit.advance(beats, couplings.clip(*self.coupling_limits))
        pauses = rng.normal(rng.uniform(*self.pause), self.pause_jitter, count)
        edit.intervals[beats + 1] *= pauses.clip(self.shortest_pause)
        p_waves = [edit.shapes.ectopic_p_wave() for _ in range(self.foci)]
        edit.waves[beats] += rng.choice(p_waves, count)
        edit.waves[beats] *= 1 + (1 - ATRIAL) * rng.normal(0, self.gain_spread, (count, leads, 1))
        if rng.random() < self.aberration_probability:
            wave = edit.shapes.aberration()
            edit.waves[beats] += wave * rng.uniform(*self.aberration, (count, 1, 1)).clip(0)
        edit.classes[beats] = S


@dataclass(frozen=True)
class AtrialRun(Arrhythmia):
    """A supraventricular tachycardia, which starts and stops at once."""

    mean_extra_beats: float | Range = 6
    coupling: Range = (0.45, 0.78)
    latest_coupling: float = 0.85  # a heart too fast to speed up this much gets no run
    jitter: Range = (0.01, 0.08)
    pause: Range = (1, 1.4)

    def apply(self, edit: Editor, rng: np.random.Generator) -> None:
        extra = self.mean_extra_beats
        extra = rng.uniform(*extra) if isinstance(extra, tuple) else extra
        first = int(rng.integers(EDGE_BEATS, edit.count - EDGE_BEATS))
        beats, before = edit.run_from(first, extra), edit.intervals[first - 1]
        pace = max(SHORTEST_SAMPLES, before * rng.uniform(*self.coupling))
        is_sudden = edit.steady[first] and pace <= self.latest_coupling * before
        if len(beats) < SHORTEST_RUN_BEATS or not is_sudden:
            return
        edit.claim(beats)
        edit.intervals[beats] = pace * rng.lognormal(0, rng.uniform(*self.jitter), len(beats))
        edit.intervals[beats[-1] + 1] *= rng.uniform(*self.pause)
        edit.waves[beats] += edit.shapes.ectopic_p_wave()
        edit.classes[beats] = S


@dataclass(frozen=True)
class AtrialBursts(Arrhythmia):
    """Couplets and short runs from one focus, again and again, with few sinus beats between."""

    coupling: Range = (0.45, 0.8)
    coupling_jitter: float = 0.05
    pause: Range = (1, 1.5)
    pause_jitter: float = 0.08
    mean_extra_beats: Range = (0.5, 3)
    mean_extra_sinus_beats: Sequence[float] = (0.3, 2, 6)  # one is drawn

    def apply(self, edit: Editor, rng: np.random.Generator) -> None:
        p_wave = edit.shapes.ectopic_p_wave()
        coupling, pause = rng.uniform(*self.coupling), rng.uniform(*self.pause)
        extra, between = (
            rng.uniform(*self.mean_extra_beats),
            rng.choice(self.mean_extra_sinus_beats),
        )
        first = EDGE_BEATS
        while first < edit.count:
            beats = edit.run_from(first, extra)
            if len(beats) and edit.steady[first]:
                edit.advance(beats, coupling * rng.lognormal(0, self.coupling_jitter, len(beats)))
                edit.intervals[beats[-1] + 1] *= pause * rng.lognormal(0, self.pause_jitter)
                edit.waves[beats] += p_wave
                edit.classes[beats] = S
            first += len(beats) + 1 + int(rng.exponential(between))
        edit.claim(np.flatnonzero(edit.classes == S))


@dataclass(frozen=True)
class VentricularFocus(Arrhythmia):
    """Early wide beats that leave the sinus node alone, and their fusions with normal beats."""

    shares: Sequence[float] = (0.01, 0.03, 0.1)  # of the beats; one is drawn
    coupling: Range = (0.5, 0.9)
    coupling_jitter: float = 0.04
    coupling_limits: Range = (0.4, 1)
    interpolated_probability: float = 0.15  # that the next sinus beat is conducted
    interpolated_cycle: float = 1.1  # the coupling and the pause together
    interpolated_jitter: float = 0.05
    full_pause_probability: float = 0.85  # if they are not interpolated
    fusion_share: float = 0.01  # of the beats
    fusion_coupling: Range = (0.92, 1)
    fusion_weight: Range = (0.3, 0.6)  # of the wide shape

    def apply(self, edit: Editor, rng: np.random.Generator) -> None:
        shape = edit.shapes.wide_beat()
        self._add_early_beats(edit, rng, shape)
        self._add_fusions(edit, rng, shape)

    def _add_early_beats(self, edit: Editor, rng: np.random.Generator, shape: Floats) -> None:
        beats = edit.pick(rng.choice(self.shares))
        couplings = rng.normal(rng.uniform(*self.coupling), self.coupling_jitter, len(beats))
        couplings = couplings.clip(*self.coupling_limits)
        gained = edit.advance(beats, couplings)
        if rng.random() < self.interpolated_probability:
            cycles = rng.normal(self.interpolated_cycle, self.interpolated_jitter, len(beats))
            edit.advance(beats + 1, cycles - couplings)
        elif rng.random() < self.full_pause_probability:
            edit.intervals[beats + 1] += gained
        edit.make_ventricular(beats, shape)
        edit.waves[beats] += edit.shapes.late_p_waves(gained)

    def _add_fusions(self, edit: Editor, rng: np.random.Generator, shape: Floats) -> None:
        beats = edit.pick(self.fusion_share, edit.steady)
        gained = edit.advance(beats, rng.uniform(*self.fusion_coupling, len(beats)))
        edit.intervals[beats + 1] += gained
        weight = rng.uniform(*self.fusion_weight, (len(beats), 1, 1)) * (1 - ATRIAL)
        wide = edit.shapes.variations(shape, len(beats))
        edit.waves[beats] += weight * (wide - edit.waves[beats])
        edit.classes[beats] = F


@dataclass(frozen=True)
class VentricularRuns(Arrhythmia):
    """Couplets, tachycardia or idioventricular rhythm."""

    runs: int = 3
    mean_extra_beats: Sequence[float] = (1, 12)  # one is drawn for each run
    coupling: Range = (0.45, 1.15)
    jitter: float = 0.04
    pause: Range = (1, 1.5)

    def apply(self, edit: Editor, rng: np.random.Generator) -> None:
        shape, coupling = edit.shapes.wide_beat(), rng.uniform(*self.coupling)
        for first in rng.integers(EDGE_BEATS, edit.count - EDGE_BEATS, self.runs):
            if len(beats := edit.run_from(int(first), rng.choice(self.mean_extra_beats))):
                edit.claim(beats)
                edit.advance(beats, coupling * rng.lognormal(0, self.jitter, len(beats)))
                edit.intervals[beats[-1] + 1] *= rng.uniform(*self.pause)
                edit.make_ventricular(beats, shape)


def add_arrhythmias(
    sequence: BeatSequence, arrhythmias: Sequence[Arrhythmia], rng: np.random.Generator
) -> None:
    """Edit the beats in place, leaving the real ectopic ones their shapes."""
    if (sequence.classes == N).sum() < FEWEST_NORMAL_BEATS:
        return
    edit = Editor(sequence, rng)
    for arrhythmia in arrhythmias:
        if rng.random() < arrhythmia.probability:
            arrhythmia.apply(edit, rng)


def _median_around(values: Floats, reach: int) -> Floats:
    return sorted_around(values, reach)[:, reach]
