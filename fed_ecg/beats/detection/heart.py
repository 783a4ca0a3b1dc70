"""What the latest beats were like. Only against them does a heart that has stopped show as such.

The network scales each lead by its own level, so in the end it takes any quiet for noise, and lone
P waves for beats.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fed_ecg.beats.detection.quality import hum_samples, mains_hum
from fed_ecg.beats.series import median, running_median
from fed_ecg.recordings.recording import Floats, Integers

REMEMBERED = 15  # beats
RECURS_WITHIN = 3  # detections
WAVE = np.arange(-14, 66)  # cleaned samples of a beat's QRS complex and T wave
QRS = slice(0, 29)  # within WAVE
FAINT = 0.2  # of the latest beats' height in their larger lead; P waves stay below it
UNCHANGED = 0.6  # of that in a lead's own; then it is the other lead that has failed
ALIKE = 0.85  # the correlation by which a faint beat is the same beat at a lower gain
MANY = 0.4  # of the latest beats: a P wave may well look like a few ventricular ones
NARROW = 7  # samples (39 ms) above half its height. No P wave is as narrow


class Sightings(NamedTuple):
    """Detections, one a row."""

    frames: Floats
    waves: Floats  # (detections, leads, WAVE)
    levels: Floats  # (detections, leads): the signal's RMS around it
    heights: Floats  # (detections, leads)
    samples: Floats  # from `hum_samples`; their hum is measured only once a heart falls silent

    def rows(self, rows: slice | np.ndarray) -> Sightings:
        return Sightings._make(column[rows] for column in self)

    def then(self, later: Sightings) -> Sightings:
        return Sightings._make(map(np.concatenate, zip(self, later, strict=True)))


class Heart:
    """Remembers the latest beats, for as long as no others come.

    Only clear ones whose shape recurs count, since the beats after an artefact would look faint.
    """

    def __init__(self, fs: float, leads: int) -> None:
        self._fs = fs
        nothing = np.zeros(
            (1, leads), np.float32
        )  # before the first beat, nothing is faint or quiet
        waves = np.zeros((1, leads, len(WAVE)), np.float32)
        samples = hum_samples(nothing, fs, np.zeros(1, int))
        self._beats = Sightings(np.array([-np.inf]), waves, nothing, nothing, samples)
        self._previous: Floats = waves.repeat(RECURS_WITHIN, axis=0)

    def admit(self, seen: Sightings, clear: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Return which of the next detections are beats. `clear` ones have no noise before them."""
        self._beats = self._beats.rows(slice(-2 * REMEMBERED, None))
        is_sound = clear & self._recur(seen.waves)
        is_beat, heights, done = np.ones(len(clear), bool), seen.heights.max(axis=1), 0
        while done < len(is_beat):
            # All up to the first that could be faint are beats. That one needs a closer look.
            highest = np.maximum.accumulate(np.concatenate([[self._highest], heights[done:-1]]))
            doubtful = (heights[done:] <= FAINT * highest).tolist()
            if doubtful[0]:
                latest = self._beats.waves[-REMEMBERED:]
                is_beat[done] = _is_beat(seen.waves[done], clear[done], latest)
            stop = done + max(1, [*doubtful, True].index(True))
            rows = done + (is_beat & is_sound)[done:stop].nonzero()[0]
            self._beats, done = self._beats.then(seen.rows(rows)), stop
        return is_beat

    def doubts(self, wave: Floats) -> bool:
        """Tell whether a wave is so faint that `admit` would take a closer look."""
        return bool(qrs_heights(wave).max() <= FAINT * self._highest)

    def level(self, frames: Integers) -> Floats:
        """Return the level (leads, frames) of the beats before each of some recent frames."""
        return self._recall(self._beats.levels, frames)

    def hum_and_height(self, frames: Integers) -> tuple[Floats, Floats]:
        """As `level`, for the RMS of their mains hum and for their height."""
        hums, _ = mains_hum(self._beats.samples, self._fs)
        return self._recall(hums, frames), self._recall(self._beats.heights, frames)

    @property
    def _highest(self) -> float:
        return float(self._beats.heights[-REMEMBERED:].max())

    def _recall(self, measures: Floats, frames: Integers) -> Floats:
        latest = np.maximum(self._beats.frames.searchsorted(frames, "right") - 1, 0)
        return running_median(measures.T, REMEMBERED - 1, 0)[:, latest]

    def _recur(self, waves: Floats) -> NDArray[np.bool_]:
        """Tell which of the next waves are like one of those just before them, in any lead."""
        shapes = np.concatenate([self._previous, _shapes(waves)])
        later, self._previous = shapes[RECURS_WITHIN:], shapes[-RECURS_WITHIN:]
        earlier = shapes[np.arange(len(later)) + np.arange(RECURS_WITHIN)[:, None]]
        return (np.vecdot(earlier, later) > ALIKE).any(axis=(0, 2))


def qrs_heights(waves: Floats) -> Floats:
    return waves[..., QRS].max(axis=-1) - waves[..., QRS].min(axis=-1)


def _is_beat(wave: Floats, clear: bool, latest: Floats) -> bool:
    """A faint wave is a beat only if it has the shape of many of the latest, or is narrow."""
    heights, earlier = qrs_heights(wave), qrs_heights(latest)
    usual = np.minimum(
        median(earlier), earlier[-RECURS_WITHIN:].max(axis=0)
    )  # a new gain counts soon
    if heights.max() > FAINT * usual.max() or (heights > UNCHANGED * usual).any():
        return True
    slope, slopes = np.diff(wave[..., QRS]), np.diff(latest[..., QRS])
    alike = (_are_alike(wave, latest) & _are_alike(slope, slopes)).any(axis=1)
    sizes = np.linalg.norm(wave[:, QRS] - np.median(wave, axis=1, keepdims=True), axis=0)
    is_narrow = (sizes > sizes.max() / 2).sum() <= NARROW
    return bool(alike.mean() > MANY or (clear and is_narrow))


def _are_alike(wave: Floats, others: Floats) -> NDArray[np.bool_]:
    return np.vecdot(_shapes(wave), _shapes(others)) > ALIKE


def _shapes(waves: Floats) -> Floats:
    """Centre each wave and scale it to length 1, so that a product of two is their correlation."""
    waves = waves - np.einsum("...i->...", waves, dtype=float)[..., None] / waves.shape[-1]
    return waves / (np.sqrt(np.vecdot(waves, waves))[..., None] + 1e-150)
