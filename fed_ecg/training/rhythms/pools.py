"""Examples sorted by what they can teach, so that each kind of label gets its share of a batch."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from fed_ecg.beats.cleaning import RATE
from fed_ecg.beats.features.sets import OUTLINED
from fed_ecg.beats.prepare import Prepared, prepare
from fed_ecg.parallel import in_threads, one_blas_thread
from fed_ecg.recordings.recording import Beats, Cover, Floats, Labels, N, Recording
from fed_ecg.training.rhythms.examples import (
    MADE_UP,
    WITH_AF,
    Example,
    cut_strip,
    eventful,
    example,
    excerpt,
    remix,
    timing_example,
    variation,
)

SECONDS_A_VARIATION, MOST_VARIED = 30, 20  # a long recording gets so many times a strip's
PARTS, PART_SECONDS = 8, 300  # that stand for a longer recording
STRIP_REMIX_PROBABILITIES = 0.7, 0.25  # of a normal strip: made up, and on real timings
TIMING_EXAMPLES = 6000


class Pool(Enum):
    BEATS = auto()  # real recordings and their variations, by the kind of their labels
    STRETCHES = auto()
    ALARMS = auto()
    FINDINGS = auto()
    NOISE = auto()  # noisy strips are few, and the likeliest to be taken for VF
    MADE_UP = auto()  # synthetic remixes
    REAL_TIMES = auto()
    STRIP_REMIXES = auto()  # they keep a hand-held device from becoming the cue for "no ectopy"
    TIMINGS = auto()  # no signal


Pools = dict[Pool, list[Example]]


@dataclass(frozen=True)
class Supplies:
    """What variations and remixes draw on, and how many a recording gives."""

    timings: Sequence[Labels] = ()  # beats without a signal
    noises: Sequence[Floats] = ()  # cleaned
    variations: int = 3  # of a strip
    remixes: int = 32  # of each kind, from a recording with labelled beats
    strips: int = 0  # cut from one with rhythms too, for lack of real findings

    def draw_timings(self, rng: np.random.Generator) -> Labels:
        """A longer recording holds more, but no patient should outweigh the rest."""
        weights = np.sqrt([len(each) for each in self.timings])
        return self.timings[rng.choice(len(weights), p=weights / weights.sum())]


def pools_of_each(
    recordings: Sequence[tuple[Recording, Labels]], supplies: Supplies, seed: int
) -> list[Pools]:
    """Return each labelled recording's examples."""

    def own(index: int) -> Pools:
        pools: Pools = defaultdict(list)
        (recording, labels), rng = recordings[index], np.random.default_rng([seed, index])
        prepared = prepare(recording, OUTLINED)
        pools[pool_of(labels)] += real_examples(prepared, labels, rng)
        for pool, made in varied_examples(prepared, labels, supplies, rng):
            pools[pool] += [made] if made else []
        return pools

    with one_blas_thread():
        return in_threads(own, range(len(recordings)))


def timing_pools(supplies: Supplies, seed: int) -> Pools:
    rng, count = np.random.default_rng(seed), TIMING_EXAMPLES if supplies.timings else 0
    return {Pool.TIMINGS: [timing_example(supplies.draw_timings(rng), rng) for _ in range(count)]}


def merged(several: Sequence[Pools]) -> Pools:
    return {pool: [x for pools in several for x in pools.get(pool, ())] for pool in Pool}


def real_examples(prepared: Prepared, labels: Labels, rng: np.random.Generator) -> list[Example]:
    """Describe a recording as it is, or some parts of a long one."""
    seconds = len(prepared.signal) / RATE
    if seconds <= PARTS * PART_SECONDS:
        return [example(prepared.signal, prepared.times, prepared.unreadable, labels)]
    is_labelled = labels.known.any() or labels.rhythms
    times = [
        eventful(labels, rng) if is_labelled else rng.uniform(0, seconds) for _ in range(PARTS)
    ]
    starts = np.unique(np.floor_divide(times, PART_SECONDS)) * PART_SECONDS
    return [
        excerpt(prepared, labels, min(start, seconds - PART_SECONDS), PART_SECONDS)
        for start in starts
    ]


def varied_examples(
    prepared: Prepared, labels: Labels, supplies: Supplies, rng: np.random.Generator
) -> Iterator[tuple[Pool, Example | None]]:
    """Yield a recording's variations and remixes."""
    signal, pool = prepared.signal, pool_of(labels)
    made_up = MADE_UP if supplies.timings else WITH_AF
    count = len(signal) // (RATE * SECONDS_A_VARIATION)
    for _ in range(np.clip(count, supplies.variations, MOST_VARIED * supplies.variations)):
        yield pool, variation(signal, labels, supplies.noises, rng)

    if pool is Pool.BEATS and labels.cover is not Cover.BEATS:  # a remix needs consecutive labels
        first, last = np.flatnonzero(labels.known)[[0, -1]]
        beats = labels[first : last + 1]
        for _ in range(supplies.remixes):
            yield Pool.MADE_UP, remix(signal, beats, None, rng, made_up)
            if supplies.timings:
                yield Pool.REAL_TIMES, remix(signal, beats, supplies.draw_timings(rng), rng)
        for _ in range(supplies.strips if labels.rhythms and labels.known.all() else 0):
            yield Pool.FINDINGS, cut_strip(signal, labels, rng)
    elif labels.finding == "normal" and len(prepared.times) and not prepared.unreadable:
        normal = Beats(prepared.times, np.full(len(prepared.times), N))
        invented, real = rng.random(2) < STRIP_REMIX_PROBABILITIES
        if invented:
            yield Pool.STRIP_REMIXES, remix(signal, normal, None, rng, made_up)
        if real and supplies.timings:
            yield Pool.STRIP_REMIXES, remix(signal, normal, supplies.draw_timings(rng), rng)


def pool_of(labels: Labels) -> Pool:
    if labels.known.any():
        return Pool.BEATS
    if labels.rhythms:
        return Pool.STRETCHES
    if labels.alarm:
        return Pool.ALARMS
    return Pool.NOISE if labels.finding == "noisy" else Pool.FINDINGS
