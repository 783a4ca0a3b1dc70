"""Examples for the rhythm network: real recordings, variations of them, and synthetic remixes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from fed_ecg.beats.cleaning import RATE
from fed_ecg.beats.detection.finder import find_beats
from fed_ecg.beats.detection.quality import Stretch
from fed_ecg.beats.features.rhythm import rhythm_features
from fed_ecg.beats.features.sets import OUTLINED
from fed_ecg.beats.prepare import Prepared
from fed_ecg.model.rhythms import SKIP, TICK, TICK_RATE, Wave
from fed_ecg.recordings.formats import array_recording
from fed_ecg.recordings.recording import (
    FINDINGS,
    UNLABELLED,
    Beats,
    Cover,
    Floats,
    Labels,
    N,
    Q,
    RhythmLabel,
    S,
)
from fed_ecg.training.rhythms.network import RATE_LIMITS
from fed_ecg.training.rhythms.truth import QRS_SECONDS, Mask, allowed, before_true_alarm
from fed_ecg.training.synthesis.arrhythmias import (
    FEWEST_NORMAL_BEATS,
    Arrhythmia,
    AtrialFibrillation,
    add_arrhythmias,
)
from fed_ecg.training.synthesis.remix import (
    ARRHYTHMIAS,
    REMIX_BEATS,
    SIGNAL_TRANSFORMS,
    AddNoise,
    MixLeads,
    StretchTime,
)
from fed_ecg.training.synthesis.rhythms import (
    AtrialFlutter,
    BundleBranchBlock,
    HeartBlock,
    Pacemaker,
    RealRhythm,
    SupraventricularTachycardia,
    VentricularTachycardia,
)
from fed_ecg.training.synthesis.waves import BeatSequence

LOUDEST = 1000  # times a signal's usual level; it must fit half precision
EXCERPT_SECONDS = (10, 30, 30, 60, 180, 300, 300)  # one is drawn
REMIX_LENGTHS = (15, 40, 120, REMIX_BEATS, REMIX_BEATS, REMIX_BEATS)
NOISE_PROBABILITY, NOISE_LOG_LEVEL = 0.6, (-2.5, 0.8)  # against the lead's standard deviation
MOST_S_SHARE = 0.8  # beyond it, for lack of slower beats, S may as well be sinus tachycardia
TIMING_JITTER = 0.006  # seconds, at most
MISREAD_SHARES = (0, 0, 0, 0.01, 0.04)  # of timings' beats that are missed, or found twice

MADE_UP = (
    VentricularTachycardia(probability=0.15),
    SupraventricularTachycardia(probability=0.2),
    AtrialFlutter(probability=0.12),
    Pacemaker(probability=0.1),
    HeartBlock(probability=0.18),
    *(each for each in ARRHYTHMIAS if not isinstance(each, AtrialFibrillation)),
    BundleBranchBlock(probability=0.18),
)
ON_REAL_TIMES = MADE_UP[-1:]
WITH_AF = (AtrialFibrillation(probability=0.2), *MADE_UP)  # for lack of real timings

STRIP_SECONDS, NOISY_STRIP_PROBABILITY = 30, 0.08
DROWNING = AddNoise(log_level=(0, 1.5))


@dataclass(frozen=True)
class Track:
    """A sequence of beats or of ticks, with what its labels allow."""

    inputs: Floats  # (steps, ...) at half precision
    allowed: Mask  # (steps, answers)
    somewhere: Mask  # (steps,): at least one of these is in VT or VF
    finding: int = UNLABELLED

    @property
    def steps(self) -> int:
        return len(self.inputs)

    @property
    def has_vf(self) -> bool:
        """Of ticks: whether some can only be VF."""
        return not self.allowed[:, : Wave.VF].any(axis=1).all()

    def load(self) -> Track:
        return self


class TrackSource(Protocol):
    """A Track, which may lie on disk until a batch needs it."""

    @property
    def steps(self) -> int: ...
    @property
    def has_vf(self) -> bool: ...
    def load(self) -> Track: ...


class Example(NamedTuple):
    """A track for each of STREAMS, if it has one."""

    beats: TrackSource | None
    ticks: TrackSource | None


def example(
    signal: Floats,
    times: Floats,
    unreadable: Sequence[Stretch],
    labels: Labels,
    start: float = 0,
    slowing: float = 1,
) -> Example:
    """Describe a cleaned signal that begins at `start` of its labels, and is `slowing` times as long."""
    beats, count = None, len(signal) // TICK
    if len(times) > 1:
        at = start + times / slowing
        finding = FINDINGS.index(labels.finding) if labels.finding else UNLABELLED
        features = OUTLINED.extract(signal, times, unreadable).astype(np.float16)
        answers = np.hstack(allowed(labels, at)[:2])
        beats = Track(features, answers, before_true_alarm(labels, at), finding)
    waves = signal[: count * TICK : SKIP]
    waves = (waves / (np.abs(waves).mean(axis=0) + 1e-20)).clip(-LOUDEST, LOUDEST)
    at = start + (np.arange(count) + 0.5) / TICK_RATE / slowing
    inputs = waves.reshape(count, TICK // SKIP, -1).astype(np.float16)
    return Example(beats, Track(inputs, allowed(labels, at)[2], before_true_alarm(labels, at)))


def variation(
    signal: Floats, labels: Labels, noises: Sequence[Floats], rng: np.random.Generator
) -> Example:
    """Return an excerpt with other leads, pace and noise, and the beats that are detected in that."""
    length = len(signal)
    if not (labels.finding or labels.alarm):  # these speak of all of it
        length = min(length, RATE * rng.choice(EXCERPT_SECONDS))
    first = _excerpt_start(labels, len(signal), length, rng)
    clock = Beats(np.ones(1), np.zeros(1, int))
    leads, _ = MixLeads(one_lead_probability=0.35)(signal[first:][:length].T, clock, rng)
    stretch = StretchTime((-0.04, 0.04)) if labels.finding else StretchTime()  # rate is a finding
    leads, clock = stretch(leads, clock, rng)
    if noises and rng.random() < NOISE_PROBABILITY:
        level = np.exp(rng.uniform(*NOISE_LOG_LEVEL)) / (4 if labels.finding else 1)
        leads += level * leads.std(axis=1, keepdims=True) * _noise(noises, leads.shape, rng)
    varied = np.ascontiguousarray(leads.T)
    found = find_beats(array_recording(varied, RATE), varied)
    return example(varied, found.times, found.unreadable, labels, first / RATE, clock.times[0])


def excerpt(prepared: Prepared, labels: Labels, start: float, seconds: float) -> Example:
    """Describe a part of a recording as it is."""
    first = int(start * TICK_RATE) * TICK
    start, times = first / RATE, prepared.times
    times = times[(times >= start) & (times < start + seconds)] - start
    lost = [Stretch(a - start, b - start, why) for a, b, why in prepared.unreadable]
    return example(prepared.signal[first:][: int(seconds * RATE)], times, lost, labels, start)


def cut_strip(signal: Floats, labels: Labels, rng: np.random.Generator) -> Example:
    """Return one lead of half a minute, with the finding that its beats and rhythms imply."""
    length = min(len(signal), STRIP_SECONDS * RATE)
    first = _excerpt_start(labels, len(signal), length, rng)
    start, stop = first / RATE, (first + length) / RATE
    beats = labels.between(start, stop)
    leads, _ = MixLeads(one_lead_probability=1)(signal[first:][:length].T, beats, rng)
    finding, rate = "other", 60 * len(beats) / (stop - start)
    if rng.random() < NOISY_STRIP_PROBABILITY:
        finding, (leads, _) = "noisy", DROWNING(leads, beats, rng)
    elif len(beats) and np.mean(_rhythm_names(beats) == "AF") > 0.5:
        finding = "AF"
    elif (beats.classes == N).all() and RATE_LIMITS[0] < rate < RATE_LIMITS[-1]:
        finding = "normal"
    strip = np.ascontiguousarray(AddNoise()(leads, beats, rng)[0].T)
    found = find_beats(array_recording(strip, RATE), strip)
    return example(strip, found.times, found.unreadable, replace(labels, finding=finding), start)


def remix(
    signal: Floats,
    beats: Beats,
    timings: Labels | None,
    rng: np.random.Generator,
    made_up: Sequence[Arrhythmia] = MADE_UP,
) -> Example | None:
    """Return a patient's beats in a made-up rhythm, or in a real one from another's `timings`."""
    first = rng.integers(max(1, len(beats) - REMIX_BEATS))
    sequence = BeatSequence.take_apart(signal, beats[first : first + REMIX_BEATS])
    if ((sequence.classes[1:] == N) & (sequence.classes[:-1] == N)).sum() < FEWEST_NORMAL_BEATS:
        return None
    if timings is not None:
        real = _eventful_beats(timings, rng)
        sequence = RealRhythm()(sequence, real.times, real.classes, _rhythm_names(real), rng)
    sequence.classes[sequence.classes == Q] = UNLABELLED  # so that Q means paced
    add_arrhythmias(sequence, made_up if timings is None else ON_REAL_TIMES, rng)
    leads, made = sequence.put_together()
    for transform in SIGNAL_TRANSFORMS:
        leads, made = transform(leads, made, rng)
    count = rng.choice(REMIX_LENGTHS)
    first = rng.integers(max(1, len(made) - count))
    made, names = made[first : first + count], sequence.rhythms[first : first + count]
    if (is_s := made.classes == S).mean() > MOST_S_SHARE:
        made.classes[is_s], names[is_s] = UNLABELLED, "SVT"
    edges = pairwise([*(made.times - QRS_SECONDS).tolist(), np.inf])
    rhythms = tuple(
        RhythmLabel(*span, name) for span, name in zip(edges, names, strict=True) if name
    )
    start, stop = (max(0, int(RATE * time)) for time in made.times[[0, -1]] + [-0.5, 0.5])
    labels = Labels(made.times, made.classes, Cover.RECORDING, rhythms=rhythms)
    part = np.ascontiguousarray(leads.T[start:stop])
    return example(part, made.times - start / RATE, [], labels, start / RATE)


def timing_example(timings: Labels, rng: np.random.Generator) -> Example:
    """Return beats of which only the times are known, as a detector might have misread them."""
    real, share = _eventful_beats(timings, rng), rng.choice(MISREAD_SHARES)
    times = real.times[rng.random(len(real)) > share]
    extra = times[rng.random(len(times)) < share] + rng.uniform(0.2, 0.45)
    times = np.sort(np.append(times, extra))
    seen = np.sort(times - times[0] + rng.normal(0, rng.uniform(0, TIMING_JITTER), len(times)))
    features = rhythm_features(seen * np.exp(rng.uniform(-0.15, 0.15)))[0].astype(np.float16)
    answers = np.hstack(allowed(real, times)[:2])
    return Example(Track(features, answers, np.zeros(len(times), bool)), None)


def _excerpt_start(labels: Labels, samples: int, length: int, rng: np.random.Generator) -> int:
    return int(np.clip(RATE * eventful(labels, rng) - rng.integers(length), 0, samples - length))


def eventful(labels: Labels, rng: np.random.Generator) -> float:
    """Return the time of a change of rhythm, of an ectopic beat, or of anything labelled."""
    end = max([0, *labels.times[labels.known][-1:], *(each.stop_s for each in labels.rhythms[-1:])])
    changes = [each.start_s for each in labels.rhythms[1:]]
    choices = (changes, labels.times[labels.classes > N], [rng.uniform(0, end)])
    times = choices[rng.choice(len(choices), p=(0.25, 0.3, 0.45))]
    return float(rng.choice(times if len(times) else choices[-1]))


def _eventful_beats(timings: Labels, rng: np.random.Generator) -> Labels:
    at = timings.times.searchsorted(eventful(timings, rng))
    first = np.clip(at - rng.integers(REMIX_BEATS), 0, max(0, len(timings) - REMIX_BEATS))
    beats = timings[first : first + REMIX_BEATS]
    start, stop = beats.times[[0, -1]]
    near = tuple(each for each in timings.rhythms if each.stop_s > start and each.start_s <= stop)
    return replace(beats, rhythms=near)


def _rhythm_names(labels: Labels) -> np.ndarray:
    names = np.full(len(labels), "other", object)
    for start, stop, rhythm in labels.rhythms:
        names[slice(*labels.times.searchsorted([start, stop]))] = rhythm
    return names


def _noise(noises: Sequence[Floats], shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """Return (leads, samples) of a real noise at a level of about 1, lasting or in bursts."""
    noise = noises[int(rng.integers(len(noises)))]
    rows = (rng.integers(len(noise), size=(shape[0], 1)) + np.arange(shape[1])) % len(noise)
    knots = np.arange(0, shape[1] + 4 * RATE, 4 * RATE)
    swell = np.interp(
        np.arange(shape[1]), knots, rng.lognormal(-0.5, rng.uniform(0, 1), len(knots))
    )
    level = np.exp(rng.uniform(-1, 0.5, (shape[0], 1))) / noise.std()
    return (noise[rows, rng.integers(noise.shape[1])] * swell * level).astype(np.float32)
