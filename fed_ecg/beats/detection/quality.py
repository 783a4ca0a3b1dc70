"""Stretches of a recording that cannot be read."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d, uniform_filter1d

from fed_ecg.beats.cleaning import RATE
from fed_ecg.beats.windows import cut
from fed_ecg.recordings.recording import Floats, Integers

FRAME = 8  # cleaned samples; beats and faults are judged a frame (44 ms) at a time
FRAME_RATE = RATE / FRAME
SECOND = 23  # frames; odd, so that a window has a centre
PINNED_SHARE = 0.4  # of a second at the rail; clipped R peaks alone stay readable
HELD = 2.5  # counts of the converter between the extremes of a value that is held within one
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
    low, high = (np.stack([f.reduceat(lead, edges) for lead in raw.T]) for f in (np.fmin, np.fmax))
    missing = ~np.isfinite(low)
    states = np.where(missing, MISSING, READABLE).astype(np.int8)
    constant = (low == high) & ~missing
    steps = np.abs(np.diff(raw.T, append=raw.T[:, -1:]))
    count = np.minimum.reduceat(np.where(steps > 0, steps, np.inf), edges, axis=1)  # at most
    if (high - low <= HELD * count).sum() < PINNED_SHARE * SECOND:
        return states

    low, high = np.where(missing, np.inf, low), np.where(missing, -np.inf, high)
    recent = {"size": 4 * SECOND, "origin": SECOND}  # 3 s back, 1 s ahead
    at_rail = (low == minimum_filter1d(low, **recent)) | (high == maximum_filter1d(high, **recent))
    pinned = uniform_filter1d(constant & at_rail, SECOND, output=float) > PINNED_SHARE
    span = maximum_filter1d(high, SECOND) - minimum_filter1d(low, SECOND)
    held = span <= HELD * minimum_filter1d(np.where(missing, 0, count), SECOND)
    flat = maximum_filter1d(held, SECOND)
    states[pinned & ~missing & (~maximum_filter1d(flat, SECOND))] = CLIPPED
    states[flat & ~missing] = FLAT
    return states


def mains_hum(raw: Floats, fs: float, frames: Integers) -> tuple[Floats, Floats]:
    """Return the hum's RMS around some frames of `raw`, and its share of the power, by lead."""
    cycle = np.arange(round(HUM_SECONDS * fs))
    starts = (first_sample(frames, fs) - len(cycle) // 2).clip(0, max(0, len(raw) - len(cycle)))
    slopes = np.nan_to_num(np.diff(cut(raw, starts, np.r_[cycle, len(cycle)]).astype(float)))
    phases = 2 * np.pi * np.outer(cycle / fs, MAINS)
    power = 2 * ((slopes @ np.cos(phases)) ** 2 + (slopes @ np.sin(phases)) ** 2).max(axis=2)
    total = len(cycle) * np.vecdot(slopes, slopes)
    return np.sqrt(power) / len(cycle), power / np.where(total > 0, total, 1)


def stretches_of(states: Integers, first: int, seconds: float) -> list[Stretch]:
    """Turn the states of the frames from `first` on into stretches that end by `seconds`."""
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


def readable_intervals(times: Floats, unreadable: Sequence[Stretch]) -> Floats:
    """Return each beat's seconds since the one before: NaN if any of them were unreadable."""
    lost = np.diff(unreadable_before(times, unreadable), prepend=0)
    return np.where(lost > 0, np.nan, np.diff(times, prepend=np.nan))


def unreadable_before(times: Floats, unreadable: Sequence[Stretch]) -> Floats:
    """Return the unreadable seconds up to each time."""
    bounds = np.array([(0, 0), *(stretch[:2] for stretch in unreadable)], float)
    totals = np.cumsum(bounds[:, 1] - bounds[:, 0])
    return np.interp(times, bounds.ravel(), np.append(0, np.repeat(totals, 2)[:-1]))
