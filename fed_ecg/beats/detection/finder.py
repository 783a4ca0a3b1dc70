"""Find the beats of a recording, and the stretches in which none can be found."""

from dataclasses import dataclass
from math import ceil

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d
from scipy.signal import find_peaks

from fed_ecg.beats.detection.heart import WAVE, Heart, Sightings
from fed_ecg.beats.detection.network import (
    CONTEXT,
    MEMORY,
    Detector,
    load_detector,
    local_level,
    usual_level,
    views,
)
from fed_ecg.beats.detection.quality import (
    FLAT,
    FRAME,
    FRAME_RATE,
    NOISY,
    READABLE,
    SECOND,
    Stretch,
    first_sample,
    joined,
    lead_states,
    mains_hum,
    stretches_of,
    without_lulls,
)
from fed_ecg.beats.windows import cut
from fed_ecg.recordings.recording import Floats, Integers, Recording

BLOCK = 5400  # frames (4 minutes) judged at once
REFRACTORY = 0.18  # seconds; no two beats lie closer
QUIET = 0.35  # of a lead's level with beats; below it, no beats mean a pause and not noise
LOUD = 1.5  # of the same; a lead above it holds noise, however quiet the other is
SILENCE = 1.6  # seconds without a beat after which hum can mean that a lead is off
HUM_ALONE = 0.6  # hum's share of the signal's power
HUM_RISE = 3  # times the hum that came with the beats; hum that was there before hides no pause
LIKELY = 0.5  # the probability from which a beat is reported


@dataclass(frozen=True)
class Found:
    """Beat times in seconds, ascending, none of them inside an unreadable stretch."""

    times: Floats
    unreadable: list[Stretch]


def find_beats(recording: Recording, cleaned: Floats, detector: Detector | None = None) -> Found:
    """Find the beats in `cleaned`, which is `clean_recording(recording)`, a block at a time."""
    finder = Finder(recording.fs, cleaned.shape[1], detector)
    total = ceil(len(cleaned) / FRAME)
    parts = [Found(np.empty(0), [])]
    while finder.settled < total:
        stop = min(finder.settled + BLOCK + CONTEXT, total)
        raw = recording.read(
            int(first_sample(finder.raw_from, recording.fs)),
            min(int(first_sample(stop, recording.fs)) + 1, recording.length),
        )
        signal = cleaned[finder.cleaned_from * FRAME : stop * FRAME]
        parts.append(finder.settle(raw, signal, min(finder.settled + BLOCK, total)))
    times = np.concatenate([part.times for part in parts])
    unreadable = without_lulls(joined(stretch for part in parts for stretch in part.unreadable))
    edges = np.array([stretch[:2] for stretch in unreadable]).ravel()
    return Found(times[edges.searchsorted(times, "right") % 2 == 0], unreadable)


