"""From what the networks make of each beat, to named rhythms and classes that agree with them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fed_ecg.analysis.episodes import Episode, Episodes
from fed_ecg.analysis.ventricular import outside, ventricular_episodes
from fed_ecg.beats.detection.quality import Stretch
from fed_ecg.beats.prepare import Prepared
from fed_ecg.beats.series import median, quantile, running_mean, runs, spells
from fed_ecg.model.model import Model
from fed_ecg.model.rhythms import Kind, Opinion, Rhythm
from fed_ecg.recordings.recording import F, Floats, Integers, N, Q, S, V

Mask = NDArray[np.bool_]

AF_SURE, AF_LIKELY = 0.9, 0.3  # an episode reaches one probability, and stays above the other
AF_UNLIKELY = 0.15  # of the highest probability in a strip
AF_SMOOTHING = 4  # beats either side
AF_BEATS = 16  # at least
LONGEST_HOLE = 10  # seconds without a beat that an episode of AF or pacing outlasts

PACED_SURE = 0.9  # over PACED_SMOOTHING beats either side, somewhere, or there is no pacemaker
PACED_SMOOTHING = 8
FASTEST_PACING = 0.45  # seconds between beats

ARTEFACT = 0.1  # the probability of it, from which a beat that looks ectopic is Q
FAST = 0.6  # seconds between the beats of a tachycardia, at most
ONSET_BEATS = 12  # of one class, after which a tachycardia lasts until its pace breaks
SVT_SURE = 0.5  # the rhythm network's probability of S in each of those, that is enough alone
SUDDEN = 0.85  # times the intervals before its onset, at most
BREAK, PACE_BEATS = 1.25, 16  # times the pace, which follows so many beats
NEXT_TO = 4  # beats
SUPPORT = 0.25  # the probability of VT that a fast run of V beats must reach; else it is artefact


class Named(NamedTuple):
    """Rhythms, and the beats and unreadable time as those leave them."""

    episodes: Episodes
    classes: Integers
    is_beat: Mask  # false for a detection within VF
    unreadable: list[Stretch]


def name_rhythms(
    model: Model,
    prepared: Prepared,
    opinion: Opinion,
    calls: Integers,
    is_af: bool | None = None,
    since: float = 0,
    ventricular: Episodes | None = None,
) -> Named:
    """Name AF, VT, VF and pacing, and make the beats' classes agree with them.

    `is_af` is the verdict on a strip as a whole. VT and VF are sought from `since` seconds on,
    unless `ventricular` gives them.
    """
    times, classes, is_beat = prepared.times, calls.copy(), np.ones(len(calls), bool)
    by_beat = opinion.rhythms[:, Rhythm.VENTRICULAR]
    if ventricular is None:
        ventricular = ventricular_episodes(model, prepared, by_beat, since)
    episodes = list(ventricular)
    unreadable, is_free = outside(prepared.unreadable, episodes), is_beat.copy()
    if not len(times):
        return Named(episodes, classes, is_beat, unreadable)
    _doubt(classes, times, opinion)
    for episode in episodes:
        within = slice(*times.searchsorted([episode.start_s, episode.stop_s]))
        classes[within], is_beat[within], is_free[within] = V, episode.rhythm == "VT", False

    is_paced = _paced(times, opinion.kinds) & is_free
    classes[is_paced] = Q
    is_in_af = (in_af(opinion) if is_af is None else _in_strip_af(opinion, is_af)) & is_free
    classes[is_in_af & (classes == S)] = N
    _continue_tachycardias(classes, times, opinion.kinds[:, Kind.S] > SVT_SURE, is_free & ~is_in_af)
    is_in_af |= (is_flutter := _flutter(classes, is_in_af))
    classes[is_flutter] = N
    episodes += episodes_of("AF", times, is_in_af) + episodes_of("paced", times, _bridged(is_paced))
    return Named(sorted(episodes, key=lambda each: each.start_s), classes, is_beat, unreadable)


def _doubt(classes: Integers, times: Floats, opinion: Opinion) -> None:
    """Call Q the ectopic beats that are likelier to be noise."""
    if not (is_ectopic := classes != N).any():
        return
    classes[is_ectopic & (opinion.kinds[:, Kind.ARTEFACT] > ARTEFACT)] = Q
    is_wide = (classes == V) | (classes == F)
    for run in runs(is_wide[1:] & is_wide[:-1] & (times[1:] - times[:-1] < FAST)):
        beats = slice(run.start, run.stop + 1)
        if run.stop - run.start > 1 and opinion.rhythms[beats, Rhythm.VENTRICULAR].max() < SUPPORT:
            classes[beats] = Q


def in_af(opinion: Opinion) -> Mask:
    within, each = np.zeros(len(opinion.rhythms), bool), opinion.rhythms[:, Rhythm.AF]
    if each.max() > AF_SURE:
        for spell in spells(running_mean(each, AF_SMOOTHING, AF_SMOOTHING), AF_SURE, AF_LIKELY):
            within[spell] = spell.stop - spell.start >= AF_BEATS
    return within


def _in_strip_af(opinion: Opinion, is_af: bool) -> Mask:
    """A strip with AF is all in it, but for beats that are plainly not."""
    mean = running_mean(opinion.rhythms[:, Rhythm.AF], 2 * AF_SMOOTHING, 2 * AF_SMOOTHING)
    return is_af & (mean >= AF_UNLIKELY * mean.max())


def _paced(times: Floats, kinds: Floats) -> Mask:
    """A lone beat may look paced by chance, so only a patient who is surely paced has any."""
    each = kinds[:, Kind.PACED]
    if each.max() > PACED_SURE:
        each = each * (np.diff(times, prepend=-np.inf) > FASTEST_PACING)
        if running_mean(each, PACED_SMOOTHING, PACED_SMOOTHING).max() > PACED_SURE:
            return each > 0.5
    return np.zeros(len(times), bool)


def _continue_tachycardias(classes: Integers, times: Floats, is_s: Mask, may_change: Mask) -> None:
    """A tachycardia is known by its onset. Later its beats look ordinary, as they have no other."""
    if np.count_nonzero(classes | is_s) < ONSET_BEATS:
        return
    before, reached = np.diff(times, prepend=times[0] - LONGEST_HOLE), 0
    for run in _long_runs(is_s & may_change & (before < FAST) & (classes <= S)):
        classes[run] = S  # a patient's labelled minutes seldom show an SVT
    onsets = [run for kind in (S, V) for run in _long_runs((classes == kind) & (before < FAST))]
    for run in sorted(onsets, key=lambda run: run.start):
        earlier = before[max(0, run.start - ONSET_BEATS) : run.start]
        kind, pace = classes[run.start], float(median(before[run]))
        if run.stop <= reached or pace > SUDDEN * quantile(earlier, 0.75):
            continue
        reached = run.stop
        while reached < len(times) and may_change[reached] and pace < FAST:
            made_up_for = max(0, pace - before[reached - 1])  # the pause after an early beat
            if before[reached] - made_up_for > BREAK * pace:
                break
            if classes[reached] in (N, S):
                classes[reached] = kind
            pace, reached = pace + (before[reached] - pace) / PACE_BEATS, reached + 1


def _flutter(classes: Integers, is_in_af: Mask) -> Mask:
    """A steady fast rhythm that AF turns into, or comes from, is flutter."""
    is_flutter = np.zeros(len(classes), bool)
    for run in _long_runs(classes == S) if is_in_af.any() else ():
        is_flutter[run] = is_in_af[max(0, run.start - NEXT_TO) : run.stop + NEXT_TO].any()
    return is_flutter


def _long_runs(mask: Mask) -> list[slice]:
    return [run for run in runs(mask) if run.stop - run.start >= ONSET_BEATS]


def _bridged(mask: Mask, most: int = 2) -> Mask:
    """Close the holes of a few beats between others."""
    bridged = mask.copy()
    if mask.any():
        for hole in runs(~mask):
            bridged[hole] = 0 < hole.start < hole.stop <= min(hole.start + most, len(mask) - 1)
    return bridged


def episodes_of(rhythm: str, times: Floats, within: Mask) -> Episodes:
    if not within.any():
        return []
    linked = within[1:] & within[:-1] & (times[1:] - times[:-1] < LONGEST_HOLE)
    return [
        Episode(rhythm, float(times[run.start]), float(times[run.stop]), run.stop - run.start + 1)
        for run in runs(linked)
        if run.stop - run.start > 1
    ]
