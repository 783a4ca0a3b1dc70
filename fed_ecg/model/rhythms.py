"""What the rhythm network makes of a recording: of its beats in sequence, and of its bare waves."""

from enum import IntEnum
from functools import cache
from typing import NamedTuple

import numpy as np

from fed_ecg.beats.cleaning import RATE, even_spans
from fed_ecg.beats.series import running_max
from fed_ecg.graphs import packaged_graph
from fed_ecg.model.model import Model, Weights, load_model
from fed_ecg.recordings.recording import Floats

RUN_BEATS, REACH = 600, 52  # that the network takes at once, and sees either side of each
LONGEST_STRIP = 200  # beats. Of more, STRIPS strips of STRIP beats stand for all
STRIPS, STRIP = 5, 40
SKIP = 2  # the waves are every second cleaned sample
TICK = 32  # cleaned samples (0.18 s) that get one verdict on the waves
TICK_RATE = RATE / TICK
DEAD, DEAD_REACH = 0.02, 4  # of the other lead's height, over so many ticks either side


class Kind(IntEnum):
    """Of a detected beat. The first four are the classes of those names."""

    N, S, V, F, PACED, ARTEFACT = range(6)


class Rhythm(IntEnum):
    """That a beat is in. VENTRICULAR is VT or VF."""

    OTHER, AF, VENTRICULAR = range(3)


class Wave(IntEnum):
    """Of a tick."""

    OTHER, VT, VF = range(3)


class Opinion(NamedTuple):
    """Probabilities, with a row for each beat."""

    kinds: Floats
    rhythms: Floats


def read_beats(model: Model, features: Floats) -> Opinion:
    """Judge consecutive beats by their OUTLINED features."""
    kinds, rhythms = (np.empty((len(features), len(each)), np.float32) for each in (Kind, Rhythm))
    for span in even_spans(len(features), RUN_BEATS):
        rows, lead_in = slice(span.start, span.stop), min(span.start, REACH)
        outputs = _run(model, "beats", features[None, span.start - lead_in : span.stop + REACH])
        kinds[rows], rhythms[rows] = (each[0, lead_in:][: len(span)] for each in outputs[:2])
    return Opinion(kinds, rhythms)


def read_finding(model: Model, features: Floats) -> Floats:
    """Return the probability of each of FINDINGS, for a strip or else over strips from all of it."""
    if len(features) <= LONGEST_STRIP:
        return _run(model, "beats", features[None])[2][0]
    starts = np.linspace(0, len(features) - STRIP, STRIPS, dtype=int)
    return _run(model, "beats", features[starts[:, None] + np.arange(STRIP)])[2].mean(axis=0)


def read_waves(model: Model, signal: Floats) -> Floats:
    """Return the probability of each Wave, for each whole tick of a cleaned signal."""
    return read_ticks(model, in_ticks(signal))


def read_ticks(model: Model, ticks: Floats) -> Floats:
    """As `read_waves`, from what `in_ticks` gives."""
    return _run(model, "waves", np.ascontiguousarray(ticks, np.float32))[0][0]


def in_ticks(signal: Floats) -> Floats:
    """Return (1, 2, ticks, samples). Where a lead is absent or dead, the other stands for both."""
    leads = signal[: len(signal) // TICK * TICK : SKIP, [0, -1]].T.reshape(2, -1, TICK // SKIP)
    heights = running_max(np.abs(leads).max(axis=2), DEAD_REACH, DEAD_REACH)
    return np.where((heights < DEAD * heights[::-1])[..., None], leads[::-1], leads)[None]


def rhythm_weights(model: Model) -> Weights:
    """A model without a rhythm network of its own gets the packaged one."""
    return model.rhythm or _packaged().rhythm


_packaged = cache(load_model)


def _run(model: Model, stream: str, inputs: Floats) -> list[Floats]:
    graph, weights = packaged_graph(f"rhythm-{stream}"), rhythm_weights(model)
    first, *others = graph.inputs
    return graph({first: inputs, **{name: weights[name] for name in others}})
