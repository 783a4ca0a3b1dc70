"""VT and VF. The waves decide, since a fibrillating heart has no beats, and the beats weigh in."""

from collections.abc import Iterator
from functools import partial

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
DROPOUT = 0.5  # seconds of lost signal that an episode outlasts
BEFORE, AFTER = 56, 12  # ticks of context that the network is given
BLOCK = 600  # ticks that it reads at once

NEAR = 0.5  # seconds within which a beat has a say on a tick
BEAT_WEIGHT = 0.5
# Beats a minute. A slow wide rhythm is likelier a bundle branch block, unless its onset is seen.
SLOW_AND_FAST = 115, 140
VF_ALONE = 0.8  # a probability of VF from which the beats have no say
SMOOTHING = 5  # ticks either side
SURE, LIKELY = 0.8, 0.5  # an episode reaches one probability, and stays above the other
SHORTEST = 14  # ticks (2.5 s); a shorter VT is left to the rule on V beats
VF_SMOOTHING = 14  # ticks either side


def ventricular_episodes(
    model: Model, prepared: Prepared, by_beat: Floats, since: float = 0
) -> Episodes:
    """Name VT and VF from `since` seconds on. `by_beat` is each beat's probability of either."""
    episodes: Episodes = []
    for span, first in _suspect_ticks(prepared, by_beat, since):
        blocks = (span[part.start : part.stop] for part in even_spans(len(span), BLOCK))
        waves = np.concatenate(in_threads(partial(_read, model, prepared, first), blocks))
        episodes += _episodes(prepared, by_beat, span, waves)
    return episodes


def _suspect_ticks(
    prepared: Prepared, by_beat: Floats, since: float
) -> Iterator[tuple[range, int]]:
    """Yield the spans that are not plainly something else, each with the end of the last gap."""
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
    for lost in (gaps := _lost_ticks(prepared)):
        wanted[lost] = False
    ends = np.array([0, *(lost.stop for lost in gaps)])
    for run in runs(wanted):
        yield range(run.start, run.stop), int(ends[ends.searchsorted(run.start, "right") - 1])


def _lost_ticks(prepared: Prepared) -> list[slice]:
    return [
        _ticks(start - 1 / TICK_RATE, stop + 1 / TICK_RATE)
        for start, stop, reason in prepared.unreadable
        if reason in ("flat", "missing") and stop - start > DROPOUT
    ]


def _read(model: Model, prepared: Prepared, first: int, ticks: range) -> Floats:
    """Read some ticks, with context from the tick `first` at the earliest."""
    first = max(first, ticks.start - BEFORE)
    waves = read_waves(model, prepared.signal[first * TICK : (ticks.stop + AFTER) * TICK])
    unload(prepared.signal)
    return waves[ticks.start - first :][: len(ticks)]


def _episodes(prepared: Prepared, by_beat: Floats, span: range, waves: Floats) -> Iterator[Episode]:
    clock = (np.arange(span.start, span.stop) + 0.5) / TICK_RATE
    near = slice(*prepared.times.searchsorted([clock[0] - NEAR, clock[-1] + NEAR]))
    times, either, vf = prepared.times[near], 1 - waves[:, Wave.OTHER], waves[:, Wave.VF]
    share = np.ones(len(clock))  # of VF in either; a tachycardia has beats
    if len(times):
        beating = times.searchsorted(clock - NEAR) < times.searchsorted(clock + NEAR)
        share[beating] = (vf / (either + 1e-6))[beating]
        mean = either + BEAT_WEIGHT * (np.interp(clock, times, by_beat[near]) - either)
        is_fast = np.interp(np.interp(clock, times, _rates(times)), SLOW_AND_FAST, (0, 1))
        alone = np.where(vf > VF_ALONE, vf, np.minimum(mean, vf))
        either = np.where(beating, np.maximum(mean * is_fast, alone), either)

    for spell in spells(running_mean(either, SMOOTHING, SMOOTHING), SURE, LIKELY):
        if spell.stop - spell.start >= SHORTEST:
            for rhythm, part in _vt_and_vf(share[spell]):
                start, stop = ((span[spell.start] + x) / TICK_RATE for x in (part.start, part.stop))
                count = times.searchsorted(stop) - times.searchsorted(start)
                yield Episode(rhythm, start, stop, int(count) if rhythm == "VT" else 0)


def _rates(times: Floats) -> Floats:
    """Return the beats a minute around each beat, as if none had been missed."""
    shortest = running_min(np.diff(times, prepend=-np.inf).clip(max=SILENCE), 1, 2)
    return 60 / running_median(shortest, 4, 4)


def _vt_and_vf(share: Floats) -> list[tuple[str, slice]]:
    """Cut a spell by VF's share of the probability. Neither interrupts the other for a moment."""
    is_vf = running_mean(share, VF_SMOOTHING, VF_SMOOTHING) > 0.5
    for run in runs(is_vf) + runs(~is_vf):
        if run.stop - run.start < SHORTEST:
            is_vf[run] = is_vf[run.start - 1 if run.start else min(run.stop, len(is_vf) - 1)]
    parts = [*(("VF", run) for run in runs(is_vf)), *(("VT", run) for run in runs(~is_vf))]
    return sorted(parts, key=lambda part: part[1].start)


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
