"""Readable time without a beat: pauses and asystole."""

from fed_ecg.analysis.episodes import Episode, Episodes

PAUSE_SECONDS = 2.0
ASYSTOLE_SECONDS = 4.0  # which are a pause even if no beat was read before them


class PauseFinder:
    """Takes beats and interruptions in order of time, and returns pauses as they end."""

    def __init__(self) -> None:
        self._since, self._after_beat = 0.0, False  # readable and without a beat since then

    def until(self, time: float, at_beat: bool = False) -> Episodes:
        """Return the pause under way if it is one by `time`, and again as asystole if it is that."""
        seconds = time - self._since
        if seconds < (PAUSE_SECONDS if self._after_beat else ASYSTOLE_SECONDS):
            return []
        rhythms = ("pause", "asystole") if seconds >= ASYSTOLE_SECONDS else ("pause",)
        at_least = not (self._after_beat and at_beat)
        return [Episode(rhythm, self._since, time, 0, at_least) for rhythm in rhythms]

    def take(self, start: float, stop: float, is_beat: bool) -> Episodes:
        """Take a beat, which stops where it starts, or a stretch of unreadable time or VF."""
        ended = self.until(start, is_beat)
        if stop >= self._since:
            self._since, self._after_beat = stop, is_beat
        return ended
