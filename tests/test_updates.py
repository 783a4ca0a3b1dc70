"""Live events of the rhythms that rules find and of those that the network names."""

from collections import Counter
from dataclasses import astuple, replace
from itertools import pairwise

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from fed_ecg.analysis.episodes import Episode
from fed_ecg.analysis.rules import find_episodes
from fed_ecg.analysis.updates import EventUpdate, Reporter
from fed_ecg.recordings.recording import Beats, F, N, S, V

PARTS = st.tuples(
    st.sampled_from([N, N, S, V, V, F]),
    st.sampled_from([0.25, 0.375, 0.5, 1, 1.75, 2.5, 5]),
    st.integers(1, 12),
)


def beats_of(parts):
    """Each part is a class, an interval and a number of beats."""
    classes, intervals, counts = np.reshape(parts, (-1, 3)).T
    counts = counts.astype(int)
    return Beats(np.cumsum(intervals.repeat(counts)), classes.repeat(counts).astype(int))


def follow(beats, seconds, named=(), lag=0):
    """Return each event with its second. The network knows of a moment `lag` seconds later."""
    reporter, events = Reporter(), []
    for now in range(1, seconds + 1):
        new, known = beats.between(now - 1, now), now - lag
        updates = reporter.found(new.times, [])
        for time, beat_class in zip(new.times.tolist(), new.classes.tolist(), strict=True):
            updates += reporter.beat(time, beat_class, 1)
        lasting = [replace(e, stop_s=known) for e in named if e.start_s < known < e.stop_s]
        updates += reporter.named(lasting, [e for e in named if known - 1 < e.stop_s <= known])
        updates += reporter.lasting(now) + (reporter.finish() if now == seconds else [])
        events += [(now, update) for update in updates if isinstance(update, EventUpdate)]
    return events


def ends(events):
    return [(*e[:3], e.beats, e.at_least) for _, e in events if not e.ongoing]


@settings(max_examples=150)
@given(st.lists(PARTS, max_size=12))
@example([(V, 1, 2), (V, 0.25, 2)])
@example([(V, 0.25, 5), (V, 1, 5), (V, 0.375, 2)])
def test_the_rules_give_live_what_they_give_for_a_whole_recording(parts):
    beats = beats_of(parts)
    seconds = int(beats.times.max(initial=0)) + 3
    whole = find_episodes(beats, [], seconds)
    assert sorted(ends(follow(beats, seconds))) == sorted(map(astuple, whole))


@settings(max_examples=150)
@given(
    st.lists(PARTS, max_size=12),
    st.lists(st.tuples(st.sampled_from(["VT", "VT", "VF", "AF"]), *[st.integers(1, 9)] * 2)),
    st.integers(0, 6),
)
@example([(N, 0.25, 4), (N, 2.5, 2)], [("VF", 5, 1)], 3)
def test_every_event_ends_once_and_vt_never_overlaps_vt(parts, spells, lag):
    named, time = [], 0
    for rhythm, gap, length in spells:
        named.append(Episode(rhythm, time + gap, time := time + gap + length, 0))
    events = follow(beats_of(parts), 80, named, lag)
    assert Counter(end[:2] for end in ends(events)) == Counter({event[:2] for _, event in events})
    assert not any(event.ongoing for event in {e[:2]: e for _, e in events}.values())
    tachycardias = [end for end in ends(events) if end[0] == "VT"]
    assert all(earlier[2] <= later[1] for earlier, later in pairwise(tachycardias))


def test_rhythms_are_announced_as_soon_as_they_qualify():
    events = follow(beats_of([(N, 1, 3), (V, 0.25, 30)]), 20)
    first = {event.event: now for now, event in reversed(events)}
    assert first == {"V run": 4, "VT": 4, "extreme tachycardia": 7, "pause": 13, "asystole": 15}


def test_named_vt_carries_on_that_of_the_rule():
    beats = beats_of([(N, 1, 3), (V, 0.5, 8), (V, 1, 6), (N, 1, 5)])
    events = follow(beats, 19, [Episode("VT", 3, 13, 15)], lag=3)
    assert [end for end in ends(events) if end[0] == "VT"] == [("VT", 3.5, 13, 14, False)]


def test_there_is_no_pause_while_vf_lasts_but_there_may_be_one_after_it():
    events = follow(beats_of([(N, 1, 5)]), 40, [Episode("VF", 5.5, 30, 0)], lag=1)
    assert ends(events) == [
        ("VF", 5.5, 30, 0, False),
        ("pause", 30, 40, 0, True),
        ("asystole", 30, 40, 0, True),
    ]


def test_a_pause_that_turns_out_to_be_vf_is_cut_back():
    events = follow(beats_of([(N, 1, 5)]), 20, [Episode("VF", 5.5, 30, 0)], lag=3)
    assert ends(events) == [("pause", 5, 5.5, 0, True), ("VF", 5.5, 17, 0, False)]
