"""EDF, EDF+ and BDF files.

edfio loads a BDF file whole, keeps all that it has read of an EDF file in memory, and closes up
the gaps of EDF+D, so we read the data records ourselves. The header's patient and recording fields
are never decoded.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fed_ecg.errors import FedEcgError
from fed_ecg.recordings.gaps import spread
from fed_ecg.recordings.leads import choose_leads
from fed_ecg.recordings.recording import Floats, Integers, Recording

BLOCK_BYTES = 2**18  # small enough to decode within the processor's cache
ANNOTATIONS = ("EDF Annotations", "BDF Annotations")
NO_DATE = date(1985, 1, 1)  # the earliest that a header can state, which anonymised files do


@dataclass(frozen=True)
class _File:
    path: Path
    width: int  # bytes a sample
    discontinuous: bool
    date_and_time: bytes  # as dd.mm.yyhh.mm.ss
    records: int
    record_seconds: float
    labels: list[str]
    counts: list[int]  # each signal's samples a record
    gains: list[float]
    offsets: list[float]

    def blocks(self, first: int, last: int) -> Iterator[NDArray[np.uint8]]:
        """Yield a range of data records, as (records, bytes)."""
        size = self.width * sum(self.counts)
        step = max(1, BLOCK_BYTES // size)
        with self.path.open("rb") as stream:  # its own, so that threads can read at once
            stream.seek(256 * (len(self.labels) + 1) + first * size)
            for record in range(first, last, step):
                content = stream.read(min(step, last - record) * size)
                yield np.frombuffer(content, np.uint8).reshape(-1, size)

    def bytes_of(self, signal: int, block: NDArray[np.uint8]) -> NDArray[np.uint8]:
        left = self.width * sum(self.counts[:signal])
        return block[:, left : left + self.width * self.counts[signal]]

    def samples(self, signals: list[int], start: int, stop: int) -> Floats:
        """Return (samples, signals), for signals of one rate."""
        count = self.counts[signals[0]]
        parts = [np.empty((0, len(signals)), np.float32)]
        for block in self.blocks(start // count, -(-stop // count)):
            leads = [self._physical(signal, block).ravel() for signal in signals]
            parts.append(np.stack(leads, axis=1, dtype=np.float32))
        return np.concatenate(parts)[start % count :][: stop - start]

    def _physical(self, signal: int, block: NDArray[np.uint8]) -> Floats:
        stored = self.bytes_of(signal, block)
        if self.width == 2:
            digital = stored.view("<i2")
        else:  # NumPy has no 24-bit type. The last byte bears the sign.
            low, middle, high = stored[:, ::3], stored[:, 1::3], stored[:, 2::3].view(np.int8)
            digital = (high.astype(np.int32) << 8 | middle) << 8 | low
        return digital * self.gains[signal] + self.offsets[signal]


def read_edf(path: Path, lead: str | None = None) -> Recording:
    """Open an EDF, EDF+ or BDF file."""
    file = _open(path)
    names = ["" if label in ANNOTATIONS else label for label in file.labels]
    signals = choose_leads(names, lead)
    count = file.counts[signals[0]]
    signals = [signal for signal in signals if file.counts[signal] == count]
    fs = round(count / file.record_seconds, 6)

    shifts = _shifts(file, fs) if file.discontinuous and file.records else np.zeros(1, int)
    shifts, records = np.unique(shifts, return_index=True)
    read = spread(partial(file.samples, signals), file.records * count, records * count, shifts)
    leads = tuple(names[s] for s in signals)
    return Recording(path.stem, fs, leads, int(read.stops[-1]), read, _start(file))


def _open(path: Path) -> _File:
    with path.open("rb") as stream:
        header = stream.read(256 * 10_000)

    def column(offset: int, size: int) -> list[str]:
        starts = range(256 + offset * signals, 256 + (offset + size) * signals, size)
        return [header[start : start + size].decode("latin-1").strip(" \0") for start in starts]

    try:
        stated, seconds, signals = (
            int(header[236:244]),
            float(header[244:252]),
            int(header[252:256]),
        )
        low, high, digital_low, digital_high = (
            np.array([float(cell.replace(",", ".")) for cell in column(offset, 8)])
            for offset in (104, 112, 120, 128)
        )
        counts = [int(cell) for cell in column(216, 8)]
        if min(counts) < 1 or not seconds > 0:
            raise ValueError("no signal")
    except ValueError:  # its text could quote a personal field
        raise FedEcgError(
            "the file has no valid EDF or BDF header, or holds no signals; export it again"
        ) from None
    width = 3 if header.startswith(b"\xff") else 2
    records = max(0, path.stat().st_size - 256 * (signals + 1)) // (width * sum(counts))
    if records < stated:  # a recorder that was not stopped properly states -1
        raise FedEcgError(
            f"the file is truncated: it holds {records} of {stated} data records; copy it again"
        )
    gains = np.where(high != low, high - low, 1) / np.maximum(digital_high - digital_low, 1)
    return _File(
        path,
        width,
        discontinuous=header[195:197] == b"+D",
        date_and_time=header[168:184],
        records=stated if stated > 0 else records,
        record_seconds=seconds,
        labels=[label or f"signal {i + 1}" for i, label in enumerate(column(0, 16))],
        counts=counts,
        gains=gains.tolist(),
        offsets=(low - gains * digital_low).tolist(),
    )


def _start(file: _File) -> datetime | None:
    """Return the time of the first sample, unless the header's is damaged or anonymised."""
    try:
        day, month, year, hour, minute, second = map(int, re.findall(rb"\d\d?", file.date_and_time))
        start = datetime(year + (1900 if year >= 85 else 2000), month, day, hour, minute, second)
    except ValueError:
        return None
    if start.date() == NO_DATE:
        return None
    with suppress(ValueError, OverflowError, IndexError):  # only EDF+ states parts of a second
        start += timedelta(seconds=_onsets(file, min(1, file.records))[0])
    return start


def _onsets(file: _File, records: int) -> Floats:
    """Return the seconds at which the first data records start, or raise ValueError."""
    signal = [label in ANNOTATIONS for label in file.labels].index(True)
    notes = (note for block in file.blocks(0, records) for note in file.bytes_of(signal, block))
    return np.fromiter((float(bytes(note).split(b"\x14")[0]) for note in notes), float)


def _shifts(file: _File, fs: float) -> Integers:
    """Return how many samples late each record starts, going by its first annotation."""
    damaged = FedEcgError("the times of the file's data records are damaged; export it again")
    try:
        onsets = _onsets(file, file.records)
    except ValueError:
        raise damaged from None
    late = onsets - onsets[0] - np.arange(file.records) * file.record_seconds
    if not np.all(np.diff(late) > -file.record_seconds / 2):
        raise damaged
    return np.maximum.accumulate(np.rint(late * fs).astype(np.int64))