class Finder:
    """Works through a signal from its start, in long blocks offline and in short steps live."""

    def __init__(self, fs: float, leads: int, detector: Detector | None = None) -> None:
        self.fs = fs
        self.detector = detector or load_detector()
        self.settled = 0  # frames
        self._last_beat = -np.inf
        self._in_noise = False
        self._heart = Heart(leads)

    @property
    def raw_from(self) -> int:
        """The frame with which the next raw samples must begin."""
        return max(0, self.settled - CONTEXT)

    @property
    def cleaned_from(self) -> int:
        """The frame with which the next cleaned samples must begin."""
        return max(0, self.raw_from - MEMORY)

    def settle(self, raw: Floats, cleaned: Floats, until: int) -> Found:
        """Judge the frames up to `until`, from samples that reach as far past it as is known."""
        first, start = self.raw_from, self.settled
        seconds = (self.cleaned_from + len(cleaned) / FRAME) / FRAME_RATE
        frames = range(first, self.cleaned_from + ceil(len(cleaned) / FRAME))
        each_lead = lead_states(raw, self.fs, frames)
        leads, local, usual = _levelled(cleaned, each_lead)
        beat, noise = self.detector(views(leads, local, usual)[None])[0].sigmoid().numpy()

        # From here on, frames count from `first`.
        new = slice(start - first, until - first)
        # A beat on the border may have fallen just after it last time and just before it now.
        peaks = _peaks(beat)
        peaks = peaks[(peaks >= new.start - 1) & (peaks < new.stop)].clip(new.start + 0.01)
        peaks = peaks[(first + peaks) / FRAME_RATE >= self._last_beat + REFRACTORY]
        peaks = peaks[each_lead.min(axis=0)[peaks.astype(int)] == READABLE]
        at, recent_noise = peaks.astype(int), _mean_so_far(noise, 2 * SECOND)
        seen = Sightings(
            frames=first + peaks,
            waves=cut(
                leads.T[: len(cleaned) - (first - self.cleaned_from) * FRAME], peaks * FRAME, WAVE
            ),
            levels=local[:, at].T,
            hums=mains_hum(raw, self.fs, at)[0],
            clear=recent_noise[at] < 0.1,
        )
        peaks = peaks[self._heart.admit(seen)]

        level, hum = self._heart.recall(np.array(frames))
        beats = np.r_[max(self._last_beat, 0) * FRAME_RATE - first, peaks]
        silent = np.flatnonzero(_frames_since(beats, len(frames)) > SILENCE * FRAME_RATE)
        amount, share = (each.T for each in mains_hum(raw, self.fs, silent))
        is_off = (share > HUM_ALONE) & (amount > HUM_RISE * hum[:, silent])
        each_lead[:, silent] = np.where(is_off, FLAT, each_lead[:, silent])
        quiet = _is_quiet(local, np.maximum(usual, level), each_lead == READABLE)
        peaks = peaks[~(quiet & (recent_noise > 0.5))[peaks.astype(int)]]
        noise[quiet] = 0

        states = each_lead.min(axis=0)[new]
        states[self._noisy(noise, new) & (states == READABLE)] = NOISY
        times = (first + peaks[states[peaks.astype(int) - new.start] == READABLE]) / FRAME_RATE
        times = times[times < seconds]
        self.settled, self._last_beat = until, times.max(initial=self._last_beat)
        return Found(times, stretches_of(states, start, seconds))

    def _noisy(self, probability: Floats, new: slice) -> NDArray[np.bool]:
        """Mark bursts of noise, and lasting noise until it has been gone for two seconds."""
        begins = _mean_so_far(probability, 5 * SECOND)[new] > 0.5
        ends = _mean_so_far(probability, 2 * SECOND)[new] < 0.1
        decided = np.flatnonzero(begins | ends)
        latest = decided.searchsorted(np.arange(len(ends)), "right")
        lasting = np.r_[self._in_noise, ~ends[decided]][latest]
        self._in_noise = lasting[-1]
        return lasting | (uniform_filter1d(probability, SECOND)[new] > 0.7)


def _levelled(cleaned: Floats, states: Integers) -> tuple[Floats, Floats, Floats]:
    """Return the last frames' leads, blank where faulty, with their local and usual levels."""
    count = states.shape[1]
    leads = np.zeros((cleaned.shape[1], ceil(len(cleaned) / FRAME) * FRAME))  # squares must fit
    leads[:, : len(cleaned)] = cleaned.T
    recent = leads[:, -count * FRAME :]
    recent[np.repeat(states != READABLE, FRAME, axis=1)] = 0
    local = local_level(leads)
    return recent, local[:, -count:], usual_level(local)[:, -count:]


def _is_quiet(local: Floats, beating: Floats, working: NDArray[np.bool]) -> NDArray[np.bool]:
    """Tell where a working lead is far below its level with beats, and no other lead is above it."""
    fallen = (local <= QUIET * beating) & working
    return (working.sum(axis=0) == 0) | (fallen.any(axis=0) & (local <= LOUD * beating).all(axis=0))


def _frames_since(beats: Floats, count: int) -> Floats:
    frames = np.arange(count)
    return frames - beats[(beats.searchsorted(frames, "right") - 1).clip(0)]


def _mean_so_far(values: Floats, frames: int) -> Floats:
    return uniform_filter1d(values, frames, origin=(frames - 1) // 2)


def _peaks(probability: Floats) -> Floats:
    """Return, in frames, the centroids of the peaks that hold enough probability."""
    padded = np.pad(probability, 2)
    peaks = find_peaks(padded, height=0.1, distance=round(REFRACTORY * FRAME_RATE) + 1)[0]
    around = peaks[:, None] + np.arange(-2, 3)
    mass = padded[around].sum(axis=1)
    return ((padded[around] * (around - 1.5)).sum(axis=1) / mass)[mass > LIKELY]
