"""Times, episodes and a whole summary in words for people."""

from fed_ecg.analysis.episodes import Episode
from fed_ecg.summary.summary import Summary


def headline(summary: Summary) -> str:
    """Say in a line what was found."""
    whole, pauses, lost = summary.whole, summary.rhythms["pause"], summary.unreadable.seconds
    if not whole.beats:
        return "no heartbeats were found; check the electrodes, --lead and the sampling rate"
    classes = ", ".join(f"{number:,} {name}" for name, number in whole.counts.items() if number)
    parts = [f"{whole.beats:,} beats ({classes})"]
    if pauses.longest:
        which = "a pause of" if pauses.episodes == 1 else f"{pauses.episodes:,} pauses, the longest"
        parts.append(f"{which} {extent(pauses.longest)}")
    if whole.unreadable_s:
        parts.append(f"{whole.unreadable_s:,.1f} s unreadable ({', '.join(sorted(lost))})")
    return "; ".join(parts)


def extent(episode: Episode) -> str:
    """Say how long an episode is, in the measure that suits its rhythm."""
    seconds = episode.seconds
    if episode.beats < 2:
        length = f"{seconds:.2f} s" if seconds < 600 else duration(seconds)
        return f"at least {length}" if episode.at_least else length
    if episode.rhythm.endswith("geminy"):
        return f"{episode.beats:,} ectopic beats in {duration(seconds)}"
    return f"{episode.beats:,} beats at {60 * (episode.beats - 1) / seconds:.0f} bpm"


def clock(seconds: float) -> str:
    """Spell a time since the start of a recording as h:mm:ss."""
    minutes, second = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}"


def duration(seconds: float) -> str:
    """Spell a length of time in the two units that suit it."""
    if seconds < 59.95:
        return f"{seconds:.1f}".removesuffix(".0") + " s"
    if seconds < 3599.5:
        return "{} min {} s".format(*divmod(round(seconds), 60)).removesuffix(" 0 s")
    return "{} h {} min".format(*divmod(round(seconds / 60), 60)).removesuffix(" 0 min")
