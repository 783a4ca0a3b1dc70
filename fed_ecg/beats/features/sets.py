"""One vector a beat. Features depend on the signal and the beats' times, never on a label."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fed_ecg.beats.cleaning import RATE, even_spans
from fed_ecg.beats.detection.quality import Stretch
from fed_ecg.beats.features import rhythm, shape
from fed_ecg.beats.features.gaps import excess, excess_where, leads_off, spliced
from fed_ecg.beats.features.rhythm import OWN_INTERVALS, rhythm_features
from fed_ecg.beats.features.shape import LEAD_SIZE, OFFSETS, shape_features
from fed_ecg.beats.series import intervals, mean_around, shifted, squashed
from fed_ecg.beats.storage import unload
from fed_ecg.beats.windows import WILD, cut, qrs_centres, upright_scale
from fed_ecg.parallel import one_blas_thread, streamed
from fed_ecg.recordings.recording import Floats, Integers

BLOCK_BEATS = 4000  # a patient's ordinary beat and rate are estimated anew over at most this many
CONTEXT_BEATS = 60  # either side of a beat, that its features depend on
WINDOW = np.arange(-100, 200)  # the patent's samples around the R peak, at 360 Hz


@dataclass(frozen=True)
class FeatureSet:
    rate: int  # of the cleaned signal that it takes
    leads: int  # at most; the rest need no cleaning
    columns: tuple[str, ...]
    describe: Callable[[Floats, Integers], Floats]
    likeness: Callable[[Floats], Floats]  # from features to points that lie close for like beats

    @property
    def size(self) -> int:
        return len(self.columns)

    def extract(self, cleaned: Floats, times: Floats, unreadable: Sequence[Stretch] = ()) -> Floats:
        """Return (beats, size) features of the beats at `times` seconds in a cleaned signal."""
        blocks = self.map_blocks(lambda features: features, cleaned, times, unreadable)
        return np.concatenate([np.empty((0, self.size), np.float32), *blocks])

    def map_blocks[Result](
        self,
        function: Callable[[Floats], Result],
        cleaned: Floats,
        times: Floats,
        unreadable: Sequence[Stretch],
    ) -> Iterator[Result]:
        """Yield a function of the features of each block of beats, in order."""
        lost = excess(times, unreadable)

        def block(beats: range) -> Result:
            lead_in = min(beats.start, CONTEXT_BEATS)
            around = slice(beats.start - lead_in, beats.stop + CONTEXT_BEATS)
            with one_blas_thread():
                signal, moved = spliced(cleaned, self.rate, times[around], lost[around])
                features = self._by_working_leads(signal, np.rint(moved * self.rate).astype(int))
                unload(cleaned)
                return function(features[lead_in:][: len(beats)])

        return streamed(block, even_spans(len(times), BLOCK_BEATS))

    def _by_working_leads(self, signal: Floats, positions: Integers) -> Floats:
        """Where one lead is off, describe the beats as a recording of the other lead would."""
        off = leads_off(signal, positions)
        if not off.any():
            return self.describe(signal, positions)
        features = np.empty((len(positions), self.size), np.float32)
        for leads, wanted in (([0], off[:, 1]), ([1], off[:, 0]), ([0, 1], off.sum(axis=1) == 0)):
            if wanted.any():
                shown = np.flatnonzero(~off[:, leads].any(axis=1))
                times, after_hidden = positions[shown] / self.rate, np.diff(shown, prepend=-2) > 1
                lost = excess_where(times, after_hidden)
                part, moved = spliced(signal[:, leads], self.rate, times, lost)
                described = self.describe(part, np.rint(moved * self.rate).astype(int))
                features[wanted] = described[wanted[shown]]
        return features


def _window(cleaned: Floats, positions: Integers) -> Floats:
    """The patent's 304: 300 samples of the main lead around the R peak, and 4 RR intervals."""
    windows = cut(cleaned[:, :1], positions, WINDOW)
    windows = (windows * upright_scale(np.median(windows[..., 70:130], axis=0))).clip(-WILD, WILD)
    before = intervals(positions / 360)
    overall = np.full_like(before, before.mean())
    return np.column_stack(
        [windows[:, 0], before, shifted(before, 1), mean_around(before, 5), overall]
    ).astype(np.float32)


def _relative(cleaned: Floats, positions: Integers, outlined: bool = False) -> Floats:
    """Shape in two leads, then rhythm, both against the patient's own. An absent lead is all 0."""
    centres = qrs_centres(cleaned, positions)
    timing, lateness = rhythm_features(centres / RATE)
    shapes, outlines = shape_features(cut(cleaned, centres, OFFSETS), lateness)
    columns = [_side_by_side(shapes), timing]
    if outlined:
        columns.append(_side_by_side(squashed(shape.GAIN * outlines)))
    return np.concatenate(columns, axis=1)


def _side_by_side(leads: Floats) -> Floats:
    both = leads if leads.shape[1] == 2 else np.concatenate([leads, np.zeros_like(leads)], axis=1)
    return both.reshape(len(leads), -1)


def _waves_and_timing(features: Floats) -> Floats:
    main, second = (features[:, start : start + len(OFFSETS)] for start in (0, LEAD_SIZE))
    return np.concatenate(
        [main, second, 2 * features[:, 2 * LEAD_SIZE :][:, OWN_INTERVALS]], axis=1
    )


def _of_both_leads(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(f"{lead}_{name}" for lead in ("main", "second") for name in names)


_WINDOW_COLUMNS = (
    *(f"sample_{offset:+}" for offset in WINDOW),
    *("own_interval", "next_interval", "mean_of_11_intervals", "mean_interval"),
)
_RELATIVE_COLUMNS = _of_both_leads(shape.COLUMNS) + rhythm.COLUMNS
FEATURE_SETS = {
    "window": FeatureSet(360, 1, _WINDOW_COLUMNS, _window, lambda features: features),
    "relative": FeatureSet(RATE, 2, _RELATIVE_COLUMNS, _relative, _waves_and_timing),
}
# What the rhythm network takes. Its first columns are the relative ones.
OUTLINED = replace(
    FEATURE_SETS["relative"],
    columns=_RELATIVE_COLUMNS + _of_both_leads(shape.OUTLINE_COLUMNS),
    describe=partial(_relative, outlined=True),
)
