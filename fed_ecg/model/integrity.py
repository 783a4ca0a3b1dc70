"""Whether weights can be what training left."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from fed_ecg.beats.features.sets import FEATURE_SETS
from fed_ecg.config import Architecture
from fed_ecg.graphs import packaged_graph
from fed_ecg.recordings.recording import CLASSES, Floats

LARGEST_WEIGHT = 1e5  # training stays far below, and six layers of these don't overflow
LONGEST_RUN = 16  # of equal weights, which start at random. A disk's sector holds 128
LONGEST_DECAYED_RUN = 1000  # in a model whose unused weights decayed to 0, as a -0 shows


def are_in_range(weights: Mapping[str, Floats]) -> bool:
    return all((np.abs(array) < LARGEST_WEIGHT).all() for array in weights.values())


def look_whole(weights: Mapping[str, Floats], architecture: Architecture) -> bool:
    """Judge a file without a digest by its names and shapes, and by runs of one value.

    Biases and a review's correction start at 0, and may stay there.
    """
    shapes = _shapes(architecture, reviewed="correction.weight" in weights)
    found = {name: array.shape for name, array in weights.items() if array.dtype == np.float32}
    if found != shapes or len(weights) != len(shapes):
        return False
    drawn = [x for name, x in weights.items() if "weight" in name and "correction" not in name]
    decayed = any(np.signbit(array[array == 0]).any() for array in drawn)
    return max(map(_longest_run, drawn)) <= (LONGEST_DECAYED_RUN if decayed else LONGEST_RUN)


def misfit_of_rhythm_network(weights: Mapping[str, Floats]) -> str | None:
    """Describe the first weight that is not as the network's graphs take it, if there is one."""
    shapes = {
        name: tuple(shape)
        for graph in ("rhythm-beats", "rhythm-waves")
        for name, shape in list(packaged_graph(graph).inputs.items())[1:]
    }
    for name in sorted(shapes.keys() | weights.keys()):
        if name not in weights:
            return f"{name} is missing"
        if name not in shapes:
            return f"{name} is unknown"
        if (weights[name].shape, weights[name].dtype) != (shapes[name], np.float32):
            return f"{name} is not float32 of shape {shapes[name]}"
    return None


def _longest_run(array: Floats) -> int:
    bits = array.ravel().view(np.uint32)
    return int(np.diff(np.r_[-1, np.flatnonzero(bits[1:] != bits[:-1]), bits.size - 1]).max())


def _shapes(architecture: Architecture, reviewed: bool) -> dict[str, tuple[int, ...]]:
    """Those of the only two networks that were ever saved without a digest."""
    features, classes = FEATURE_SETS[architecture.features].size, len(CLASSES)
    dense = architecture.network == "dense"
    stacks = (
        {"base": [features, 256, 128, 64], "head": [64, 32, 16, classes]}
        if dense
        else {
            "base.lead": [98, 64, 32],
            "base.rhythm": [42, 32],
            "base.joint": [96, 64],
            "head": [64, 32, classes],
        }
    )
    shapes: dict[str, tuple[int, ...]] = {}
    for stack, widths in stacks.items():
        for index, (inputs, outputs) in enumerate(pairwise(widths)):
            layer = f"{stack}.{2 * index}"
            shapes[f"{layer}.weight"] = (outputs, inputs) if dense else (3, inputs, outputs)
            shapes[f"{layer}.bias"] = (outputs,) if dense else (3, 1, outputs)
    if reviewed:
        shapes["correction.weight"] = (classes, features + (64 if dense else 3 * 64))
        shapes["correction.bias"] = (classes,)
    return shapes
