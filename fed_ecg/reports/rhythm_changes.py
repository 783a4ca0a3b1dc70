"""A recording's rhythm as WFDB's rhythm changes, which allow one rhythm at a time."""

import numpy as np

from fed_ecg.analysis.episodes import BRADYCARDIA, TACHYCARDIA
from fed_ecg.summary.summary import Summary

# Where two overlap, the earlier one here wins. A rate yields to a rhythm: fast AF stays AF.
NOTES = {
    "unreadable": "(NOISE",
    "VF": "(VF",
    "asystole": "(ASYS",
    "VT": "(VT",
    "AF": "(AFIB",
    "SVT": "(SVTA",
    "paced": "(P",
    BRADYCARDIA: "(BRADY",
    TACHYCARDIA: "(TACHY",
    "V bigeminy": "(B",
    "V trigeminy": "(T",
    "S bigeminy": "(AB",
}
NORMAL, UNNAMED = "(N", "(U"  # outside episodes; "(N" claims normal sinus rhythm


def rhythm_changes(summary: Summary) -> list[tuple[int, str]]:
    """Return the sample at which each rhythm begins, from sample 0 on, and its note."""
    ranks = {name: rank for rank, name in enumerate(NOTES)}
    spans = [(e.start_s, e.stop_s, ranks[e.rhythm]) for e in summary.episodes if e.rhythm in ranks]
    spans += [(s.start, s.stop, ranks["unreadable"]) for s in summary.unreadable.stretches]
    bounds = np.rint(np.reshape([span[:2] for span in spans], (-1, 2)) * summary.fs).astype(int)
    edges = np.union1d(0, bounds)
    edges = edges[edges < round(summary.seconds * summary.fs)]

    winners = np.full(len(edges), len(NOTES))  # from each edge to the next
    for (first, last), (*_, rank) in zip(edges.searchsorted(bounds), spans, strict=True):
        winners[first:last] = np.minimum(winners[first:last], rank)
    notes = [*NOTES.values(), NORMAL if summary.finding == "normal" else UNNAMED]
    changes = np.flatnonzero(np.diff(winners, prepend=-1))
    return [(int(edges[index]), notes[winners[index]]) for index in changes]
