"""One vector a beat. Features depend on the signal and the beats' times, never on a label."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fed_ecg.beats.cleaning import RATE
from fed_ecg.beats.detection.quality import Stretch
from fed_ecg.beats.features.gaps import excess, leads_off, spliced
from fed_ecg.beats.features.rhythm import OWN_INTERVALS, RHYTHM_SIZE, rhythm_features
from fed_ecg.beats.features.shape import LEAD_SIZE, OFFSETS, shape_features
from fed_ecg.beats.series import intervals, mean_around, shifted
from fed_ecg.beats.windows import cut, qrs_centres, upright_scale
from fed_ecg.recordings.recording import Floats, Integers

BLOCK_BEATS = 4000  # a patient's ordinary beat and rate are estimated anew over at most this many
CONTEXT_BEATS = 60  # either side of a beat, that its features depend on


@dataclass(frozen=True)
class FeatureSet:
    rate: int  # of the cleaned signal that it takes
    leads: int  # at most; the rest need no cleaning
    size: int
    describe: Callable[[Floats, Integers], Floats]
    likeness: Callable[[Floats], Floats]  # from features to points that lie close for like beats

    def extract(self, cleaned: Floats, times: Floats, unreadable: Sequence[Stretch] = ()) -> Floats:
        """Return (beats, size) features of the beats at `times` seconds in a cleaned signal."""
        nothing = np.empty((0, self.size), np.float32)
        return np.concatenate([nothing, *self.blocks(cleaned, times, unreadable)])

    def blocks(
        self, cleaned: Floats, times: Floats, unreadable: Sequence[Stretch]
    ) -> Iterator[Floats]:
        """Yield the same in order, a block of beats at a time."""
        lost, count = excess(times, unreadable), -(-len(times) // BLOCK_BEATS)
        for index in range(count):
            start, stop = index * len(times) // count, (index + 1) * len(times) // count
            lead_in = min(start, CONTEXT_BEATS)
            around = slice(start - lead_in, stop + CONTEXT_BEATS)
            signal, moved = spliced(cleaned, self.rate, times[around], lost[around])
            features = self._by_working_leads(signal, np.rint(moved * self.rate).astype(int))
            yield features[lead_in:][: stop - start].astype(np.float32)

    def _by_working_leads(self, signal: Floats, positions: Integers) -> Floats:
        """Where one lead is off, describe the beats as a recording of the other lead would."""
        off = leads_off(signal, positions)
        if not off.any():
            return self.describe(signal, positions)
        features = np.empty((len(positions), self.size), np.float32)
        for leads, wanted in (([0], off[:, 1]), ([1], off[:, 0]), ([0, 1], off.sum(axis=1) == 0)):
            if wanted.any():
                shown = np.flatnonzero(~off[:, leads].any(axis=1))
                times, hidden = (
                    positions[shown] / self.rate,
                    np.delete(positions, shown) / self.rate,
                )
                gaps = [Stretch(time, time + 0.01, "flat") for time in hidden]
                part, moved = spliced(signal[:, leads], self.rate, times, excess(times, gaps))
                described = self.describe(part, np.rint(moved * self.rate).astype(int))
                features[wanted] = described[wanted[shown]]
        return features


def _window(cleaned: Floats, positions: Integers) -> Floats:
    """The patent's 304: 300 samples of the main lead around the R peak, and 4 RR intervals."""
    windows = cut(cleaned[:, :1], positions, np.arange(-100, 200))
    windows *= upright_scale(np.median(windows[..., 70:130], axis=0))
    before = intervals(positions / 360)
    overall = np.full_like(before, before.mean())
    return np.column_stack(
        [windows[:, 0], before, shifted(before, 1), mean_around(before, 5), overall]
    )


def _relative(cleaned: Floats, positions: Integers) -> Floats:
    """Shape in two leads, then rhythm, both against the patient's own. An absent lead is all 0."""
    centres = qrs_centres(cleaned, positions)
    rhythm, lateness = rhythm_features(centres / RATE)
    shape = shape_features(cut(cleaned, centres, OFFSETS), lateness).reshape(len(centres), -1)
    return np.hstack([np.pad(shape, ((0, 0), (0, 2 * LEAD_SIZE - shape.shape[1]))), rhythm])


def _waves_and_timing(features: Floats) -> Floats:
    main, second, rhythm = np.split(features, [LEAD_SIZE, 2 * LEAD_SIZE], axis=1)
    return np.hstack(
        [main[:, : len(OFFSETS)], second[:, : len(OFFSETS)], 2 * rhythm[:, OWN_INTERVALS]]
    )


FEATURE_SETS = {
    "window": FeatureSet(360, 1, 304, _window, lambda features: features),
    "relative": FeatureSet(RATE, 2, 2 * LEAD_SIZE + RHYTHM_SIZE, _relative, _waves_and_timing),
}
