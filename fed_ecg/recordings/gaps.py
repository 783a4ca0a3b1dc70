"""Files that store only what was recorded, read as if their gaps held NaN."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fed_ecg.recordings.recording import Floats, Integers


@dataclass(frozen=True)
class Spread:
    """Stored rows in unbroken runs: run `i` starts at row `firsts[i]`, `shifts[i]` samples late."""

    read_rows: Callable[[int, int], Floats]
    rows: int
    firsts: Integers
    shifts: Integers  # ascending

    @property
    def length(self) -> int:
        return self.rows + int(self.shifts[-1])

    def read(self, start: int, stop: int) -> Floats:
        first, last = self._rows_before(start), self._rows_before(stop)
        stored = self.read_rows(first, last)
        if len(stored) == stop - start:
            return stored
        rows = np.arange(first, last)
        shifts = self.shifts[np.searchsorted(self.firsts, rows, "right") - 1]
        samples = np.full((stop - start, stored.shape[1]), np.nan, np.float32)
        samples[rows + shifts - start] = stored
        return samples

    def _rows_before(self, sample: int) -> int:
        run = np.searchsorted(self.firsts + self.shifts, sample, "right") - 1
        end = self.firsts[run + 1] if run + 1 < len(self.firsts) else self.rows
        return int(min(sample - self.shifts[run], end))
