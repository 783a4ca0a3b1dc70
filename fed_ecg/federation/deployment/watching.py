"""How a staying client notices that its files have changed."""

import time
from collections.abc import Callable

LOOK_SECONDS = 2.0  # at least, between looks
MOST_BUSY = 0.05  # the share of the time that looking at thousands of files may take


class FilesChanged(Exception):
    pass


class Watch:
    """Tells of a change once two looks agree on it, so that most copying is over."""

    def __init__(self, stamp: Callable[[], str]) -> None:
        self.stamp = stamp
        self.told = self.seen = stamp()
        self.due = 0.0

    def look(self) -> None:
        """Raise FilesChanged, once for each change."""
        if (started := time.monotonic()) < self.due:
            return
        before, self.seen = self.seen, self.stamp()
        self.due = started + max(LOOK_SECONDS, (time.monotonic() - started) / MOST_BUSY)
        if before == self.seen != self.told:
            self.told = self.seen
            raise FilesChanged
