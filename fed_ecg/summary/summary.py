"""All that is reported of a recording, as plain data: `asdict` makes it ready for JSON.

Times are seconds from the recording's start, heart rates beats a minute and shares per cent.
None stands where nothing could be read.
"""

from dataclasses import dataclass

from fed_ecg.analysis.episodes import BRADYCARDIA, Episode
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


@dataclass(frozen=True, slots=True)
class RatedEpisode(Episode):
    heart_rate: float | None = None  # over its readable intervals


@dataclass(frozen=True)
class RhythmTotal:
    """All episodes of one rhythm."""

    episodes: int
    seconds: float  # that are readable
    burden: float | None  # their share of all readable time
    longest: RatedEpisode | None  # of a pattern: the most beats, and the fastest of those
    fastest: RatedEpisode | None
    slowest: RatedEpisode | None

    @property
    def most_extreme(self) -> RatedEpisode | None:
        """The fastest, unless slowness is what matters."""
        return self.slowest if self.slowest and self.slowest.rhythm == BRADYCARDIA else self.fastest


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
    rhythms: list[tuple[str, float, float]]  # the main ones in it, each with its start and stop


@dataclass(frozen=True)
class Summary:
    name: str
    start: str | None  # in ISO 8601
    finding: str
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

    episodes: list[RatedEpisode]
    main_episodes: list[RatedEpisode]  # as many as a page can list, in order of time
    rhythms: dict[str, RhythmTotal]  # the most dangerous first
    timeline: dict[
        str, list[Span]
    ]  # by rhythm, and "unreadable"; gaps too short to draw are closed
    unreadable: UnreadableTime

    shown_whole: bool  # whether the excerpts cover the recording, or show its main findings
    episode_excerpts: list[list[Excerpt]]  # of each chosen episode, the most dangerous first
    excerpts: list[Excerpt]
    waves: dict[str, list[list[float]]]  # by class, the main lead around some of its beats
