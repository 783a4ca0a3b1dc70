"""One live account of a rhythm that both a rule and the network report."""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace

from fed_ecg.analysis.episodes import Episode, Episodes

REMEMBERED_BEATS = 300  # a minute of the fastest rhythm; news never comes later than that


class Joiner:
    """Joins the parts of a rhythm into episodes that never overlap and keep their first start."""

    def __init__(self) -> None:
        self._open: Episode | None = None
        self._closed_at = float("-inf")
        self._times: deque[float] = deque(maxlen=REMEMBERED_BEATS)

    @property
    def ongoing(self) -> Episodes:
        return [self._open] if self._open else []

    def found(self, times: Iterable[float]) -> None:
        """Take the times of new beats, to count those of an episode."""
        self._times += times

    def take(self, lasting: Episodes, ended: Episodes) -> Episodes:
        """Take all parts that are under way or have just ended. Return the episodes that end."""
        closed, may_grow = [], False
        for part in sorted(lasting + ended, key=lambda part: part.start_s):
            if self._open and part.start_s > self._open.stop_s and not may_grow:
                closed += self._close()
            if part.stop_s > self._closed_at:
                self._open = self._with(part)
            may_grow = may_grow or part in lasting
        return closed if lasting else closed + self._close()

    def _with(self, part: Episode) -> Episode:
        if not self._open:
            start = max(part.start_s, self._closed_at)
            count = sum(start <= time <= part.stop_s for time in self._times)
            return replace(part, start_s=start, beats=count)
        stop = max(self._open.stop_s, part.stop_s)
        added = sum(self._open.stop_s < time <= stop for time in self._times)
        return replace(self._open, stop_s=stop, beats=self._open.beats + added)

    def _close(self) -> Episodes:
        closed = self.ongoing
        if self._open:
            self._closed_at, self._open = self._open.stop_s, None
        return closed
