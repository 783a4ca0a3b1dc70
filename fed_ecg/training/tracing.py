"""From the networks, which are written in torch, to the ONNX graphs that run without it.

python -m fed_ecg.training.tracing      # after changing a network or the detector's weights
"""

from contextlib import suppress
from functools import partial
from itertools import product
from typing import Any

import torch
from pydantic import ValidationError
from torch import Tensor, nn
from torch.export import Dim

from fed_ecg.beats.detection.network import DetectorNetwork, load_detector
from fed_ecg.beats.detection.quality import FRAME
from fed_ecg.beats.features.sets import FEATURE_SETS, OUTLINED
from fed_ecg.config import RHYTHM, STREAMS, Architecture
from fed_ecg.files import replacing
from fed_ecg.graphs import graph_path
from fed_ecg.model.prediction import graph_name
from fed_ecg.model.rhythms import SKIP, TICK
from fed_ecg.recordings.recording import CLASSES
from fed_ecg.training.networks import NETWORKS, Network
from fed_ecg.training.rhythms.network import RhythmNetwork

OPSET = 18


class _Detector(nn.Module):
    """One recording in, probabilities out."""

    def __init__(self, network: DetectorNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, signal: Tensor, local: Tensor, usual: Tensor) -> Tensor:
        return self.network(signal[None], local[None], usual[None])[0].sigmoid()


class _Classifier(nn.Module):
    """The weights are inputs, so one graph serves every model of an architecture."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.names = list(network.state_dict())
        self.call = partial(torch.func.functional_call, network)  # hides the network's own weights

    def forward(self, features: Tensor, weights: list[Tensor]) -> tuple[Tensor, Tensor]:
        logits, embedding = self.call(dict(zip(self.names, weights, strict=True)), (features, True))
        return logits.mean(dim=1), embedding.flatten(1)


class _Stream(nn.Module):
    """One stream of the rhythm network, with its weights as inputs and probabilities out."""

    def __init__(self, network: RhythmNetwork, stream: str) -> None:
        super().__init__()
        self.stream, weights = stream, network.state_dict()
        self.weights = {name: x for name, x in weights.items() if f".{stream}." in name}
        self.call = partial(torch.func.functional_call, network)

    def forward(self, inputs: Tensor, weights: list[Tensor]) -> list[Tensor]:
        logits = self.call(dict(zip(self.weights, weights, strict=True)), (self.stream, inputs))
        return [each.softmax(-1) for each in logits]


def trace_rhythm_stream(stream: str) -> bytes:
    module = _Stream(RhythmNetwork(), stream)
    if stream == "beats":
        example, shape = torch.ones(3, 70, OUTLINED.size), {0: Dim("sequences"), 1: Dim("beats")}
        names = "features", ["kinds", "rhythms", "findings"]
    else:
        example, shape = torch.ones(1, 2, 70, TICK // SKIP), {2: Dim("ticks")}
        names = "signal", ["waves"]
    weights = module.weights
    inputs = [names[0], *(RHYTHM + name for name in weights)]
    shapes = [shape, [None] * len(weights)]
    return _trace(module, (example, list(weights.values())), shapes, inputs, names[1])


def trace_detector(network: DetectorNetwork) -> bytes:
    leads, frames = Dim("leads"), Dim("frames")
    inputs = tuple(
        torch.ones(4, 100 * n) for n in (FRAME, 1, 1)
    )  # with 2 leads it would fix that number
    shapes = [{0: leads, 1: FRAME * frames}, *[{0: leads, 1: frames}] * 2]
    names = ["signal", "local_level", "usual_level"], ["beat_and_noise"]
    return _trace(_Detector(network), inputs, shapes, *names)


def trace_classifier(architecture: Architecture) -> bytes:
    features = torch.ones(7, FEATURE_SETS[architecture.features].size)
    network = NETWORKS[architecture.network](features.shape[1])
    width = features.shape[1] + network.base(features).flatten(1).shape[1]
    network.correction = nn.Linear(width, len(CLASSES))
    weights = dict(network.state_dict())
    shapes = [{0: Dim("beats")}, [None] * len(weights)]
    names = ["features", *weights], ["logits", "embedding"]
    return _trace(_Classifier(network), (features, list(weights.values())), shapes, *names)


def architectures() -> list[Architecture]:
    """Return each pair of a feature set and a network that can take it."""
    pairs = []
    for features, network in product(FEATURE_SETS, NETWORKS):
        with suppress(ValidationError):
            pairs.append(Architecture.model_validate({"features": features, "network": network}))
    return pairs


def _trace(
    module: nn.Module,
    example: tuple[Any, ...],
    shapes: list[Any],
    inputs: list[str],
    outputs: list[str],
) -> bytes:
    program = torch.onnx.export(
        module.eval(),
        example,
        dynamic_shapes=shapes,
        input_names=inputs,
        output_names=outputs,
        opset_version=OPSET,
        verbose=False,
    )
    assert program
    model = program.model_proto
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        del part.metadata_props[:]  # stack traces, with the paths of whoever ran this
    return model.SerializeToString()


def main() -> None:
    graphs = {graph_name(each): trace_classifier(each) for each in architectures()}
    graphs |= {f"rhythm-{stream}": trace_rhythm_stream(stream) for stream in STREAMS}
    for name, content in {"detector": trace_detector(load_detector()), **graphs}.items():
        with replacing(graph_path(name)) as draft:
            draft.write_bytes(content)


if __name__ == "__main__":
    main()
