"""How the network sees each beat of a recording, kept up as beats are added and taken away."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fed_ecg.beats.features.sets import BLOCK_BEATS, CONTEXT_BEATS
from fed_ecg.recordings.recording import Floats, Integers

Describe = Callable[[Floats], tuple[Floats, Floats]]  # beats' times to what `embed` gives


@dataclass(frozen=True)
class Descriptions:
    """Indexed, it gives beats' inputs. A day's are too large to copy, so changes are patches."""

    describe: Describe
    times: Floats
    logits: Floats
    detected: Floats  # the inputs of the beats as they were detected
    patches: Floats
    rows: Integers  # of each beat, counting through `detected` and on through `patches`
    exact: bool = True  # whether `analyze` would describe these beats just so

    @classmethod
    def of(cls, times: Floats, describe: Describe) -> Self:
        inputs, logits = describe(times)
        return cls(describe, times, logits, inputs, inputs[:0], np.arange(len(times)))

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, beats: slice | Integers) -> Floats:
        rows = self.rows[beats]
        inputs, patched = self.detected.take(rows, axis=0, mode="clip"), rows >= len(self.detected)
        inputs[patched] = self.patches[rows[patched] - len(self.detected)]
        return inputs

    def mapped(self, function: Callable[[Floats], Floats]) -> Floats:
        """Apply a function of rows to all beats' inputs."""
        return np.concatenate([function(self.detected), function(self.patches)])[self.rows]

    def moved_to(self, times: Floats, exact: bool = False) -> Self:
        """Describe other beats. In a long recording, only those by the difference unless `exact`."""
        differing = np.setxor1d(times, self.times, assume_unique=True)
        if not len(differing) and (self.exact or not exact):
            return self
        start, stop = 0, len(times)
        if not exact and len(times) > BLOCK_BEATS:
            first, last = np.searchsorted(times, differing[[0, -1]]).tolist()
            start, stop = max(start, first - CONTEXT_BEATS), min(stop, last + CONTEXT_BEATS)
        lead_in = min(start, BLOCK_BEATS // 4)  # beats that show the patient's ordinary one
        around = times[start - lead_in : stop + BLOCK_BEATS // 4]
        inputs, logits = (part[lead_in:][: stop - start] for part in self.describe(around))
        whole = stop - start == len(times)
        kept = self.patches[:0] if whole else self.patches
        rows = len(self.detected) + len(kept) + np.arange(len(inputs))
        old_stop = stop + len(self) - len(times)
        return replace(
            self,
            times=times,
            logits=np.concatenate([self.logits[:start], logits, self.logits[old_stop:]]),
            patches=np.concatenate([kept, inputs]),
            rows=np.concatenate([self.rows[:start], rows, self.rows[old_stop:]]),
            exact=whole,
        )
