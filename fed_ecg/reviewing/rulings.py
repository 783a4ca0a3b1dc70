"""Where `analyze` overrules the classifier, as rulings that a person's labels can overturn."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fed_ecg.analysis.classify import agreed, judge, strip_is_af
from fed_ecg.analysis.episodes import Episode, Episodes
from fed_ecg.analysis.ventricular import ventricular_episodes
from fed_ecg.beats.prepare import Prepared
from fed_ecg.model.model import Model
from fed_ecg.model.rhythms import Rhythm
from fed_ecg.recordings.recording import (
    NOT_A_BEAT,
    SAME_BEAT,
    F,
    Floats,
    Integers,
    Labels,
    N,
    Q,
    S,
    V,
)


class Rule(NamedTuple):
    """What a rule calls the beats that it covers, and which labels of them speak for and against it."""

    verdict: int
    overrules: tuple[int, ...]
    confirmed_by: tuple[int, ...]
    contradicted_by: tuple[int, ...]


ONLY_LOOKS_ECTOPIC = Rule(Q, (S, V, F), (Q, NOT_A_BEAT), (S, V, F))
SVT_GOES_ON = Rule(S, (N, V), (S,), (N,))
VT_GOES_ON = Rule(V, (N, S), (V, F), (N, S))
IN_RHYTHM = {
    "paced": Rule(Q, (N, S, V, F), (Q,), (N, S, V, F)),
    "AF": Rule(N, (S,), (N,), (S,)),
    "VT": Rule(V, (N, S, F, Q), (V, F), (N, S, Q, NOT_A_BEAT)),
    "VF": Rule(NOT_A_BEAT, (N, S, V, F, Q), (NOT_A_BEAT,), (N, S, V, F, Q)),
}


@dataclass(frozen=True)
class Ruling:
    """A rule, the spans of seconds that it covers, and the episodes that stand or fall with it."""

    rule: Rule
    starts: Floats  # ascending, as the stops are
    stops: Floats
    episodes: Episodes

    def covers(self, times: Floats) -> NDArray[np.bool_]:
        return self.starts.searchsorted(times, "right") > self.stops.searchsorted(times, "right")

    def stands(self, labels: Labels) -> bool:
        """Tell whether no more of the labels that it covers contradict it than confirm it."""
        said = np.r_[labels.classes, np.full(len(labels.not_beats), NOT_A_BEAT)]
        said = said[self.covers(np.r_[labels.times, labels.not_beats])]
        against = np.isin(said, self.rule.contradicted_by).sum()
        return bool(against <= np.isin(said, self.rule.confirmed_by).sum())


def overruled(calls: Integers, times: Floats, rulings: list[Ruling]) -> Integers:
    """Return the classes that the rulings leave. A detection within VF is NOT_A_BEAT."""
    classes = calls.copy()
    for ruling in rulings:
        classes[ruling.covers(times) & np.isin(classes, ruling.rule.overrules)] = (
            ruling.rule.verdict
        )
    return classes


def episodes_of(rulings: list[Ruling], detected: Floats, times: Floats) -> Episodes:
    """Return the rulings' episodes in order, counting the beats at `times` and not the detected ones."""
    episodes = []
    for each in (episode for ruling in rulings for episode in ruling.episodes):
        span = _span(each)
        added = np.ptp(times.searchsorted(span)) - np.ptp(detected.searchsorted(span))
        episodes.append(
            each if each.rhythm == "VF" else replace(each, beats=each.beats + int(added))
        )
    return sorted(episodes, key=lambda each: each.start_s)


class Reading:
    """What `analyze` makes of the detected beats. The networks run once, when this is made."""

    def __init__(self, model: Model, prepared: Prepared) -> None:
        self.probabilities, opinion, self.impression = judge(model, prepared)
        found = ventricular_episodes(model, prepared, opinion.rhythms[:, Rhythm.VENTRICULAR])
        is_af, self._times = strip_is_af(prepared, self.impression), prepared.times
        self._agreed = partial(agreed, model, prepared, opinion, is_af=is_af, ventricular=found)
        # Rhythms don't depend on the calls. If all are N, only rhythms change any, as pacing to Q.
        ordinary = self._agreed(np.full(len(self._times), N))
        self.episodes, self._by_rhythm = ordinary.episodes, ordinary.classes

    def rulings(self, calls: Integers) -> list[Ruling]:
        """Return what overrules these calls, in order. This is too slow to follow each answer."""
        classes = self._agreed(calls).classes
        changed = (classes != calls) & np.isin(self._by_rhythm, (N, S))
        rules = (ONLY_LOOKS_ECTOPIC, SVT_GOES_ON, VT_GOES_ON)
        of_beats = [self._of_beats(rule, changed & (classes == rule.verdict)) for rule in rules]
        return of_beats + [self._of_rhythm(rhythm) for rhythm in IN_RHYTHM]

    def _of_beats(self, rule: Rule, beats: NDArray[np.bool_]) -> Ruling:
        return Ruling(rule, self._times[beats] - SAME_BEAT, self._times[beats] + SAME_BEAT, [])

    def _of_rhythm(self, rhythm: str) -> Ruling:
        rule, episodes = IN_RHYTHM[rhythm], [e for e in self.episodes if e.rhythm == rhythm]
        if rhythm == "paced":  # an episode spans some of the heart's own beats, and omits lone ones
            return replace(self._of_beats(rule, self._by_rhythm == Q), episodes=episodes)
        starts, stops = np.reshape([_span(each) for each in episodes], (-1, 2)).T
        return Ruling(rule, starts, stops, episodes)


def _span(episode: Episode) -> tuple[float, float]:
    """VT and VF stop before a beat, and the others just after their last."""
    is_ventricular = episode.rhythm in ("VT", "VF")
    return episode.start_s, episode.stop_s + (0 if is_ventricular else 1e-6)
