"""`classify` for a stream: each step names the rhythms of the recent past, and keeps what is new."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fed_ecg.analysis.classify import agreed, joined, outlined, shares_features
from fed_ecg.analysis.episodes import Episode, Episodes
from fed_ecg.analysis.ventricular import outside
from fed_ecg.beats.detection.quality import Stretch
from fed_ecg.beats.stream import Step
from fed_ecg.model.model import Model
from fed_ecg.model.prediction import predict_latest
from fed_ecg.model.rhythms import Kind, Opinion, Rhythm, read_beats
from fed_ecg.recordings.recording import Floats, Integers

SEQUENCE = 48  # of the latest beats, that the rhythm network reads
WAVE_SECONDS = 8  # of the latest signal, in which VT and VF are sought
# Seconds that an episode must have been over for, since the last moments are judged worst.
LINGER = {"VT": 1.5, "VF": 1.5, "AF": 8, "paced": 5}


class Judgement(NamedTuple):
    probabilities: Floats  # of the beats that are due
    opinion: Opinion  # on the latest beats, up to the last of those


class News(NamedTuple):
    """Times are seconds from the stream's start."""

    beats: list[tuple[float, int | None, float]]  # time, class and confidence; None within VF
    unreadable: list[Stretch]
    lasting: Episodes
    ended: Episodes


def judge_latest(model: Model, step: Step) -> Judgement | None:
    """Run the networks, if any beat is due. This depends on no earlier step."""
    if not step.has_due:
        return None
    features, due = outlined(step.recent).features(), step.due
    own = features[:, : model.features.size] if shares_features(model) else step.recent.features()
    first = max(0, due.start - SEQUENCE)
    kinds, rhythms = (each[: due.stop - first] for each in read_beats(model, features[first:]))
    probabilities = joined(model, predict_latest(model, own, due), kinds[due.start - first :])
    return Judgement(probabilities, Opinion(kinds, rhythms))


class Namer:
    """Remembers the latest beats as they were reported, and how far each rhythm has been."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._times: Floats = np.empty(0)
        self._classes: Integers = np.empty(0, int)
        self._opinion = Opinion(np.empty((0, len(Kind))), np.empty((0, len(Rhythm))))
        self._latest: dict[str, Episode] = {}  # of each rhythm
        self._lasting: set[str] = set()

    def take(self, step: Step, judgement: Judgement | None) -> News:
        origin, new = step.origin, judgement.probabilities if judgement else np.empty((0, 1))
        if judgement:
            self._opinion, count = judgement.opinion, len(judgement.opinion.kinds)
            self._times = step.recent.times[: step.due.stop][-count:] + origin
            self._classes = np.append(self._classes, new.argmax(axis=1))[-count:]
        kept = slice(int(self._times.searchsorted(origin)), None)
        recent = replace(step.recent, times=self._times[kept] - origin)
        opinion = Opinion(*(each[kept] for each in self._opinion))
        since = step.now - origin - WAVE_SECONDS
        named = agreed(self._model, recent, opinion, self._classes[kept], since=since)

        beats: list[tuple[float, int | None, float]] = []
        for row, probabilities in enumerate(new, -len(new)):
            self._classes[row] = kind = int(named.classes[row])
            shown = kind if named.is_beat[row] else None
            beats.append((float(self._times[row]), shown, float(probabilities[kind])))
        episodes = [
            replace(each, start_s=each.start_s + origin, stop_s=each.stop_s + origin)
            for each in named.episodes
        ]
        ventricular = [each for each in episodes if each.rhythm in ("VT", "VF")]
        unreadable = outside(step.settled.unreadable, ventricular)
        return News(beats, unreadable, *self._follow(episodes, step.now))

    def _follow(self, episodes: Episodes, now: float) -> tuple[Episodes, Episodes]:
        """Join what overlaps an episode under way to it. Return those that last, and that end."""
        ended = []
        for episode in episodes:
            rhythm, latest = episode.rhythm, self._latest.get(episode.rhythm)
            if latest and episode.stop_s <= latest.stop_s:
                continue
            if (
                latest
                and rhythm in self._lasting
                and episode.start_s > latest.stop_s + LINGER[rhythm]
            ):
                ended.append(latest)
                self._lasting.remove(rhythm)
            if not (latest and rhythm in self._lasting):
                start = max(episode.start_s, self._free_from(rhythm))
                if start > episode.start_s and episode.stop_s - start < LINGER[rhythm]:
                    continue  # only the tail of what has ended
                latest = Episode(rhythm, start, start - 0.005, 0)
            added = np.diff(
                self._times.searchsorted([latest.stop_s + 0.001, episode.stop_s + 0.001])
            )
            beats = 0 if rhythm == "VF" else latest.beats + int(added[0])
            self._latest[rhythm] = replace(latest, stop_s=episode.stop_s, beats=beats)
            self._lasting.add(rhythm)
        over = {name for name in self._lasting if self._latest[name].stop_s < now - LINGER[name]}
        self._lasting -= over
        ended += [self._latest[name] for name in sorted(over)]
        return [self._latest[name] for name in sorted(self._lasting)], ended

    def _free_from(self, rhythm: str) -> float:
        """An episode starts after the last of its rhythm, and AF or pacing after VT and VF."""
        before = {rhythm} if rhythm in ("VT", "VF") else {rhythm, "VT", "VF"}
        return max((self._latest[x].stop_s + 0.01 for x in before if x in self._latest), default=0)
