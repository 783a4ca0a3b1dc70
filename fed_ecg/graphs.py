"""Running a network without torch. `fed_ecg.training.tracing` writes the graphs that this runs."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # else ONNX Runtime reports to Microsoft once imported

import onnxruntime

TRAINED = Path(__file__).with_name("trained")


class Graph:
    """An ONNX graph. A run takes one thread, so it sums in one order, and several may go at once."""

    def __init__(self, content: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # it would keep a plan for every length of input
        self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        self.inputs = {each.name: each.shape for each in self._session.get_inputs()}
        self.outputs = {each.name: each.shape for each in self._session.get_outputs()}

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        return self._session.run(None, inputs)


@cache
def packaged_graph(name: str) -> Graph:
    return Graph(graph_path(name).read_bytes())


def graph_path(name: str) -> Path:
    return TRAINED / f"{name}.onnx"
