"""Short marks by which a recording is known again, even in part."""

import hashlib
from collections.abc import Iterator

import numpy as np

from fed_ecg.recordings.gaps import is_blank
from fed_ecg.recordings.recording import Floats, Recording

REACH_SECONDS = 30  # a landmark is the highest sample this far to either side
MARKED_SECONDS = 2
BLOCK_SECONDS = 3600
FEWEST_LEVELS = 8


def fingerprints(recording: Recording) -> frozenset[str]:
    """Return about one mark a minute and lead. Two recordings that share one share a signal.

    The signal itself places the marks, and only the order of its values enters them. So they
    outlast a new name, gain or offset, a change of leads and a cut, but no resampling or filter.
    """
    reach, size, block = (
        round(seconds * recording.fs) for seconds in (REACH_SECONDS, MARKED_SECONDS, BLOCK_SECONDS)
    )
    marks = set()
    for start in range(0, recording.length, block):
        stop = min(start + block, recording.length)
        if is_blank(recording, start, stop):
            continue
        samples = recording.read(start, stop)
        for lead in np.where(np.isnan(samples), -np.inf, samples).T:
            pieces = (
                lead[max(0, min(at, len(lead) - size)) :][:size] for at in _peaks(lead, reach)
            )
            marks |= {_mark(piece) for piece in pieces if _is_distinctive(piece)}
    return frozenset(marks)


def _peaks(lead: Floats, reach: int) -> Iterator[int]:
    for start in range(0, len(lead), reach):
        peak = start + int(lead[start : start + reach].argmax())
        first = max(0, peak - reach)
        if first + lead[first : peak + reach].argmax() == peak:
            yield peak


def _is_distinctive(piece: Floats) -> bool:
    """A flat line, a calibration pulse or an amplifier's recovery could be anybody's."""
    rises, falls = (piece[1:] > piece[:-1]).sum(), (piece[1:] < piece[:-1]).sum()
    return min(rises, falls, len(np.unique(piece))) >= FEWEST_LEVELS


def _mark(piece: Floats) -> str:
    """Models store these, so all that leads to them is part of that format."""
    return hashlib.sha256(piece.argsort(kind="stable").astype("<u2").tobytes()).hexdigest()[:12]
