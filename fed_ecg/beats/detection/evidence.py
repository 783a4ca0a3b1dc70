"""What the network sees in each frame of a piece of signal. Pieces don't depend on each other."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil

import bottleneck
import numpy as np

from fed_ecg.beats.cleaning import LARGEST
from fed_ecg.beats.detection.quality import FRAME, READABLE, lead_states
from fed_ecg.beats.series import mirrored
from fed_ecg.graphs import Graph, packaged_graph
from fed_ecg.recordings.recording import Floats, Integers

MEMORY = 1351  # frames (a minute) over which a lead's usual level is taken
CONTEXT = 115  # frames (5 s) before a frame that reach it through the network, or as lasting noise
AHEAD = 27  # and after it (1.2 s)
LEVEL_WINDOW = np.hanning(47)[1:-1] / 23  # 2 s
BLANK = 0.01  # of the local level; a usual level below it is that of a gap, and tells nothing
LEVEL_AHEAD = 11  # frames (0.5 s) of it
LEVEL_BACK = len(LEVEL_WINDOW) - 1 - LEVEL_AHEAD

UsualLevel = Callable[[Floats, int], Floats]  # see `usual_level`


@dataclass(frozen=True)
class Evidence:
    """A piece of signal that begins with the frame `first`."""

    first: int
    raw: Floats  # (samples, leads)
    cleaned: Floats
    states: Integers  # (leads, frames)
    local: Floats  # (leads, frames): see `local_level`
    usual: Floats
    beat: Floats  # each frame's probability
    noise: Floats


def usual_level(local: Floats, count: int) -> Floats:
    """Return the median of (leads, frames) over the minute up to each of the last `count` frames."""
    size = min(MEMORY, local.shape[1])
    padded = mirrored(local, max(0, count + size - 1 - local.shape[1]), 0)
    return bottleneck.move_median(padded, size)[:, -count:]


def gather(
    frames: range,
    raw: Floats,
    fs: float,
    cleaned: Floats,
    detector: Graph | None,
    usual_of: UsualLevel = usual_level,
) -> Evidence:
    """Look at some frames. `raw` begins with them, and `cleaned` ends with them."""
    if (wild := np.abs(raw) >= LARGEST).any():
        raw = np.where(wild, np.nan, raw)
    known = cleaned[(ceil(len(cleaned) / FRAME) - len(frames)) * FRAME :]
    states = lead_states(raw, fs, frames)
    inputs = detector_inputs(cleaned, states, usual_of)
    ((beat, noise),) = (detector or packaged_graph("detector"))(inputs)
    local, usual = inputs["local_level"], inputs["usual_level"]
    return Evidence(frames.start, raw, known, states, local, usual, beat, noise)


def detector_inputs(
    cleaned: Floats, states: Integers, usual_of: UsualLevel = usual_level
) -> dict[str, Floats]:
    """Return the network's inputs for the last frames, whose states (leads, frames) are given."""
    leads = np.zeros((cleaned.shape[1], ceil(len(cleaned) / FRAME) * FRAME), np.float32)
    leads[:, : len(cleaned)] = cleaned.T
    count = states.shape[1]
    recent = leads[:, -count * FRAME :]
    if states.any():
        recent[np.repeat(states != READABLE, FRAME, axis=1)] = 0
    local = local_level(leads)
    local, usual = local[:, -count:], usual_of(local, count)
    usual = np.where(usual < BLANK * local, local, usual)
    return {"signal": recent, "local_level": local, "usual_level": usual}


def local_level(leads: Floats) -> Floats:
    """Return the running RMS of (leads, samples) for each frame, from 1.5 s back to 0.5 s ahead."""
    squares = np.square(leads, dtype=float).reshape(len(leads), -1, FRAME)  # they fit in any unit
    power = mirrored(squares @ np.full(FRAME, 1 / FRAME), LEVEL_BACK, LEVEL_AHEAD)
    return np.sqrt([np.correlate(lead, LEVEL_WINDOW) for lead in power]).astype(np.float32)
