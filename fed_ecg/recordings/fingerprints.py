"""Knowing a recording again: exactly by its digests, and even in part by its fingerprints."""

import hashlib
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fed_ecg.cache import digest
from fed_ecg.parallel import streamed
from fed_ecg.recordings.gaps import is_blank
from fed_ecg.recordings.recording import Floats, Recording

REACH_SECONDS = 30  # a landmark is the highest sample this far to either side
MARKED_SECONDS = 2
BLOCK_SECONDS = 3600
FEWEST_LEVELS = 8
DIGEST_SAMPLES = 2**20  # hashed at once; saved labels depend on it


class LeadDigest(NamedTuple):
    """Identifies some samples of one lead."""

    digest: str  # with 0 for each missing sample
    missing: int
    varies: bool


def signal_digests(recording: Recording) -> tuple[str, ...]:
    """Identify each lead by its samples, so that neither names nor the leads' order matter."""
    leads, rate = block_digests(recording), round(float(recording.fs), 2)
    # A flat lead could be anybody's.
    varying = [lead for lead in leads if any(block.varies for block in lead)]
    return tuple(digest(rate, *(block.digest for block in lead)) for lead in varying or leads[:1])


def block_digests(recording: Recording) -> list[tuple[LeadDigest, ...]]:
    """Return, for each lead, a digest of each block of its samples."""

    def block(start: int) -> list[LeadDigest]:
        stop = min(start + DIGEST_SAMPLES, recording.length)
        if is_blank(recording, start, stop):
            return [_blank_digest(stop - start)] * len(recording.leads)
        return [_lead_digest(lead.copy()) for lead in recording.read(start, stop).T]

    blocks = streamed(block, range(0, recording.length, DIGEST_SAMPLES))
    return list(zip(*blocks, strict=True))


def _lead_digest(lead: Floats) -> LeadDigest:
    if missing := len(lead) - int(np.count_nonzero(np.isfinite(lead))):
        lead = np.nan_to_num(lead)
    return LeadDigest(digest(lead), missing, bool(lead.min() < lead.max()))


@lru_cache(2)
def _blank_digest(length: int) -> LeadDigest:
    return _lead_digest(np.full(length, np.nan, np.float32))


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
    return min(int(rises), int(falls), len(np.unique(piece))) >= FEWEST_LEVELS


def _mark(piece: Floats) -> str:
    """Models store these, so all that leads to them is part of that format."""
    return hashlib.sha256(piece.argsort(kind="stable").astype("<u2").tobytes()).hexdigest()[:12]
