"""Times, episodes and a whole summary in words for people."""

from fed_ecg.summary.rhythms import BEATLESS, MAIN_RHYTHMS
from fed_ecg.summary.summary import RatedEpisode, RhythmTotal, Summary

FULL_NAMES = {
    "VF": "Ventricular fibrillation or flutter",
    "VT": "Ventricular tachycardia",
    "AF": "Atrial fibrillation or flutter",
    "SVT": "Supraventricular tachycardia",
    "paced": "Paced rhythm",
}
SUSTAINED = 30  # seconds, from which an episode is told by its time and not its beats
BY_BURDEN = ("AF", "paced")  # of these, the share of time says more than the longest episode


def headline(summary: Summary) -> str:
    """Say in a line what was found, the most dangerous first."""
    whole, pauses, lost = summary.whole, summary.rhythms["pause"], summary.unreadable.seconds
    parts = [f"finding: {summary.finding}"]
    parts += [f"{r} {amount(r, summary.rhythms[r])}" for r in found_rhythms(summary)]
    if shows_no_heart(summary):
        parts.append("no heartbeats were found; check the electrodes, --lead and the sampling rate")
        return "; ".join(parts)
    classes = ", ".join(f"{number:,} {name}" for name, number in whole.counts.items() if number)
    if whole.beats:
        parts.append(f"{whole.beats:,} beats ({classes})")
    if pauses.longest:
        which = "a pause of" if pauses.episodes == 1 else f"{pauses.episodes:,} pauses, the longest"
        parts.append(f"{which} {extent(pauses.longest)}")
    if whole.unreadable_s:
        parts.append(f"{whole.unreadable_s:,.1f} s unreadable ({', '.join(sorted(lost))})")
    return "; ".join(parts)


def found_rhythms(summary: Summary) -> list[str]:
    """Return the main rhythms that have an episode, the most dangerous first."""
    return [rhythm for rhythm in MAIN_RHYTHMS if summary.rhythms[rhythm].episodes]


def shows_no_heart(summary: Summary) -> bool:
    """Tell whether the signal may be no ECG at all. VF has no beats either, but is one."""
    return not (summary.whole.beats or summary.rhythms["VF"].episodes)


def full_name(rhythm: str) -> str:
    return FULL_NAMES.get(rhythm, rhythm[0].upper() + rhythm[1:])


def amount(rhythm: str, total: RhythmTotal) -> str:
    """Say how much there is of a rhythm, in words that follow its name."""
    if rhythm in BY_BURDEN or not total.longest:
        return f"for {duration(total.seconds)} ({share(total.burden)} of readable time)"
    if total.episodes == 1:
        return f"for {extent(total.longest)}"
    return f"{total.episodes:,} times, the longest {extent(total.longest)}"


def extent(episode: RatedEpisode) -> str:
    """Say how long an episode is, in the measure that suits its rhythm."""
    rhythm, seconds = episode.rhythm, episode.seconds
    if rhythm.endswith("geminy"):
        return f"{episode.beats:,} ectopic beats in {duration(seconds)}"
    if rhythm in BEATLESS:
        length = f"{seconds:.2f} s" if rhythm != "VF" and seconds < 600 else duration(seconds)
        return f"at least {length}" if episode.at_least else length
    if not episode.heart_rate:
        return duration(seconds)
    is_timed = rhythm in BY_BURDEN or (rhythm in MAIN_RHYTHMS and seconds >= SUSTAINED)
    length = duration(seconds) if is_timed else f"{episode.beats:,} beats"
    return f"{length} at {episode.heart_rate:.0f} bpm"


def share(percent: float | None) -> str:
    if percent is None:
        return "–"
    return "<0.1 %" if 0 < percent < 0.05 else f"{percent:.1f} %"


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
