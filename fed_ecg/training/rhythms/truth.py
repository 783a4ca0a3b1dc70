"""What labels allow each beat and tick to be. A label of any kind rules some answers out."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fed_ecg.model.rhythms import Kind, Rhythm, Wave
from fed_ecg.recordings.recording import NOT_A_BEAT, Cover, F, Floats, Labels, Q, V

Mask = NDArray[np.bool_]
Allowed = tuple[Sequence[int], Sequence[int], Sequence[int]]  # kinds, rhythms and waves

ALARM_SECONDS = 15  # before an alarm, in which its cause lies
VT_INTERVAL = 0.6  # seconds, at most
QRS_SECONDS = 0.15  # by which a run's waves reach beyond its first and last beat

_UNPACED = [kind for kind in Kind if kind is not Kind.PACED]
_NARROW = [Rhythm.OTHER, Rhythm.AF]
IN_RHYTHM: dict[str, Allowed] = {
    "other": ([*Kind], [Rhythm.OTHER], [Wave.OTHER]),
    "AF": ([kind for kind in Kind if kind is not Kind.S], [Rhythm.AF], [Wave.OTHER]),
    "SVT": ([Kind.N, Kind.S, Kind.ARTEFACT], [Rhythm.OTHER], [Wave.OTHER]),
    "VT": ([Kind.V, Kind.F], [Rhythm.VENTRICULAR], [Wave.VT]),
    "VF": ([Kind.V, Kind.ARTEFACT], [Rhythm.VENTRICULAR], [Wave.VF]),
    "asystole": ([*Kind], [Rhythm.OTHER], [Wave.OTHER]),
    "paced": ([*Kind], _NARROW, [Wave.OTHER]),
    "noise": ([*Kind], _NARROW, [Wave.OTHER]),
}
WITH_FINDING: dict[str, Allowed] = {
    "normal": ([Kind.N, Kind.ARTEFACT], [Rhythm.OTHER], [Wave.OTHER]),
    "AF": ([Kind.N, Kind.V, Kind.ARTEFACT], [Rhythm.AF], [Wave.OTHER]),
    "other": (_UNPACED, [Rhythm.OTHER, Rhythm.VENTRICULAR], [Wave.OTHER, Wave.VT]),
    "noisy": ([Kind.N, Kind.S, Kind.ARTEFACT], _NARROW, [Wave.OTHER]),
}
_NOT_VENTRICULAR: Allowed = ([*Kind], _NARROW, [Wave.OTHER])
_NOT_VF: Allowed = ([*Kind], [*Rhythm], [Wave.OTHER, Wave.VT])
_ANYTHING: Allowed = ([*Kind], [*Rhythm], [*Wave])


def allowed(labels: Labels, times: Floats) -> tuple[Mask, Mask, Mask]:
    """Return, for a beat or tick at each time, the kinds, the rhythms and the waves that it may be."""
    masks = [np.ones((len(times), len(each)), bool) for each in (Kind, Rhythm, Wave)]

    def allow(start: float, stop: float, answers: Allowed) -> None:
        rows = slice(*times.searchsorted([start, stop]))
        for mask, some in zip(masks, answers, strict=True):
            mask[rows] = _only(some, mask.shape[1])

    if labels.finding:
        allow(0, np.inf, WITH_FINDING[labels.finding])
    if alarm := labels.alarm:
        is_fast = alarm.rhythm in ("VF", "extreme tachycardia")
        answers = _NOT_VF if is_fast else _NOT_VENTRICULAR
        if alarm.is_true and alarm.rhythm in ("VT", "VF"):
            answers = _NOT_VF if alarm.rhythm == "VT" else _ANYTHING
        allow(alarm.time_s - ALARM_SECONDS, alarm.time_s, answers)
    if has_beats := labels.cover is Cover.RECORDING and labels.known.any():
        known = labels.times[labels.known]
        allow(known[0] - 1, known[-1] + 1, _NOT_VENTRICULAR)
    for start, stop, rhythm in labels.rhythms:
        if stop > times[0] and start <= times[-1]:
            allow(start, stop, IN_RHYTHM[rhythm])
    if has_beats:
        for first, last in _ventricular_runs(labels):
            allow(first - QRS_SECONDS, last + QRS_SECONDS, IN_RHYTHM["VT"])
    kinds, rhythms, waves = masks
    if labels.known.any():
        _allow_beats(kinds, labels, times)
    return kinds, rhythms, waves


def before_true_alarm(labels: Labels, times: Floats) -> Mask:
    """Tell the times of which at least one is in VT or VF."""
    if (alarm := labels.alarm) and alarm.is_true and alarm.rhythm in ("VT", "VF"):
        return (times > alarm.time_s - ALARM_SECONDS) & (times <= alarm.time_s)
    return np.zeros(len(times), bool)


def _allow_beats(kinds: Mask, labels: Labels, times: Floats) -> None:
    classes = labels.classes_at(times)
    is_paced = any(each.rhythm == "paced" for each in labels.rhythms)  # else Q is "unknown"
    kind_of = {each: Kind(each) for each in range(Q)} | ({Q: Kind.PACED} if is_paced else {})
    if labels.cover is Cover.RECORDING and labels.known.all():
        kind_of[NOT_A_BEAT] = Kind.ARTEFACT
    for label, kind in kind_of.items():
        kinds[classes == label] = _only([kind], len(Kind))


def _ventricular_runs(labels: Labels) -> Floats:
    """Return the first and last time of each three or more fast V beats in a row."""
    wide = np.isin(labels.classes, (V, F))
    linked = wide[1:] & wide[:-1] & (np.diff(labels.times) < VT_INTERVAL)
    if not linked.any():
        return np.empty((0, 2))
    edges = np.flatnonzero(np.diff(linked, prepend=False, append=False)).reshape(-1, 2)
    return labels.times[edges[edges[:, 1] - edges[:, 0] >= 2]]


def _only(answers: Sequence[int], count: int) -> Mask:
    return np.bincount(answers, minlength=count) > 0
