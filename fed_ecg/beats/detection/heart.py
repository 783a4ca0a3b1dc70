"""What the latest beats were like. Only against them does a heart that has stopped show as such.

The network scales each lead by its own level, so in the end it takes any quiet for noise, and lone
P waves for beats.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from fed_ecg.recordings.recording import Floats

REMEMBERED = 15  # beats
RECURS_WITHIN = 3  # detections
WAVE = np.arange(-14, 66)  # cleaned samples of a beat's QRS complex and T wave
QRS = slice(0, 29)  # within WAVE
FAINT = 0.2  # of the latest beats' steepness; P waves stay below it
ALIKE = 0.85  # the correlation by which a faint beat is the same beat at a lower gain
MANY = 0.4  # of the latest beats: a P wave may well look like a few ventricular ones
NARROW = 7  # samples (39 ms) above half its height. No P wave is as narrow


class Sightings(NamedTuple):
    """Detections, one a row."""

    frames: Floats
    waves: Floats  # (detections, leads, WAVE)
    levels: Floats  # (detections, leads): the signal's RMS around it
    hums: Floats  # (detections, leads): the RMS of the mains hum
    clear: NDArray[np.bool_]  # whether the network saw no noise around it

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
        self._beats = Sightings(np.array([-np.inf]), waves, nothing, nothing, np.array([True]))
        self._previous = waves.repeat(RECURS_WITHIN, axis=0)

    def admit(self, seen: Sightings) -> NDArray[np.bool_]:
        """Return which of the next detections are beats, and remember those."""
        self._beats = self._beats.rows(slice(-2 * REMEMBERED, None))
        is_beat, steepness, done = np.ones(len(seen.frames), bool), _steepness(seen.waves), 0
        waves = np.concatenate([self._previous, seen.waves])
        earlier = np.stack([waves[shift:][: len(is_beat)] for shift in range(RECURS_WITHIN)])
        is_sound = seen.clear & _are_alike(seen.waves, earlier).any(axis=(0, 2))
        self._previous = waves[-RECURS_WITHIN:]
        while done < len(is_beat):
            latest = self._beats.waves[-REMEMBERED:]
            # All up to the first that could be faint are beats. That one needs a closer look.
            steepest = np.maximum.accumulate(np.r_[_steepness(latest), steepness[done:]])
            doubtful = steepness[done:] <= FAINT * steepest[len(latest) - 1 : -1]
            if doubtful[0]:
                is_beat[done] = _is_beat(seen.waves[done], seen.clear[done], latest)
            stop = done + max(1, int(np.argmax([*doubtful, True])))
            rows = done + np.flatnonzero((is_beat & is_sound)[done:stop])
            self._beats, done = self._beats.then(seen.rows(rows)), stop
        return is_beat

    def recall(self, frames: np.ndarray) -> tuple[Floats, Floats]:
        """Return the level and the hum (leads, frames) at the beats before each of recent frames."""
        latest = (self._beats.frames.searchsorted(frames, "right") - 1).clip(0)
        measures = np.stack([self._beats.levels.T, self._beats.hums.T])
        padded = np.pad(measures, ((0, 0), (0, 0), (REMEMBERED - 1, 0)), "reflect")
        medians = np.sort(sliding_window_view(padded, REMEMBERED, axis=2))[..., REMEMBERED // 2]
        levels, hums = medians[..., latest]
        return levels, hums


def _is_beat(wave: Floats, clear: bool, latest: Floats) -> bool:
    """A faint wave is a beat only if it has the shape of many of the latest, or is narrow."""
    if _steepness(wave) > FAINT * np.median(_steepness(latest)):
        return True
    slope, slopes = np.diff(wave[..., QRS]), np.diff(latest[..., QRS])
    alike = (_are_alike(wave, latest) & _are_alike(slope, slopes)).any(axis=1)
    heights = np.linalg.norm(wave[:, QRS] - np.median(wave, axis=1, keepdims=True), axis=0)
    is_narrow = (heights > heights.max() / 2).sum() <= NARROW
    return bool(alike.mean() > MANY or (clear and is_narrow))


def _are_alike(wave: Floats, others: Floats) -> NDArray[np.bool_]:
    wave, others = (each - each.mean(axis=-1, keepdims=True) for each in (wave, others))
    lengths = np.linalg.norm(wave, axis=-1) * np.linalg.norm(others, axis=-1)
    return np.vecdot(wave, others) > ALIKE * lengths


def _steepness(waves: Floats) -> Floats:
    return np.abs(np.diff(waves[..., QRS])).max(axis=(-2, -1))
