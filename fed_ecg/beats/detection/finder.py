"""Find the beats of a recording, and the stretches in which none can be found."""

from dataclasses import dataclass
from math import ceil

import numpy as np
from numpy.typing import NDArray

from fed_ecg.beats.cleaning import even_spans
from fed_ecg.beats.detection.evidence import AHEAD, CONTEXT, MEMORY, Evidence, gather
from fed_ecg.beats.detection.heart import WAVE, Heart, Sightings, qrs_heights
from fed_ecg.beats.detection.quality import (
    FLAT,
    FRAME,
    FRAME_RATE,
    NOISY,
    READABLE,
    SECOND,
    Stretch,
    first_sample,
    held_span,
    hum_samples,
    joined,
    lead_states,
    mains_hum,
    stretches_of,
    without_lulls,
)
from fed_ecg.beats.series import running_mean
from fed_ecg.beats.storage import unload
from fed_ecg.beats.windows import cut
from fed_ecg.graphs import Graph
from fed_ecg.parallel import one_blas_thread, streamed
from fed_ecg.recordings.gaps import is_blank
from fed_ecg.recordings.recording import Floats, Integers, Recording

BLOCK = 5400  # frames (4 minutes) judged at once
REFRACTORY = 0.18  # seconds; no two beats lie closer
POSSIBLE, LIKELY = 0.1, 0.5  # probabilities: of a beat's peak frame, and of it with its neighbours
# Mean probabilities of noise: below which there is none, at which it lasts, and of a burst.
CLEAR, LASTING, BURST = 0.1, 0.5, 0.7
QUIET = 0.35  # of a lead's level with beats; below it, no beats mean a pause and not noise
LOUD = 1.5  # of the same; a lead above it holds noise, however quiet the other is
SILENCE = 1.6  # seconds without a beat after which hum or a held value can mean that a lead is off
UNBROKEN = 2  # seconds; a longer interval between marked beats may hide unreadable time
STILL = 1 / 70  # of the beats' height; with coarser counts, a pause stays within one too
GLIMPSE = 5  # frames that must follow a peak for its QRS complex to show whole
AFTER_QRS = 7  # frames from a beat to where its hum is measured
HUM_ALONE = 0.6  # hum's share of the signal's power
HUM_RISE = 3  # times the hum that came with the beats; hum that was there before hides no pause


@dataclass(frozen=True)
class Found:
    """Beat times in seconds, ascending, none of them inside an unreadable stretch."""

    times: Floats
    unreadable: list[Stretch]


def find_beats(recording: Recording, cleaned: Floats, detector: Graph | None = None) -> Found:
    """Find the beats in `cleaned`, which is `clean_recording(recording)`, a block at a time."""
    fs, total, seconds = recording.fs, ceil(len(cleaned) / FRAME), len(cleaned) / FRAME / FRAME_RATE

    def look(span: range) -> tuple[range, Evidence | None]:
        first, last = max(0, span.start - CONTEXT), min(span.stop + AHEAD, total)
        start, stop = first_sample(np.array([first, last]), fs).tolist()
        if is_blank(recording, start, stop + 1):
            return span, None
        raw = recording.read(start, min(stop + 1, recording.length))
        signal = cleaned[max(0, first - MEMORY) * FRAME : last * FRAME]
        evidence = gather(range(first, last), raw, fs, signal, detector)
        unload(cleaned)
        return span, evidence

    finder, parts = Finder(fs, cleaned.shape[1]), [Found(np.empty(0), [])]
    with one_blas_thread():
        for span, evidence in streamed(look, even_spans(total, BLOCK), ahead=2):
            gap = Stretch(span.start / FRAME_RATE, min(span.stop / FRAME_RATE, seconds), "missing")
            parts.append(finder.settle(evidence, span) if evidence else Found(np.empty(0), [gap]))
    times = np.concatenate([part.times for part in parts])
    unreadable = without_lulls(joined(stretch for part in parts for stretch in part.unreadable))
    edges = np.array([stretch[:2] for stretch in unreadable]).ravel()
    return Found(times[edges.searchsorted(times, "right") % 2 == 0], unreadable)


