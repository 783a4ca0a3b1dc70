"""Examples sorted by what they can teach, so that each kind of label gets its share of a batch."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from fed_ecg.beats.features.sets import OUTLINED
from fed_ecg.beats.prepare import prepare
from fed_ecg.parallel import in_threads, one_blas_thread
from fed_ecg.recordings.recording import Beats, Floats, Labels, N, Recording
from fed_ecg.training.rhythms.examples import Example, example, remix, timing_example, variation

SECONDS_A_VARIATION, VARIATIONS = 30, (3, 60)  # of a recording: at least, and at most
REMIXES = 32  # of each kind, from a recording with labelled beats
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
    """What variations and remixes draw on."""

    timings: Sequence[Labels] = ()  # beats without a signal
    noises: Sequence[Floats] = ()  # cleaned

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
        for pool, made in _examples(
            *recordings[index], supplies, np.random.default_rng([seed, index])
        ):
            pools[pool] += [made] if made else []
        return pools

    with one_blas_thread():
        return in_threads(own, range(len(recordings)))


def timing_pools(supplies: Supplies, seed: int) -> Pools:
    rng, count = np.random.default_rng(seed), TIMING_EXAMPLES if supplies.timings else 0
    return {Pool.TIMINGS: [timing_example(supplies.draw_timings(rng), rng) for _ in range(count)]}


def merged(several: Sequence[Pools]) -> Pools:
    return {pool: [x for pools in several for x in pools.get(pool, ())] for pool in Pool}


def _examples(
    recording: Recording, labels: Labels, supplies: Supplies, rng: np.random.Generator
) -> Iterator[tuple[Pool, Example | None]]:
    prepared = prepare(recording, OUTLINED)
    signal, pool = prepared.signal, _pool_of(labels)
    yield pool, example(signal, prepared.times, prepared.unreadable, labels)
    for _ in range(np.clip(int(recording.seconds / SECONDS_A_VARIATION), *VARIATIONS)):
        yield pool, variation(signal, labels, supplies.noises, rng)

    if pool is Pool.BEATS:
        for _ in range(REMIXES):
            yield Pool.MADE_UP, remix(signal, labels, None, rng)
            if supplies.timings:
                yield Pool.REAL_TIMES, remix(signal, labels, supplies.draw_timings(rng), rng)
    elif labels.finding == "normal" and len(prepared.times) and not prepared.unreadable:
        beats = Beats(prepared.times, np.full(len(prepared.times), N))
        made_up, real = rng.random(2) < STRIP_REMIX_PROBABILITIES
        if made_up:
            yield Pool.STRIP_REMIXES, remix(signal, beats, None, rng)
        if real and supplies.timings:
            yield Pool.STRIP_REMIXES, remix(signal, beats, supplies.draw_timings(rng), rng)


def _pool_of(labels: Labels) -> Pool:
    if labels.known.any():
        return Pool.BEATS
    if labels.rhythms:
        return Pool.STRETCHES
    if labels.alarm:
        return Pool.ALARMS
    return Pool.NOISE if labels.finding == "noisy" else Pool.FINDINGS
