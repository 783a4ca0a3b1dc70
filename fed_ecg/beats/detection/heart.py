"""What the latest beats were like. Only against them does a heart that has stopped show as such.

The network scales each lead by its own level, so in the end it takes any quiet for noise, and lone
P waves for beats.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fed_ecg.beats.series import median, running_median
from fed_ecg.recordings.recording import Floats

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
    hums: Floats  # (detections, leads): the RMS of the mains hum

    def rows(self, rows: slice | np.ndarray) -> "Sightings":
        return Sightings._make(column[rows] for column in self)

    def then(self, later: "Sightings") -> "Sightings":
        return Sightings._make(map(np.concatenate, zip(self, later, strict=True)))


class Heart:
    """Remembers the latest beats, for as long as no others come.

    Only clear ones whose shape recurs count, since the beats after an artefact would look faint.
    """

    def __init__(self, leads: int) -> None:
        nothing = np.zeros((1, leads))  # before the first beat, nothing is faint or quiet
        waves = np.zeros((1, leads, len(WAVE)))
        self._beats = Sightings(np.array([-np.inf]), waves, nothing, nothing)
        self._previous: Floats = waves.repeat(RECURS_WITHIN, axis=0)

    def admit(self, seen: Sightings, clear: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Return which of the next detections are beats. `clear` ones have no noise before them."""
        self._beats = self._beats.rows(slice(-2 * REMEMBERED, None))
        is_beat, heights, done = np.ones(len(seen.frames), bool), _heights(seen.waves), 0
        shapes = np.concatenate([self._previous, _shapes(seen.waves)])
        later, self._previous = shapes[RECURS_WITHIN:], shapes[-RECURS_WITHIN:]
        likeness = [
            np.vecdot(shapes[shift:][: len(later)], later) for shift in range(RECURS_WITHIN)
        ]
        is_sound = clear & (np.array(likeness) > ALIKE).any(axis=(0, 2))
        while done < len(is_beat):
            latest = self._beats.waves[-REMEMBERED:]
            # All up to the first that could be faint are beats. That one needs a closer look.
            highest = np.maximum.accumulate(
                np.append(_heights(latest).max(), heights[done:].max(1))
            )
            doubtful = heights[done:].max(axis=1) <= FAINT * highest[:-1]
            if doubtful[0]:
                is_beat[done] = _is_beat(seen.waves[done], clear[done], latest)
            stop = done + max(1, int(np.argmax([*doubtful, True])))
            rows = done + np.flatnonzero((is_beat & is_sound)[done:stop])
            self._beats, done = self._beats.then(seen.rows(rows)), stop
        return is_beat

    def recall(self, first: int, count: int) -> Floats:
        """Return the level, hum and height (leads, frames) of the beats before each recent frame."""
        beats = self._beats
        latest = (beats.frames.searchsorted(first + np.arange(count), "right") - 1).clip(0)
        measures = np.array([beats.levels.T, beats.hums.T, _heights(beats.waves).T])
        return running_median(measures, REMEMBERED - 1, 0)[..., latest]


def _is_beat(wave: Floats, clear: bool, latest: Floats) -> bool:
    """A faint wave is a beat only if it has the shape of many of the latest, or is narrow."""
    heights, earlier = _heights(wave), _heights(latest)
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


def _heights(waves: Floats) -> Floats:
    return np.ptp(waves[..., QRS], axis=-1)