def is_unbroken(recording: Recording, times: Floats) -> bool:
    """Tell whether beats follow each other closely throughout, and some lead always works."""
    if np.diff(times, prepend=0, append=recording.seconds).max() > UNBROKEN:
        return False
    for span in even_spans(int(recording.seconds * FRAME_RATE), BLOCK):
        raw = recording.read(
            *first_sample(np.array([span.start, span.stop]), recording.fs).tolist()
        )
        if (lead_states(raw, recording.fs, span).min(axis=0) != READABLE).any():
            return False
    return True


class Finder:
    """Judges a signal from its start, in long blocks offline and in short steps live."""

    def __init__(self, fs: float, leads: int) -> None:
        self.fs = fs
        self.is_calm = False  # whether the last frames had beats, and neither noise nor a fault
        self.coming: float | None = None  # then the time of the next beat, if it already shows
        self._last_beat = -np.inf
        self._in_noise = False
        self._heart = Heart(fs, leads)

    def settle(self, evidence: Evidence, span: range) -> Found:
        """Judge the next frames. Within this class, frames count from the evidence's first."""
        first, noise, each_lead = evidence.first, evidence.noise, evidence.states
        new = slice(span.start - first, span.stop - first)
        recent_noise = running_mean(noise, 2 * SECOND - 1, 0)
        candidates = _peaks(evidence.beat)
        peaks = self._beats(evidence, candidates, new, recent_noise)
        each_lead = self._with_leads_off(evidence, peaks, new)
        is_clear = noise.max() < CLEAR
        if not is_clear:
            beating = np.maximum(evidence.usual, self._heart.level(first + np.arange(len(noise))))
            quiet = _is_quiet(evidence.local, beating, each_lead == READABLE)
            peaks = peaks[~(quiet & (recent_noise > LASTING))[peaks.astype(int)]]
            noise = np.where(quiet, 0, noise)

        states = each_lead[:, new].min(axis=0)
        if self._in_noise or not is_clear:
            states[self._noisy(noise, new) & (states == READABLE)] = NOISY
        seconds = (first + len(evidence.cleaned) / FRAME) / FRAME_RATE
        times = (first + peaks[states[peaks.astype(int) - new.start] == READABLE]) / FRAME_RATE
        times = times[times < seconds]
        self._last_beat = times.max(initial=self._last_beat)
        self.is_calm = bool(is_clear and len(times) and not (each_lead.any() or states.any()))
        self.coming = self._coming(evidence, candidates, new) if self.is_calm else None
        return Found(times, stretches_of(states, span.start, seconds))

    def _coming(self, evidence: Evidence, peaks: Floats, new: slice) -> float | None:
        """Return the time of the first peak after the new frames, if it can only be a beat."""
        for peak in peaks[(peaks >= new.stop) & (peaks < len(evidence.beat) - GLIMPSE)][:1]:
            if not self._heart.doubts(cut(evidence.cleaned, np.array([round(peak * FRAME)]), WAVE)):
                return (evidence.first + peak) / FRAME_RATE
        return None

    def _beats(self, evidence: Evidence, peaks: Floats, new: slice, recent_noise: Floats) -> Floats:
        """Return the new peaks that the latest beats don't show to be something else."""
        # A beat on the border may have fallen just after it last time and just before it now.
        peaks = np.maximum(peaks[(peaks >= new.start - 1) & (peaks < new.stop)], new.start + 0.01)
        peaks = peaks[(evidence.first + peaks) / FRAME_RATE >= self._last_beat + REFRACTORY]
        peaks = peaks[evidence.states[:, peaks.astype(int)].min(axis=0) == READABLE]
        at = peaks.astype(int)
        waves = cut(evidence.cleaned, np.rint(peaks * FRAME).astype(int), WAVE)
        waves *= (evidence.states[:, at] == READABLE).T[..., None]
        seen = Sightings(
            frames=evidence.first + peaks,
            waves=waves,
            levels=evidence.local[:, at].T,
            heights=qrs_heights(waves),
            samples=hum_samples(evidence.raw, self.fs, at + AFTER_QRS),
        )
        return peaks[self._heart.admit(seen, recent_noise[at] < CLEAR)]

    def _with_leads_off(self, evidence: Evidence, peaks: Floats, new: slice) -> Integers:
        """Return the leads' states, flat where beats have given way to hum or to a held value."""
        beats = np.append(max(self._last_beat, 0) * FRAME_RATE - evidence.first, peaks)
        frames, states = np.arange(new.stop), evidence.states.copy()
        since = frames - beats[np.maximum(beats.searchsorted(frames, "right") - 1, 0)]
        working = states[:, : new.stop].min(axis=0) == READABLE
        if len(silent := np.flatnonzero((since > SILENCE * FRAME_RATE) & working)):
            hum_before, height = self._heart.hum_and_height(evidence.first + silent)
            samples = hum_samples(evidence.raw, self.fs, silent)
            hum, share = (each.T for each in mains_hum(samples, self.fs))
            span = held_span(evidence.raw, self.fs, silent).T
            is_held = np.where(height > 0, span < STILL * height.max(axis=0), np.isfinite(span))
            is_off = is_held | ((share > HUM_ALONE) & (hum > HUM_RISE * hum_before))
            states[:, silent] = np.where(is_off, FLAT, states[:, silent])
        return states

    def _noisy(self, probability: Floats, new: slice) -> NDArray[np.bool]:
        """Mark bursts of noise, and lasting noise until it has been gone for two seconds."""
        begins = running_mean(probability, 5 * SECOND - 1, 0)[new] > LASTING
        ends = running_mean(probability, 2 * SECOND - 1, 0)[new] < CLEAR
        decided = np.flatnonzero(begins | ends)
        latest = decided.searchsorted(np.arange(len(ends)), "right")
        lasting = np.append(self._in_noise, ~ends[decided])[latest]
        self._in_noise = lasting[-1]
        return lasting | (running_mean(probability, SECOND // 2, SECOND // 2)[new] > BURST)


def _is_quiet(local: Floats, beating: Floats, working: NDArray[np.bool]) -> NDArray[np.bool]:
    """Tell where a working lead is far below its level with beats, and no other lead is above it."""
    fallen = (local <= QUIET * beating) & working
    return (working.sum(axis=0) == 0) | (fallen.any(axis=0) & (local <= LOUD * beating).all(axis=0))


def _peaks(probability: Floats) -> Floats:
    """Return, in frames, the centroids of the peaks that hold enough probability."""
    padded = np.concatenate([[0, 0], probability, [0, 0]])
    middle = padded[1:-1]
    peaks = 1 + np.flatnonzero(
        (middle > padded[:-2]) & (middle >= padded[2:]) & (middle >= POSSIBLE)
    )
    apart = round(REFRACTORY * FRAME_RATE) + 1
    if len(close := np.flatnonzero(peaks[1:] - peaks[:-1] < apart)):  # the higher of two stays
        rivals, kept = np.union1d(close, close + 1), np.ones(len(peaks), bool)
        for index in rivals[np.argsort(-padded[peaks[rivals]])]:
            if kept[index]:
                kept[np.abs(peaks - peaks[index]) < apart] = False
                kept[index] = True
        peaks = peaks[kept]
    around = peaks[:, None] + np.arange(-2, 3)
    mass = padded[around].sum(axis=1)
    return (np.vecdot(padded[around], around - 1.5) / mass)[mass > LIKELY]
