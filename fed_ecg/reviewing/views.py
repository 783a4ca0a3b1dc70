"""What the page draws, as plain values. Their size doesn't grow with the recording's length."""

from typing import Any

import numpy as np

from fed_ecg.analysis.rules import interruptions
from fed_ecg.beats.cleaning import RATE
from fed_ecg.beats.detection.quality import readable_intervals
from fed_ecg.beats.windows import cut
from fed_ecg.recordings.recording import CLASSES, UNLABELLED, Floats, Integers, N
from fed_ecg.reports.charts import CLASS_COLOURS
from fed_ecg.reviewing.groups import MIXED, find_shapes
from fed_ecg.reviewing.session import RECENT, Session
from fed_ecg.training.labelling import is_near

Json = dict[str, Any]

COLUMNS = 1200  # in a window
COARSE = 64  # samples whose extremes are kept ready for wide windows
OVERVIEW_COLUMNS = 600
BEAT = np.arange(-63, 82)  # samples of a beat that is drawn alone
OVERLAID = 12


class Views:
    """Heights are whole numbers, with the ordinary QRS complex of the larger lead about 100."""

    def __init__(self, session: Session) -> None:
        self.session, signal = session, session.prepared.signal
        self._shapes = find_shapes(signal, session.prepared.times)
        waves = cut(signal, _spread(self._shapes.centres, 500), BEAT)
        heights = np.median(np.ptp(waves, axis=2), axis=0)
        self._gain = 100 / (np.maximum(heights, heights.max() / 2) + 1e-30)
        self._middle = np.median(waves.max(axis=2) + waves.min(axis=2), axis=0) / 2
        self._coarse = _extremes(signal, signal, COARSE)

    def recording(self) -> Json:
        recording = self.session.recording
        return {
            "name": recording.name,
            "leads": recording.leads,
            "seconds": recording.seconds,
            "colours": CLASS_COLOURS,
        }

    def state(self) -> Json:
        session = self.session
        return {
            "question": session.question,
            "counts": np.bincount(session.classes, minlength=len(CLASSES)).tolist(),
            "labelled": len(session.labels) + len(session.labels.not_beats),
            "steps": len(session.saved.steps),
            "changes": session.changes,
            "recent": RECENT,
            "settled": session.settled,
            "groups": self._groups(),
            "overview": self._overview(),
        }

    def window(self, start: float, stop: float) -> Json:
        """Return the signal, by its extremes if there is too much of it, and the beats on it."""
        session, signal = self.session, self.session.prepared.signal
        first = int(np.clip(start * RATE, 0, len(signal) - 1))
        last = int(np.clip(stop * RATE + 2, first + 1, len(signal)))
        size = -(-(last - first) // COLUMNS)
        if size <= 2:
            size, points = 1, signal[first:last]
        else:
            unit, (low, high) = (COARSE, self._coarse) if size >= COARSE else (1, (signal, signal))
            size -= size % unit
            first -= first % size  # the same columns wherever the window lies, so no flicker
            part = slice(first // unit, -(-last // unit))
            points = np.stack(_extremes(low[part], high[part], size // unit), axis=1)
        inside = np.arange(*np.searchsorted(session.times, [start - 3, stop + 3]))
        shown = inside[_thinned(session.times[inside], session.classes[inside], stop - start)]
        not_beats = session.labels.not_beats
        return {
            "start": first / RATE,
            "step": (size / 2 if size > 1 else 1) / RATE,
            "leads": self._heights(points.reshape(-1, signal.shape[1])).T.tolist(),
            "times": session.times[shown].tolist(),
            "classes": session.classes[shown].tolist(),
            "labelled": (session.given[shown] != UNLABELLED).tolist(),
            "notBeats": _spread(not_beats[(not_beats > start) & (not_beats < stop)], 500).tolist(),
            "unreadable": [s for s in session.unreadable if s.stop > start and s.start < stop][
                :200
            ],
        }

    def beat(self, time: float, move: int = 0, among: int | None = None) -> Json:
        """Describe the beat nearest to a time, or the one `move` places on, in a group or in all."""
        session = self.session
        marks = np.union1d(session.times, session.labels.not_beats)
        if among is not None and len(members := self.members(among)):
            marks = members
        if move:
            index = np.searchsorted(marks, time, "right" if move > 0 else "left") - (move < 0)
        else:
            index = np.abs(marks - time).argmin()
        time = float(marks[np.clip(index, 0, len(marks) - 1)])
        index = np.abs(session.times - time).argmin()
        is_beat = bool(session.times[index] == time)
        normal = session.times[session.classes == N]
        around = normal[max(0, np.searchsorted(normal, time) - 20) :][:40]
        between = np.diff(session.times[max(0, index - 10) : index + 11])
        others = session.times[session.times != time]
        gaps = time - others[others < time][-1:], others[others > time][:1] - time
        return {
            "time": time,
            "class": CLASSES[session.classes[index]] if is_beat else None,
            "labelled": not is_beat or bool(session.given[index] != UNLABELLED),
            "probabilities": session.probabilities(int(index)).tolist() if is_beat else [],
            "group": int(self._numbers()[index]) if is_beat else None,
            "intervals": [float(gap[0]) if len(gap) else None for gap in gaps],
            "usualInterval": float(np.median(between)) if len(between) else None,
            "waves": self._waves(np.array([time]))[0].tolist(),
            "usual": np.median(self._waves(around), axis=0).tolist() if len(around) else [],
        }

    def members(self, group: int) -> Floats:
        return self.session.times[self._numbers() == group]

    def open_members(self, group: int) -> Floats:
        """Return the beats that a label for the group reaches: not those labelled one by one."""
        steps = [step for step in self.session.saved.steps if step.label != "skip"]
        single = np.sort([step.times[0] for step in steps if len(step.times) == 1])
        members = self.members(group)
        return members if len(members) == 1 else members[~is_near(members, single)]

    def _numbers(self) -> Integers:
        return self._shapes.groups(self.session.times, self.session.classes)

    def _groups(self) -> list[Json]:
        session, numbers = self.session, self._numbers()
        groups = []
        for number in np.flatnonzero(np.bincount(numbers)).tolist():
            shape, kind = divmod(number, len(CLASSES))
            inside = numbers == number
            waves = self._waves(_spread(session.times[inside], OVERLAID))
            groups.append(
                {
                    "number": number,
                    "class": CLASSES[kind],
                    "mixed": shape == MIXED,
                    "count": int(inside.sum()),
                    "labelled": int((session.given[inside] != UNLABELLED).sum()),
                    "waves": waves[:, 0, ::2].tolist(),
                }
            )
        return sorted(groups, key=lambda g: (g["mixed"], CLASSES.index(g["class"]), -g["count"]))

    def _overview(self) -> Json:
        """Return the heart rate, and where the beats that aren't N lie."""
        session, seconds = self.session, self.session.recording.seconds
        between = readable_intervals(
            session.times, interruptions(session.unreadable, session.episodes)
        )
        known = np.isfinite(between)
        width = max(5, seconds / OVERVIEW_COLUMNS)
        column = (session.times[known] // width).astype(int)
        beats, total = np.bincount(column), np.bincount(column, between[known])
        shown = _thinned(session.times, session.classes, 2 * seconds)
        shown = shown[session.classes[shown] != N]
        return {
            "step": width,
            "rates": [round(60 * n / t) if n else None for n, t in zip(beats, total, strict=True)],
            "times": session.times[shown].round(2).tolist(),
            "classes": session.classes[shown].tolist(),
        }

    def _waves(self, times: Floats) -> Integers:
        waves = cut(self.session.prepared.signal, self._shapes.centred(times), BEAT)
        waves -= np.median(waves, axis=2, keepdims=True)
        return self._heights(waves.swapaxes(1, 2)).swapaxes(1, 2)

    def _heights(self, samples: Floats) -> Integers:
        return np.rint((samples - self._middle) * self._gain).astype(int)


def _extremes(low: Floats, high: Floats, size: int) -> tuple[Floats, Floats]:
    starts = np.arange(0, len(low), size)
    return np.minimum.reduceat(low, starts), np.maximum.reduceat(high, starts)


def _thinned(times: Floats, classes: Integers, seconds: float) -> Integers:
    """Return the index of one beat of each class in each sliver of a window."""
    slivers = (times * (COLUMNS / seconds)).astype(int)
    return np.sort(np.unique(slivers * len(CLASSES) + classes, return_index=True)[1])


def _spread(values: Floats, count: int) -> Floats:
    return values[:: max(1, -(-len(values) // count))]
