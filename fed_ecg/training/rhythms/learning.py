"""Batches of examples, their loss, and the training of each stream on them."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from fed_ecg.beats.features.rhythm import COLUMNS as TIMING_COLUMNS
from fed_ecg.beats.features.sets import OUTLINED
from fed_ecg.config import RHYTHM, Schedule
from fed_ecg.model.model import Weights
from fed_ecg.model.rhythms import Kind, Rhythm, Wave
from fed_ecg.recordings.recording import UNLABELLED, Floats
from fed_ecg.training.loop import descend
from fed_ecg.training.rhythms.examples import Track, TrackSource
from fed_ecg.training.rhythms.network import RhythmNetwork
from fed_ecg.training.rhythms.pools import Pool, Pools

SCHEDULES = {
    "beats": Schedule(steps=5000, learning_rate=0.004, weight_decay=0.3, anneal=True),
    "waves": Schedule(steps=4000, learning_rate=0.003, weight_decay=0.2, anneal=True),
}
STEEPEST = 10
TRACKS = {  # in each step: of beats, and of ticks
    Pool.BEATS: (10, 6),
    Pool.STRETCHES: (3, 15),
    Pool.ALARMS: (2, 5),
    Pool.FINDINGS: (23, 2),
    Pool.NOISE: (1, 3),
    Pool.MADE_UP: (6, 6),
    Pool.REAL_TIMES: (5, 1),
    Pool.STRIP_REMIXES: (3, 0),
    Pool.TIMINGS: (16, 0),
}
# Batches have few shapes, since each new one costs the convolutions a compilation.
SHORT, LONG, TIMINGS_ALONE, TICKS = 48, 96, 128, 84
EVENT_PROBABILITY = 0.5  # that ticks are cut around VT or VF, if their track has any
# Added to each column, the same for all beats of a track. Some columns must stay exact.
SHAPE_NOISE, TIMING_NOISE = 0.15, 0.07
EXACT = ("main_present", "second_present", "own_interval", "usual_interval")

BEATS_A_FINDING, RHYTHM_WEIGHT = 64, 0.5  # in the loss, against the kinds of beats
JOINED_WEIGHT = 0.7  # of the loss that takes VT and VF as one, since people disagree on them
ALARM_WEIGHT, ALARM_BEATS, ALARM_TICKS = 0.3, 4, 8  # the likeliest so many must be VT or VF
SMOOTHING = 0.05  # of findings, on which people disagree too
IMPOSSIBLE = -1e4


class Batch(NamedTuple):
    """Parts of several tracks, padded to one length."""

    inputs: Tensor
    present: Tensor
    allowed: Tensor
    somewhere: Tensor
    findings: Tensor


def initial_weights(seed: int) -> Weights:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return {RHYTHM + name: x.numpy() for name, x in RhythmNetwork().state_dict().items()}


def train_stream(
    weights: Weights,
    stream: str,
    pools: Pools,
    schedule: Schedule,
    rng: np.random.Generator,
    parts: tuple[str, ...] = ("base.", "head."),
) -> Weights:
    """Train some parts of the "beats" or the "waves" stream, and return their weights."""
    network = network_of(weights)
    sources = _beat_sources(pools) if stream == "beats" else _tick_sources(pools)
    if not (sources and schedule.steps):
        return {}
    in_bfloat16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))  # a third faster

    def loss(_: int) -> Tensor:
        total = torch.zeros(())
        for length, shares in sources.items():
            tracks = [of[int(i)] for of, count in shares for i in rng.integers(len(of), size=count)]
            batch = _batch([each.load() for each in tracks], length, stream, rng)
            with torch.autocast("cpu", enabled=in_bfloat16):
                logits = network(stream, batch.inputs, batch.present)
            logs = [each.float().log_softmax(-1) for each in logits]
            total = total + (beats_loss if stream == "beats" else waves_loss)(batch, *logs)
        return total

    parts = tuple(f"{part}{stream}." for part in parts)
    trained = descend(network, parts, loss, schedule.steps, schedule, STEEPEST)
    return {RHYTHM + name: array for name, array in trained.items()}


def network_of(weights: Weights) -> RhythmNetwork:
    with torch.random.fork_rng(devices=[]):
        network = RhythmNetwork()
    network.load_state_dict({k.removeprefix(RHYTHM): torch.tensor(x) for k, x in weights.items()})
    return network


def beats_loss(batch: Batch, kinds: Tensor, rhythms: Tensor, findings: Tensor) -> Tensor:
    """Each argument after the batch holds logarithms of probabilities."""
    allowed_kinds, allowed_rhythms = batch.allowed.split([len(Kind), len(Rhythm)], 2)
    each = _surprise(kinds, allowed_kinds) + RHYTHM_WEIGHT * _surprise(rhythms, allowed_rhythms)
    whole = cross_entropy(
        findings,
        batch.findings,
        ignore_index=UNLABELLED,
        reduction="sum",
        label_smoothing=SMOOTHING,
    )
    alarms = _unconfirmed(rhythms[..., Rhythm.VENTRICULAR], batch.somewhere, ALARM_BEATS)
    return each / BEATS_A_FINDING + whole + alarms


def waves_loss(batch: Batch, waves: Tensor) -> Tensor:
    either = slice(Wave.VT, None)
    joined = batch.allowed.clone()
    joined[..., either] = joined[..., either].any(2, keepdim=True)
    each = torch.lerp(_surprise(waves, batch.allowed), _surprise(waves, joined), JOINED_WEIGHT)
    return each / TICKS + _unconfirmed(
        waves[..., either].logsumexp(2), batch.somewhere, ALARM_TICKS
    )


def _surprise(logs: Tensor, allowed: Tensor) -> Tensor:
    """Sum minus the logarithm of the probability of whatever is allowed. It is 0 if all is."""
    return -logs.masked_fill(~allowed, IMPOSSIBLE).logsumexp(2).sum()


def _unconfirmed(logs: Tensor, somewhere: Tensor, count: int) -> Tensor:
    """A true alarm says that VT or VF lies somewhere before it, so the likeliest steps answer."""
    likeliest = logs.masked_fill(~somewhere, IMPOSSIBLE).topk(count, 1).values
    return -ALARM_WEIGHT * (likeliest * (likeliest > IMPOSSIBLE)).sum() / count


Sources = Mapping[int, Sequence[tuple[Sequence[TrackSource], int]]]  # by length; and how many


def _beat_sources(pools: Pools) -> Sources:
    sources: dict[int, list[tuple[Sequence[TrackSource], int]]] = {}
    for pool, examples in pools.items():
        by_length: dict[int, list[TrackSource]] = {}
        for track in (tracks := [each.beats for each in examples if each.beats]):
            length = SHORT if track.steps <= SHORT else LONG
            by_length.setdefault(TIMINGS_ALONE if pool is Pool.TIMINGS else length, []).append(
                track
            )
        for length, some in by_length.items():
            if count := round(TRACKS[pool][0] * len(some) / len(tracks)):
                sources.setdefault(length, []).append((some, count))
    return sources


def _tick_sources(pools: Pools) -> Sources:
    tracks = {pool: [each.ticks for each in pools[pool] if each.ticks] for pool in pools}
    # VF is rare where beats are labelled, and would be lost among those recordings.
    with_vf = [track for track in tracks.get(Pool.BEATS, ()) if track.has_vf]
    tracks[Pool.STRETCHES] = tracks.get(Pool.STRETCHES, []) + with_vf
    shares = [(some, TRACKS[pool][1]) for pool, some in tracks.items() if some and TRACKS[pool][1]]
    return {TICKS: shares} if shares else {}


def _batch(tracks: Sequence[Track], length: int, stream: str, rng: np.random.Generator) -> Batch:
    shape, step = (len(tracks), length), tracks[0].inputs.shape[1:]
    inputs = np.zeros((*shape, *(step if stream == "beats" else (step[0], 2))), np.float16)
    present, somewhere = np.zeros(shape, np.float32), np.zeros(shape, bool)
    allowed = np.ones((*shape, tracks[0].allowed.shape[1]), bool)
    for row, track in enumerate(tracks):
        start = _start(track, length, stream, rng)
        part, filled = slice(start, start + length), slice(0, min(length, len(track.inputs)))
        inputs[row, filled], present[row, filled] = track.inputs[part], 1
        allowed[row, filled], somewhere[row, filled] = track.allowed[part], track.somewhere[part]
    varied = torch.from_numpy(inputs).float()
    if stream == "beats":
        noise = rng.standard_normal((len(tracks), 1, *step), np.float32)
        varied += torch.from_numpy(noise * _noise_levels(*step))
    else:
        signs = rng.choice(np.array([-1, 1], np.float32), (len(tracks), 2, 1, 1))
        varied = varied.permute(0, 3, 1, 2).contiguous() * torch.from_numpy(signs)
    findings = torch.tensor([track.finding for track in tracks])
    return Batch._make([varied, *map(torch.from_numpy, (present, allowed, somewhere)), findings])


@cache
def _noise_levels(size: int) -> Floats:
    levels = dict.fromkeys(TIMING_COLUMNS, TIMING_NOISE) | dict.fromkeys(EXACT, 0)
    columns = OUTLINED.columns if size == OUTLINED.size else TIMING_COLUMNS
    return np.array([levels.get(name, SHAPE_NOISE) for name in columns], np.float32)


def _start(track: Track, length: int, stream: str, rng: np.random.Generator) -> int:
    """Choose where to cut. A track's ends get more than their share, as a live stream has one."""
    last = max(0, len(track.inputs) - length)
    if track.somewhere.any() or (track.allowed[0].all() and not track.allowed[-1].all()):
        return last  # an alarm speaks only of the end
    start = rng.integers(-length // 4, last + length // 4)
    if stream == "waves" and rng.random() < EVENT_PROBABILITY:
        events = np.flatnonzero(~track.allowed[:, Wave.OTHER])
        start = rng.choice(events) - rng.integers(length) if len(events) else start
    return int(np.clip(start, 0, last))
