"""All that is reported of a recording, as plain data: `asdict` makes it ready for JSON.

Times are seconds from the recording's start, heart rates beats a minute and shares per cent.
None stands where nothing could be read.
"""

from dataclasses import dataclass

from fed_ecg.analysis.episodes import Episode, Episodes
from fed_ecg.beats.detection.quality import Stretch

Series = list[float | None]
Span = tuple[float, float]


@dataclass(frozen=True)
class Period:
    """The figures of an hour, say, or of the whole recording."""

    start_s: float
    stop_s: float
    beats: int
    counts: dict[str, int]  # by class
    burden: dict[str, float | None]  # each class's share of the beats
    heart_rate: float | None
    patterns: dict[str, int]  # episodes that start in it, S and V together: "run", "pause"...
    readable_s: float
    unreadable_s: float
    unreadable_share: float


@dataclass(frozen=True)
class RhythmTotal:
    """All episodes of one rhythm."""

    episodes: int
    seconds: float
    longest: Episode | None  # of those with equally many beats, the fastest


@dataclass(frozen=True)
class RateTrend:
    """The heart rate over time."""

    period_s: int | None  # that each rate is the mean of; None if they are from beat to beat
    times_s: list[float]
    rates: Series
    unreadable: list[Span]


@dataclass(frozen=True)
class BurdenTrend:
    """The share of ectopic beats over time."""

    period_s: int
    starts_s: list[float]
    burden: dict[str, Series]  # by class


@dataclass(frozen=True)
class UnreadableTime:
    stretches: list[Stretch]
    longest: list[Stretch]  # as many as a page can list, in order of time
    seconds: dict[str, float]  # by reason


@dataclass(frozen=True)
class Excerpt:
    """Some seconds of the cleaned signal, which a page draws as a strip."""

    title: str
    start_s: float
    stop_s: float
    samples: list[Series]  # of each lead, at `cleaning.RATE`
    limits: list[Span]  # of each lead, the lowest and highest value that the strip must fit
    beats: list[tuple[float, str]]  # time and class
    unreadable: list[Stretch]
    marked: list[Span]  # what it is shown for


@dataclass(frozen=True)
class Summary:
    name: str
    seconds: float
    fs: float
    leads: list[str]
    model_name: str
    reviewed_beats: int

    whole: Period
    hours: list[Period]
    rate_range: Span | None  # the lowest and highest mean of RATE_INTERVALS in a row
    rate_trend: RateTrend
    burden_trend: BurdenTrend

    episodes: Episodes
    main_episodes: Episodes  # as many as a page can list, in order of time
    rhythms: dict[str, RhythmTotal]
    unreadable: UnreadableTime

    shown_whole: bool  # whether the excerpts cover the recording, or show its main findings
    excerpts: list[Excerpt]
    waves: dict[str, list[list[float]]]  # by class, the main lead around some of its beats
