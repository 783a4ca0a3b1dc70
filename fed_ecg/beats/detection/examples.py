"""Training examples for the detector: real excerpts, rearranged and spoiled at random."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

from fed_ecg.beats.cleaning import RATE, clean
from fed_ecg.beats.detection.evidence import local_level
from fed_ecg.beats.detection.quality import FRAME
from fed_ecg.recordings.recording import Floats, Integers

FRAMES = 224
LENGTH = FRAMES * FRAME  # samples, 10 s
HOPELESS = 3.5  # noise RMS over ECG RMS beyond which a lead counts as unreadable
FAINT = 0.35  # the same ratio, up to which a stretch with no beats is a believable pause
CLOCK = np.arange(LENGTH)
SIGNS = np.array([-1, 1], np.float32)
AROUND = np.arange(-54, 108)  # samples of one beat, from its P wave to its T wave

# How likely each change is.
P_REARRANGED = 0.2
P_OTHER_SPEED = 0.6
P_MIXED_LEADS = 0.4
P_STRONG_NOISE = 0.5
P_NOISE_IN_PART = 0.4  # of strong noise
P_MISJUDGED_LEVEL = 0.15
P_ONE_CHANNEL_NO_ECG = 0.2
P_PULSE_WAVE = 0.25  # in that channel
P_ECG_LOST = 0.05
P_ONLY_NOISE = 0.1
P_SINGLE_LEAD = 0.35
P_BLANKED = 0.15
P_CLIPPED = 0.05
P_GAIN_JUMP = 0.15
# And in a rearranged example:
P_TACHYCARDIA = 0.35
P_PAUSE = 0.5
P_LONE_P_WAVES = 0.5  # in the pause
P_TALL_T_WAVE = 0.4

# Ranges, drawn evenly on a logarithmic scale. Noise is in multiples of the ECG's usual level.
SPEED = (0.65, 1.5)
BACKGROUND_NOISE = (0.003, 0.2)
STRONG_NOISE = (0.25, 3)
LEVEL_ERROR = (0.7, 1.4)  # a factor on the usual level that the network is told
GROSS_LEVEL_ERROR = (0.1, 15)
GAIN_JUMP = (0.1, 10)
INTERVAL_SECONDS = (0.23, 3)
TACHYCARDIA_INTERVAL_SECONDS = (0.23, 0.5)
INTERVAL_JITTER = (0.005, 0.3)  # the standard deviation of an interval's logarithm
PAUSE_SECONDS = (1, 25)

REFRACTORY_SECONDS = 0.22
SILENCE_SECONDS = 3  # after a beat, from which noise must be FAINT


@dataclass(frozen=True)
class AnnotatedLeads:
    """Two cleaned leads (2, samples) at a usual level of 1, with sample numbers of beats."""

    leads: Floats
    beats: Integers
    ectopic: Integers


def synthetic_noises(rng: np.random.Generator) -> list[Floats]:
    """Return cleaned (2, samples) of white and coloured noise, hum, steps and spikes."""
    shape = (600 * RATE, 2)
    white = rng.normal(size=shape)
    pops = rng.normal(size=shape) * (rng.random(shape) < 0.5 / RATE)
    hum = np.sin(2 * np.pi * 50.02 / RATE * np.arange(shape[0]))[:, None] + white / 300
    coloured = [lfilter([1], [1, -pole], white, axis=0) for pole in (0, 0.8, 0.99)]
    slow = [gaussian_filter1d(white, width, axis=0) for width in (6, 40)]
    steps = [lfilter([1], [1, -pole], pops, axis=0) + white / 500 for pole in (0, 0.99, 1)]
    flicker = [np.round(white * spread) for spread in (0.22, 0.3)]  # of a converter's last bit
    return [clean(noise, RATE).T for noise in (*coloured, *slow, *steps, *flicker, hum)]


class ExampleSource:
    """Draws examples without end. The noises are cleaned (2, samples) at any level."""

    def __init__(self, patients: list[AnnotatedLeads], noises: list[Floats], seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.patients = patients
        self.real = [noise / noise.std() for noise in noises]
        self.synthetic = [noise / noise.std() for noise in synthetic_noises(self.rng)]

    def draw(self) -> tuple[Floats, Floats, Floats]:
        """Return leads (2, samples), their usual level (2, 1) and targets (2, frames)."""
        patient = self.patients[self.rng.integers(len(self.patients))]
        make = self._rearranged if self._chance(P_REARRANGED) else self._excerpt
        ecg, beats = make(patient)
        ecg, size = self._other_leads(ecg)
        noise = self._noise() * self._log_uniform(*BACKGROUND_NOISE, (2, 1))
        if self._chance(P_STRONG_NOISE):
            strength = self._log_uniform(*STRONG_NOISE) * self._log_uniform(0.5, 2, (2, 1))
            burst = self._noise() * strength
            noise += burst * self._switch() if self._chance(P_NOISE_IN_PART) else burst
        usual = np.hypot(size, noise.std(axis=1, keepdims=True) * self.rng.random())
        if self._chance(P_MISJUDGED_LEVEL):
            usual *= self._log_uniform(*GROSS_LEVEL_ERROR)
        else:
            usual *= self._log_uniform(*LEVEL_ERROR, (2, 1))

        present = np.ones((2, LENGTH), np.float32)
        if self._chance(P_ONE_CHANNEL_NO_ECG):
            present[1] = self._switch() * self._chance(0.3)
            other = self._pulse(beats) if self._chance(P_PULSE_WAVE) else self._noise()[1]
            noise[1] += other * self._log_uniform(0.03, 4) * (1 - present[1])
        elif self._chance(P_ECG_LOST):  # in both channels, for a while
            present *= self._switch()
            noise += self._noise() * self._log_uniform(0.7, 5) * (1 - present)
        elif self._chance(P_ONLY_NOISE):
            present *= 0
            noise = self._noise(real=0.4) + self._noise() * self._log_uniform(0.01, 1)
            usual = np.median(local_level(noise), axis=1, keepdims=True) * self._log_uniform(0.4, 2)
        leads = ecg * present + noise
        bearable = np.where(_since_beat(beats) < SILENCE_SECONDS * RATE, HOPELESS, FAINT)
        clear = local_level(noise) < bearable * size * present[:, ::FRAME]

        if self._chance(P_SINGLE_LEAD):
            leads[1], usual[1], clear[1], present[1] = leads[0], usual[0], clear[0], present[0]
        if self._chance(P_BLANKED):  # one lead or both, as where flat or missing
            on = np.repeat(self._switch()[::FRAME] > 0.5, FRAME) & self._chance(0.7)
            which = slice(self.rng.integers(2), 2)
            jump = (on - gaussian_filter1d(on, 40, output=float)) * self.rng.normal(0, 6)
            leads[which] = (leads[which] + jump) * on
            present[which] *= on
            clear[which] &= on[::FRAME]

        beats = beats[(beats >= 0) & (beats < LENGTH)]
        beats = beats[present[:, beats.astype(int)].max(axis=0) > 0.5]
        noisy = ~clear.any(axis=0) & leads[:, ::FRAME].any(axis=0)
        return self._amplified(leads), usual, np.stack([_shared_between_frames(beats), noisy])

    def _excerpt(self, patient: AnnotatedLeads) -> tuple[Floats, Floats]:
        """Cut ten seconds, played faster or slower, often around an ectopic beat."""
        speed = self._log_uniform(*SPEED) if self._chance(P_OTHER_SPEED) else 1
        span = int(LENGTH * speed) + 2
        start = int(self._beat(patient) - self.rng.integers(span))
        start = min(max(start, 0), patient.leads.shape[1] - span)
        leads = _played(patient.leads[:, start : start + span], CLOCK * speed)
        return leads, (patient.beats - start) / speed

    def _rearranged(self, patient: AnnotatedLeads) -> tuple[Floats, Floats]:
        """Lay two real beats out at 20 to 260 a minute, with pauses, lone P and tall T waves."""
        seconds = TACHYCARDIA_INTERVAL_SECONDS if self._chance(P_TACHYCARDIA) else INTERVAL_SECONDS
        interval = int(self._log_uniform(*seconds) * RATE)
        jitter = self._log_uniform(*INTERVAL_JITTER) * self.rng.normal(size=60)
        beats = (
            np.maximum(interval * np.exp(jitter), REFRACTORY_SECONDS * RATE).cumsum().astype(int)
        )
        beats -= beats[1] + self.rng.integers(interval)
        beats = beats[beats < LENGTH + 50]
        conducted = np.ones(len(beats), bool)
        if self._chance(P_PAUSE):
            start = self.rng.integers(-LENGTH // 2, LENGTH - RATE)
            conducted = (beats < start) | (beats > start + self._log_uniform(*PAUSE_SECONDS) * RATE)
        before_qrs = np.interp(AROUND, [-17, -12], [1, 0])
        lone_p = before_qrs * self._chance(P_LONE_P_WAVES) * self._log_uniform(0.7, 2)
        shapes = [self._shape(patient, interval) for _ in range(2)]
        kinds = self.rng.random(len(beats)) < self.rng.choice([0, 0, 0.2, 0.5])
        leads = np.zeros((2, 3 * LENGTH), np.float32)
        for beat, kind, whole in zip(beats, kinds & conducted, conducted, strict=True):
            if beat > -AROUND[-1]:
                shape = shapes[int(kind)] * self.rng.uniform(0.85, 1.15)
                leads[:, LENGTH + beat + AROUND] += shape if whole else shape * lone_p
        leads = leads[:, LENGTH:-LENGTH]
        return leads - gaussian_filter1d(leads, 60, truncate=2), beats[conducted].astype(float)

    def _shape(self, patient: AnnotatedLeads, interval: float) -> Floats:
        """Cut one beat free of its neighbours, its T wave drawn in to suit `interval`."""
        index = np.clip(patient.beats.searchsorted(self._beat(patient)), 3, len(patient.beats) - 4)
        before, beat, after = patient.beats[index - 1 : index + 2]
        start, stop = max(-54, min(-24, before - beat + 70)), min(107, max(30, after - beat - 35))
        shape = patient.leads[:, beat + AROUND]
        shape = shape - np.median(shape[:, 20:45], axis=1, keepdims=True)
        shape = shape * np.interp(AROUND, [start, start + 10, stop - 15, stop], [0, 1, 1, 0])
        if self._chance(P_TALL_T_WAVE):
            centre, width = self.rng.uniform(38, 65), self._log_uniform(5.5, 12)  # samples
            wave = np.exp(-0.5 * ((AROUND - centre) / width) ** 2)
            height = np.abs(shape).max(axis=1, keepdims=True) * self.rng.uniform(-1, 1.6, (2, 1))
            shape += height * wave
        haste = max(1, (0.6 * RATE / interval) ** 0.7)
        return _played(shape, AROUND + np.maximum(AROUND - 10, 0) * (haste - 1) - AROUND[0])

    def _other_leads(self, ecg: Floats) -> tuple[Floats, Floats]:
        """Swap, invert and mix the leads; return them with their rough levels."""
        mix = np.eye(2) + self.rng.normal(size=(2, 2)) * (0.5 if self._chance(P_MIXED_LEADS) else 0)
        mix *= self.rng.choice(SIGNS, (2, 1)) / np.linalg.norm(mix, axis=1, keepdims=True)
        ecg = self.rng.permutation(mix).astype(np.float32) @ ecg
        return ecg, np.maximum(ecg.std(axis=1, keepdims=True), 0.7)

    def _amplified(self, leads: Floats) -> Floats:
        """Now and then clip the peaks, or change the gain suddenly."""
        if self._chance(P_CLIPPED):
            rail = np.abs(leads).max(axis=1, keepdims=True) * self.rng.uniform(0.2, 0.8)
            leads = np.clip(leads, -rail, rail)
        if self._chance(P_GAIN_JUMP):
            leads = leads * self._log_uniform(*GAIN_JUMP, (2, 1)) ** self._switch()
        return leads

    def _noise(self, real: float = 0.7) -> Floats:
        noises = self.real if self._chance(real) else self.synthetic
        noise, speed = noises[self.rng.integers(len(noises))], self._log_uniform(0.7, 1.4)
        starts = self.rng.integers(noise.shape[1] - 2 * LENGTH, size=2)
        if self._chance(0.5):
            starts[1] = starts[0]
        pair = zip(self.rng.permutation(2), starts, strict=True)
        noise = np.stack([noise[lead, start : start + 2 * LENGTH] for lead, start in pair])
        noise = noise[:, ::-1] if self._chance(0.3) else noise
        return _played(noise, CLOCK * speed) * self.rng.choice(SIGNS, (2, 1))

    def _pulse(self, beats: Floats) -> Floats:
        """Imitate a pressure or oximeter channel, whose waves lag the beats."""
        lagged = beats + self.rng.uniform(0.1, 0.45) * RATE
        train = np.histogram(lagged, LENGTH, (0, LENGTH))[0]
        wave = gaussian_filter1d(lfilter([1], [1, -0.98], train), self._log_uniform(4, 12))
        return 4 * (wave - wave.mean())

    def _switch(self) -> Floats:
        """Return a gate that is 1 during a random part of the example, or outside it."""
        start = self.rng.uniform(-0.3, 1) * LENGTH
        rise, fall = self._log_uniform(2, 40, (2,))
        ramps = np.cumsum([start, rise, self._log_uniform(90, LENGTH), fall])
        gate = np.interp(CLOCK, ramps, [0, 1, 1, 0]).astype(np.float32)
        return gate if self._chance(0.6) else 1 - gate

    def _beat(self, patient: AnnotatedLeads) -> int:
        beats = (
            patient.ectopic if self._chance(min(0.4, len(patient.ectopic) / 50)) else patient.beats
        )
        return int(beats[self.rng.integers(len(beats))])

    def _chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def _log_uniform(self, low: float, high: float, shape: tuple[int, ...] = ()) -> Floats:
        return low * (high / low) ** self.rng.random(shape, np.float32)


def _played(leads: Floats, positions: np.ndarray) -> Floats:
    clock = np.arange(leads.shape[1])
    return np.stack([np.interp(positions, clock, lead) for lead in leads], dtype=np.float32)


def _since_beat(beats: Floats) -> Floats:
    """Return the samples from the latest beat to each frame."""
    return CLOCK[::FRAME] - np.r_[-np.inf, beats][beats.searchsorted(CLOCK[::FRAME])]


def _shared_between_frames(beats: Floats) -> Floats:
    """Split each beat between the two nearest frames, so that their centroid is its time."""
    position = np.clip(beats / FRAME - 0.5, 0, FRAMES - 1)
    return np.maximum(1 - np.abs(np.arange(FRAMES) - position[:, None]), 0).sum(axis=0).clip(0, 1)
