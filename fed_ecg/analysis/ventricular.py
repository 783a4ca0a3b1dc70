"""VT and VF. The waves decide, since a fibrillating heart has no beats, and the beats weigh in."""

from collections.abc import Iterator

import numpy as np

from fed_ecg.analysis.episodes import Episode, Episodes
from fed_ecg.beats.cleaning import even_spans
from fed_ecg.beats.detection.quality import Stretch
from fed_ecg.beats.prepare import Prepared
from fed_ecg.beats.series import running_mean, running_median, running_min, runs, spells
from fed_ecg.beats.storage import unload
from fed_ecg.model.model import Model
from fed_ecg.model.rhythms import TICK, TICK_RATE, Wave, read_waves
from fed_ecg.parallel import in_threads
from fed_ecg.recordings.recording import Floats

SUSPECT = 0.03  # a beat's probability of VT or VF, from which the waves around it are read
SILENCE = 2  # seconds without a beat, from which they are read too
MARGIN = 3  # seconds around either
BEFORE, AFTER = 56, 12  # ticks of context that the network is given
BLOCK = 2000  # ticks that it reads at once

NEAR = 0.5  # seconds within which a beat has a say on a tick
BEAT_WEIGHT = 0.4
# Beats a minute. A slow wide rhythm is likelier a bundle branch block, unless its onset is seen.
SLOW_AND_FAST = 115, 140
SMOOTHING = 5  # ticks either side
SURE, LIKELY = 0.75, 0.4  # an episode reaches one probability, and stays above the other
SHORTEST = 2.5  # seconds; a shorter VT is left to the rule on V beats
FIBRILLATING = 0.5  # VF's share of the probability of both, over VF_SMOOTHING ticks either side
VF_SMOOTHING = 14


def ventricular_episodes(
    model: Model, prepared: Prepared, by_beat: Floats, since: float = 0
) -> Episodes:
    """Name VT and VF from `since` seconds on. `by_beat` is each beat's probability of either."""
    episodes: Episodes = []
    for span in _suspect_ticks(prepared, by_beat, since):
        blocks = (span[part.start : part.stop] for part in even_spans(len(span), BLOCK))
        waves = np.concatenate(in_threads(lambda ticks: _read(model, prepared, ticks), blocks))
        episodes += _episodes(prepared, by_beat, span, waves)
    return episodes


def _suspect_ticks(prepared: Prepared, by_beat: Floats, since: float) -> Iterator[range]:
    """Yield the spans that are not plainly something else. Elsewhere the waves need no reading."""
    ticks = len(prepared.signal) // TICK
    edges = np.concatenate([[0], prepared.times, [ticks / TICK_RATE]])
    doubtful = np.concatenate([[False], by_beat > SUSPECT, [False]])
    suspect = (edges[1:] - edges[:-1] > SILENCE) | doubtful[1:] | doubtful[:-1]
    if not (suspect & (edges[1:] > since)).any():
        return
    wanted = np.zeros(ticks, bool)
    for run in runs(suspect):
        wanted[_ticks(edges[run.start] - MARGIN, edges[run.stop] + MARGIN)] = True
    wanted[_ticks(0, since)] = False
    for start, stop, reason in prepared.unreadable:
        if reason in ("flat", "missing"):
            wanted[_ticks(start - 1 / TICK_RATE, stop + 1 / TICK_RATE)] = False
    yield from (range(run.start, run.stop) for run in runs(wanted))


def _read(model: Model, prepared: Prepared, ticks: range) -> Floats:
    first = max(0, ticks.start - BEFORE)
    waves = read_waves(model, prepared.signal[first * TICK : (ticks.stop + AFTER) * TICK])
    unload(prepared.signal)
    return waves[ticks.start - first :][: len(ticks)]


def _episodes(prepared: Prepared, by_beat: Floats, span: range, waves: Floats) -> Iterator[Episode]:
    clock = (np.arange(span.start, span.stop) + 0.5) / TICK_RATE
    near = slice(*prepared.times.searchsorted([clock[0] - NEAR, clock[-1] + NEAR]))
    times, either = prepared.times[near], 1 - waves[:, Wave.OTHER]
    has_beats = times.searchsorted(clock - NEAR) < times.searchsorted(clock + NEAR)
    if len(times):
        either += BEAT_WEIGHT * has_beats * (np.interp(clock, times, by_beat[near]) - either)
        shortest = running_min(np.diff(times, prepend=-np.inf).clip(max=SILENCE), 1, 2)
        rates = 60 / running_median(shortest, 4, 4)
        fast = np.interp(np.interp(clock, times, rates), SLOW_AND_FAST, (0, 1))
        either = np.where(
            has_beats, np.maximum(either * fast, np.minimum(either, waves[:, Wave.VF])), either
        )
    for spell in spells(running_mean(either, SMOOTHING, SMOOTHING), SURE, LIKELY):
        if spell.stop - spell.start < SHORTEST * TICK_RATE:
            continue
        share = waves[spell, Wave.VF] / (1 - waves[spell, Wave.OTHER] + 1e-6)
        share = np.where(has_beats[spell], share, 1)  # a tachycardia has beats
        is_vf = running_mean(share, VF_SMOOTHING, VF_SMOOTHING) > FIBRILLATING
        for run in runs(is_vf) + runs(~is_vf):  # neither interrupts the other for a moment
            if run.start > 0 and run.stop - run.start < SHORTEST * TICK_RATE:
                is_vf[run] = is_vf[run.start - 1]
        for run in sorted(runs(is_vf) + runs(~is_vf), key=lambda run: run.start):
            start, stop = (
                (span.start + spell.start + x) / TICK_RATE for x in (run.start, run.stop)
            )
            count = int(times.searchsorted(stop) - times.searchsorted(start))
            yield (
                Episode("VF", start, stop, 0)
                if is_vf[run.start]
                else Episode("VT", start, stop, count)
            )


def _ticks(start: float, stop: float) -> slice:
    return slice(max(0, round(start * TICK_RATE)), max(0, round(stop * TICK_RATE)))


def outside(unreadable: list[Stretch], episodes: Episodes) -> list[Stretch]:
    """Return what is left of unreadable time. VF looks like noise to the beat detector."""
    if not episodes:
        return unreadable
    edges = np.ravel(
        [(-np.inf, -np.inf), *((e.start_s, e.stop_s) for e in episodes), (np.inf,) * 2]
    )
    free = edges[1:-1].reshape(-1, 2)
    return [
        Stretch(max(start, first), min(stop, last), reason)
        for start, stop, reason in unreadable
        for first, last in free[
            free[:, 1].searchsorted(start) : free[:, 0].searchsorted(stop)
        ].tolist()
        if min(stop, last) > max(start, first)
    ]
