"""Stretches of a recording that cannot be read."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from fed_ecg.beats.cleaning import RATE
from fed_ecg.beats.series import running_max, running_mean, running_min
from fed_ecg.beats.windows import cut
from fed_ecg.recordings.recording import Floats, Integers

FRAME = 8  # cleaned samples; beats and faults are judged a frame (44 ms) at a time
FRAME_RATE = RATE / FRAME
SECOND = 23  # frames; odd, so that a window has a centre
PINNED_SHARE = 0.4  # of a second at the rail; clipped R peaks alone stay readable
HELD = 2.5  # counts of the converter between the extremes of a value that is held within one
HELD_SECONDS = 1
LEAD_IN = 0.2  # seconds before a frame, from which hum and a held value are judged
MAINS = (50, 60)  # Hz
HUM_SECONDS = 0.4  # whole cycles of both
LULL = 6  # seconds

Reason = Literal["flat", "missing", "clipped", "noisy"]
READABLE, NOISY, CLIPPED, FLAT, MISSING = range(5)  # a frame's state, from best to worst
REASONS: dict[int, Reason] = {NOISY: "noisy", CLIPPED: "clipped", FLAT: "flat", MISSING: "missing"}
STATES = {reason: state for state, reason in REASONS.items()}


class Stretch(NamedTuple):
    """An unreadable part of a recording, in seconds from its start."""

    start: float
    stop: float
    reason: Reason


def first_sample(frame: int | Integers, fs: float) -> Integers:
    """Return the raw sample with which a frame begins."""
    return np.floor(np.multiply(frame, fs) / FRAME_RATE).astype(np.int64)


def lead_states(raw: Floats, fs: float, frames: range) -> Integers:
    """Return the state (leads, frames) of raw samples that begin with the first of `frames`."""
    edges = first_sample(np.arange(frames.start, frames.stop), fs)
    edges = np.minimum(edges - edges[0], len(raw) - 1)
    leads = np.ascontiguousarray(raw.T)
    states = np.zeros((len(leads), len(edges)), np.int8)
    first, second, third = (leads.take(edges + i, axis=1, mode="clip") for i in range(3))
    may_be_constant = ~((abs(second - first) > 0) | (abs(third - first) > 0))
    half, recent = (SECOND // 2, SECOND // 2), (3 * SECOND, SECOND - 1)
    if np.isfinite(first).all() and running_mean(may_be_constant, *half).max() < PINNED_SHARE:
        return states  # mostly the first samples of the frames already rule out every fault

    low, high = (each.reduceat(leads, edges, axis=1) for each in (np.fmin, np.fmax))
    missing = ~np.isfinite(low)
    constant = (low == high) & ~missing
    low, high = np.where(missing, np.inf, low), np.where(missing, -np.inf, high)
    at_rail = (low == running_min(low, *recent)) | (high == running_max(high, *recent))
    pinned = running_mean(constant & at_rail, *half) > PINNED_SHARE
    flat = running_max(running_min(low, *half) == running_max(high, *half), *half)
    states[pinned & (running_max(flat, *half) == 0)] = CLIPPED
    if len(clipped := np.flatnonzero(states.any(axis=0))):  # a value that flickers is at no rail
        flickers = np.isfinite(held_span(raw, fs, clipped).T) & (states[:, clipped] == CLIPPED)
        flat[:, clipped] += flickers
    states[flat > 0] = FLAT
    states[missing] = MISSING
    return states


def held_span(raw: Floats, fs: float, frames: Integers) -> Floats:
    """Return, by frame and lead, the range of a value that is held within one count; else infinity."""
    samples = _around(raw, fs, frames, round(HELD_SECONDS * fs))
    steps = np.abs(np.diff(samples))
    count = steps.min(axis=2, where=steps > 0, initial=np.inf)  # at most
    span = np.ptp(samples, axis=2)
    return np.where(span <= HELD * count, span, np.inf)


def hum_samples(raw: Floats, fs: float, frames: Integers) -> Floats:
    """Return the (frames, leads, samples) of `raw` in which the hum at some frames is measured."""
    return _around(raw, fs, frames, len(_tones(fs)) + 1)


def mains_hum(samples: Floats, fs: float) -> tuple[Floats, Floats]:
    """Return the RMS of the hum in `hum_samples`, and its share of the power, by frame and lead."""
    tones = _tones(fs)
    size = len(tones)
    slopes = np.subtract(samples[..., 1:], samples[..., :-1], dtype=float)
    slopes[np.isnan(slopes)] = 0
    parts = np.square(slopes.reshape(-1, size) @ tones).reshape(*samples.shape[:2], 2, 2)
    power, total = 2 * parts.sum(axis=2).max(axis=2), size * np.vecdot(slopes, slopes)
    return np.sqrt(power) / size, power / (total + 1e-300)


def _around(raw: Floats, fs: float, frames: Integers, size: int) -> Floats:
    """Return (frames, leads, size) samples, from just before each frame on."""
    starts = np.minimum(first_sample(frames, fs) - round(LEAD_IN * fs), len(raw) - size)
    return cut(raw, np.maximum(starts, 0), np.arange(size))


@lru_cache(8)
def _tones(fs: float) -> Floats:
    phases = 2 * np.pi * np.outer(np.arange(round(HUM_SECONDS * fs)) / fs, MAINS)
    return np.hstack([np.cos(phases), np.sin(phases)])


def stretches_of(states: Integers, first: int, seconds: float) -> list[Stretch]:
    """Turn the states of the frames from `first` on into stretches that end by `seconds`."""
    if not states.any():
        return []
    edges = np.flatnonzero(np.diff(states, prepend=-1, append=-1)).tolist()
    return [
        Stretch(
            (first + a) / FRAME_RATE, min((first + b) / FRAME_RATE, seconds), REASONS[states[a]]
        )
        for a, b in pairwise(edges)
        if states[a] != READABLE
    ]


def joined(stretches: Iterable[Stretch]) -> list[Stretch]:
    """Join ascending stretches that touch and have the same reason."""
    result: list[Stretch] = []
    for stretch in stretches:
        if result and (result[-1].stop, result[-1].reason) == (stretch.start, stretch.reason):
            stretch = stretch._replace(start=result.pop().start)
        result.append(stretch)
    return result


def without_lulls(stretches: list[Stretch]) -> list[Stretch]:
    """Close short gaps between much longer noisy stretches: what beats there is likely noise."""
    result = stretches[:1]
    for stretch in stretches[1:]:
        before = result[-1]
        lull = stretch.start - before.stop
        is_brief = lull < min(LULL, (stretch.stop - before.start) / 8)
        if is_brief and before.reason == stretch.reason == "noisy":
            stretch = stretch._replace(start=result.pop().start)
        result.append(stretch)
    return result


def lost_edges(unreadable: Sequence[Stretch]) -> Floats:
    """Return the times at which the signal is lost and comes back. Under noise it is still there."""
    return np.ravel([stretch[:2] for stretch in unreadable if stretch.reason != "noisy"])


def readable_intervals(
    times: Floats, unreadable: Sequence[Stretch | tuple[float, float]]
) -> Floats:
    """Return each beat's seconds since the one before: NaN if any of them were unreadable."""
    lost = np.diff(unreadable_before(times, unreadable), prepend=0)
    return np.where(lost > 0, np.nan, np.diff(times, prepend=np.nan))


def unreadable_before(times: Floats, unreadable: Sequence[Stretch | tuple[float, float]]) -> Floats:
    """Return the unreadable seconds up to each time."""
    bounds = np.array([(0, 0), *(stretch[:2] for stretch in unreadable)], float)
    totals = np.cumsum(bounds[:, 1] - bounds[:, 0])
    return np.interp(times, bounds.ravel(), np.append(0, np.repeat(totals, 2)[:-1]))
