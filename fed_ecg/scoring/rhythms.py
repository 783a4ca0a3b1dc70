"""Found rhythms against reference ones: episodes, the findings of strips, and alarms."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fed_ecg.analysis.episodes import BRADYCARDIA, TACHYCARDIA, Episode
from fed_ecg.scoring.ec57 import rates

TICKS = 10  # a second, at which rhythms are compared
DAY = 86_400  # seconds
NOISE = "noise"  # the name of reference time that is not scored

# Of each figure: its rhythms, and the seconds from which a stretch counts as an episode.
# Cardiologists disagree on where VT ends and VF begins, so one figure joins the two.
GROUPS = {
    "AF": (("AF",), 30),
    "SVT": (("SVT",), 3),
    "VT or VF": (("VT", "VF"), 3),
    "VF": (("VF",), 3),
    "asystole": (("asystole",), 4),
    "paced": (("paced",), 30),
}
FINDINGS = ("normal", "AF", "other", "noisy")

# The kinds of alarm in the 2015 Challenge, and the rhythms that confirm each.
CONFIRMING = {
    "Asystole": ("asystole",),
    "Bradycardia": (BRADYCARDIA, "asystole"),
    "Tachycardia": (TACHYCARDIA,),
    "Ventricular_Tachycardia": ("VT", "VF"),
    "Ventricular_Flutter_Fib": ("VF",),
}
ALARM_SECONDS = 15  # before an alarm, into which an episode must reach
ALARM_VT_BEATS = 5
MISS_WEIGHT = 5  # of a true alarm that is not confirmed
OUTCOMES = {(True, True): "tp", (True, False): "fn", (False, True): "fp", (False, False): "tn"}

Reference = tuple[float, float, str]  # start_s, stop_s, and a rhythm or NOISE
Mask = NDArray[np.bool_]


class Scored(NamedTuple):
    """A recording of `seconds`. Where its reference names no rhythm of a group, there is none."""

    reference: Sequence[Reference]
    found: Sequence[Episode]
    seconds: float


class Alarm(NamedTuple):
    """An alarm of a kind in CONFIRMING, which sounded `at_s` seconds into its recording."""

    kind: str
    is_true: bool
    found: Sequence[Episode]
    at_s: float


def episode_figures(recordings: Sequence[Scored]) -> dict[str, dict[str, Any]]:
    """Return the gross figures of each of GROUPS, with shares in per cent.

    `se`, `ppv` and `f1` are by duration, of the reference's `seconds`, and `wrong_seconds` are
    missed or false. Of its `episodes`, `seen` overlap a found one, which is `episode_se`.
    `false_episodes` overlap none of the reference's, and `false_per_day` is their number in 24 hours
    that are not noise.
    """
    figures = {}
    for group, (rhythms, least_seconds) in GROUPS.items():
        counts: Counter[str] = Counter()
        for recording in recordings:
            counts.update(_counts(recording, rhythms, least_seconds))
        days = counts["scored"] / TICKS / DAY
        figures[group] = {
            "seconds": counts["present"] / TICKS,
            **rates(counts["hits"], counts["present"], counts["called"]),
            "wrong_seconds": (counts["present"] + counts["called"] - 2 * counts["hits"]) / TICKS,
            "episodes": counts["episodes"],
            "seen": counts["seen"],
            "episode_se": _percent(counts["seen"], counts["episodes"]),
            "false_episodes": counts["false"],
            "false_per_day": round(counts["false"] / days, 2) if days else None,
        }
    return figures


def strip_figures(truths: Sequence[str], findings: Sequence[str]) -> dict[str, float | None]:
    """Return the F1 of each of FINDINGS, and the 2017 Challenge's `score`: their mean without noisy."""
    hits = Counter(truth for truth, found in zip(truths, findings, strict=True) if truth == found)
    present, called = Counter(truths), Counter(findings)
    f1 = {name: rates(hits[name], present[name], called[name])["f1"] for name in FINDINGS}
    scored = [value for name, value in f1.items() if name != "noisy" and value is not None]
    return {"score": round(sum(scored) / len(scored), 2) if scored else None, **f1}


def alarm_figures(alarms: Iterable[Alarm]) -> dict[str, Any]:
    """Return the 2015 Challenge's `score`, the shares judged right, and each kind's outcomes."""
    kinds: dict[str, Counter[str]] = {kind: Counter() for kind in CONFIRMING}
    for alarm in alarms:
        kinds[alarm.kind][OUTCOMES[alarm.is_true, is_confirmed(alarm)]] += 1
    tp, fn, fp, tn = (sum(kind[name] for kind in kinds.values()) for name in OUTCOMES.values())
    return {
        "score": _percent(tp + tn, tp + tn + fp + MISS_WEIGHT * fn),
        "true_confirmed": _percent(tp, tp + fn),
        "false_rejected": _percent(tn, tn + fp),
        **{kind: dict(outcomes) for kind, outcomes in kinds.items()},
    }


def is_confirmed(alarm: Alarm) -> bool:
    """Tell whether an episode of the alarm's kind reaches into the seconds before it."""
    return any(
        episode.rhythm in CONFIRMING[alarm.kind]
        and (episode.rhythm != "VT" or episode.beats >= ALARM_VT_BEATS)
        and episode.start_s <= alarm.at_s <= episode.stop_s + ALARM_SECONDS
        for episode in alarm.found
    )


def _counts(recording: Scored, rhythms: Sequence[str], least_seconds: float) -> dict[str, int]:
    """Count one recording's ticks and episodes."""
    reference, found, seconds = recording
    scored = ~_mask(reference, [NOISE], seconds)
    truth = _mask(reference, rhythms, seconds) & scored
    called = _mask([(e.start_s, e.stop_s, e.rhythm) for e in found], rhythms, seconds) & scored
    seen = [called[episode].any() for episode in _episodes(truth, least_seconds)]
    false = [not truth[episode].any() for episode in _episodes(called, least_seconds)]
    masks = {"scored": scored, "present": truth, "called": called, "hits": truth & called}
    counts = {name: int(mask.sum()) for name, mask in masks.items()}
    return counts | {"episodes": len(seen), "seen": int(sum(seen)), "false": sum(false)}


def _mask(stretches: Iterable[Reference], names: Sequence[str], seconds: float) -> Mask:
    mask = np.zeros(round(seconds * TICKS), bool)
    for start, stop, name in stretches:
        if name in names:
            mask[max(0, round(start * TICKS)) : round(stop * TICKS)] = True
    return mask


def _episodes(mask: Mask, least_seconds: float) -> list[slice]:
    changes = np.flatnonzero(np.diff(np.pad(mask, 1)))
    runs = map(slice, changes[::2], changes[1::2], strict=True)
    return [run for run in runs if run.stop - run.start >= least_seconds * TICKS]


def _percent(part: int, whole: int) -> float | None:
    return round(100 * part / whole, 2) if whole else None
