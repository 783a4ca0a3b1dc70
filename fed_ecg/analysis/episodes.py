"""Episodes, and the names of their rhythms."""

from dataclasses import dataclass

PATTERNS = ("run", "bigeminy", "trigeminy")  # by the number of N beats between ectopic ones
BRADYCARDIA, TACHYCARDIA = "extreme bradycardia", "extreme tachycardia"
DANGEROUS = ("VF", "asystole", "VT", BRADYCARDIA, TACHYCARDIA)
RHYTHMS = (  # the most dangerous first
    *DANGEROUS,
    *("AF", "SVT", "pause", "paced"),
    *(f"{c} {pattern}" for c in "VS" for pattern in ("run", "couplet", "bigeminy", "trigeminy")),
)


@dataclass(frozen=True, slots=True)
class Episode:
    """A rhythm that lasts from a start to a stop. Episodes of different rhythms may overlap.

    Attributes
    ----------
    rhythm : str
        One of RHYTHMS, such as "AF", "V run" or "pause".
    start_s, stop_s : float
        Seconds from the recording's start: a pattern's first and last beat, or those around a pause.
    beats : int
        The number of its beats. In bigeminy and trigeminy only the ectopic ones count.
    at_least : bool
        Whether it is a pause or asystole that unreadable time, VF or an end of the recording cuts
        short.
    """

    rhythm: str
    start_s: float
    stop_s: float
    beats: int
    at_least: bool = False

    @property
    def seconds(self) -> float:
        return self.stop_s - self.start_s


Episodes = list[Episode]
