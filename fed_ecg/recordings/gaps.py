"""Files that store only what was recorded, read as if their gaps held NaN."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fed_ecg.recordings.recording import Floats, Integers, Recording


@dataclass(frozen=True)
class GappedRead:
    """A recording's `read` that knows its unbroken runs of samples. Between them lie gaps."""

    read: Callable[[int, int], Floats]
    starts: Integers  # ascending
    stops: Integers

    def __call__(self, start: int, stop: int) -> Floats:
        return self.read(start, stop)


@dataclass(frozen=True)
class Gap:
    """Stands for so many missing samples among the chunks of a stream."""

    samples: int


def is_blank(recording: Recording, start: int, stop: int) -> bool:
    """Tell, without reading, whether a range lies wholly in a gap. It is False where unknown."""
    read = recording.read
    if not isinstance(read, GappedRead):
        return False
    run = np.searchsorted(read.stops, start, "right")
    return bool(run == len(read.stops) or read.starts[run] >= stop)


def spread(
    read_rows: Callable[[int, int], Floats], rows: int, firsts: Integers, shifts: Integers
) -> GappedRead:
    """Put stored rows at their times. Run `i` starts at row `firsts[i]`, `shifts[i]` samples late."""
    lasts = np.append(firsts[1:], rows)
    starts = firsts + shifts

    def rows_before(sample: int) -> int:
        run = np.searchsorted(starts, sample, "right") - 1
        return int(min(sample - shifts[run], lasts[run]))

    def read(start: int, stop: int) -> Floats:
        first, last = rows_before(start), rows_before(stop)
        stored = read_rows(first, last)
        if len(stored) == stop - start:
            return stored
        numbers = np.arange(first, last)
        samples = np.full((stop - start, stored.shape[1]), np.nan, np.float32)
        samples[numbers + shifts[np.searchsorted(firsts, numbers, "right") - 1] - start] = stored
        return samples

    return GappedRead(read, starts, lasts + shifts)
