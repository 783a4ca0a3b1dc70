"""A model's networks as ONNX files, for programs in other languages. docs/devices.md explains them."""

import json
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np

from fed_ecg.beats.cleaning import RATE
from fed_ecg.beats.detection.evidence import detector_inputs
from fed_ecg.beats.detection.quality import FRAME
from fed_ecg.beats.features.sets import OUTLINED
from fed_ecg.beats.prepare import prepare
from fed_ecg.config import STREAMS
from fed_ecg.errors import FedEcgError
from fed_ecg.files import is_file, place_for_drafts, replace_all, writing
from fed_ecg.graphs import Graph, graph_path
from fed_ecg.model.model import Model, ModelSource, as_model
from fed_ecg.model.prediction import graph_name, graph_weights, predict
from fed_ecg.model.rhythms import SKIP, TICK, Kind, Rhythm, Wave, in_ticks, rhythm_weights
from fed_ecg.recordings.formats import array_recording
from fed_ecg.recordings.recording import CLASSES, FINDINGS
from fed_ecg.recordings.synthetic import FS, synthetic_patient

FORMAT, FORMAT_VERSION = "fed-ecg export", 1
GRAPHS = ("detector", "classifier", *(f"rhythm-{stream}" for stream in STREAMS))
FILES = ("description.json", *(f"{name}.onnx" for name in GRAPHS), "test-vectors.json")
VECTOR_SECONDS = 16
MEANINGS = {
    "signal": f"One or two cleaned leads at {RATE} Hz in any unit, padded with 0 to whole frames of"
    f" {FRAME} samples, and 0 where a lead is flat, clipped or missing",
    "local_level": "Each lead's RMS under a Hann window of 45 frames that ends 11 frames ahead",
    "usual_level": "The median of local_level over the 1,351 frames up to each one, or local_level"
    " itself where that is over 100 times as high",
    "beat_and_noise": "Each frame's probability of a beat (row 0) and of noise (row 1)",
    "features": "One row a beat, with the columns that `features.columns` names",
    "probabilities": "Of each of `classes`, after the temperature and before any vote of like beats",
    "logits": "The same before the temperature and the softmax",
    "embedding": "What the shared base makes of each beat",
}
RHYTHM_MEANINGS = {
    "features": "Sequences of consecutive beats, with the columns that `rhythm.columns` names",
    "kinds": "Each beat's probability of each of `rhythm.kinds`",
    "rhythms": "Each beat's probability of being in each of `rhythm.rhythms`",
    "findings": "Each sequence's probability of each of `rhythm.findings`",
    "signal": f"Two cleaned leads at {RATE} Hz in any unit, or one twice, cut into ticks of {TICK}"
    f" samples, of which one in {SKIP} is kept",
    "waves": "Each tick's probability of each of `rhythm.waves`",
}


def export(out: str | Path, model: ModelSource = None) -> list[Path]:
    """Write the beat detector, and a model's classifier and rhythm network, as ONNX.

    Parameters
    ----------
    out
        The folder. An earlier export in it is replaced, and no other file is.
    model
        A model or its file. By default, the one in the package.

    Returns
    -------
    list of Path
        `description.json`, `detector.onnx`, `classifier.onnx`, `rhythm-beats.onnx`,
        `rhythm-waves.onnx` and `test-vectors.json`. The vectors follow a synthetic strip through
        every network of `analyze`.

    Raises
    ------
    FedEcgError
        If the model can't be read, or the files can't be written.
    """
    paths, classifier = [Path(out, name) for name in FILES], as_model(model)
    taken = [path for path in paths if path.exists()]
    if taken and not (is_file(paths[0]) and FORMAT.encode() in paths[0].read_bytes()[:100]):
        raise FedEcgError(f"{taken[0]} is from no export and would be lost; choose another --out")
    contents = {"detector": graph_path("detector").read_bytes(), "classifier": _baked(classifier)}
    contents |= {name: _baked_rhythm(classifier, name) for name in GRAPHS[2:]}
    graphs = {name: Graph(content) for name, content in contents.items()}
    description = json.dumps(_description(classifier, graphs), indent=1).encode()
    vectors = json.dumps(_vectors(classifier, graphs), default=np.ndarray.tolist).encode()
    with writing(f"to {out}"), place_for_drafts(Path(out)) as place:
        place.mkdir(0o700, parents=True)
        drafts = [place / name for name in FILES]
        for draft, content in zip(drafts, [description, *contents.values(), vectors], strict=True):
            draft.touch(0o600)  # as a model's file, since it may be a patient's own
            draft.write_bytes(content)
        replace_all(paths, drafts)
    return paths


def _baked(model: Model) -> bytes:
    """Return the model's graph with its weights inside, and with probabilities as its first output."""
    import onnx  # the small install lacks it

    whole = onnx.load(graph_path(graph_name(model.architecture)))
    graph, make = whole.graph, onnx.helper
    temperature = np.array(model.architecture.temperature, np.float32)
    for name, array in (graph_weights(model) | {"temperature": temperature}).items():
        graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    del graph.input[1:], graph.value_info[:]
    for each in (*graph.input, *graph.output):
        each.type.tensor_type.shape.dim[0].dim_param = "beats"
    graph.node.append(make.make_node("Div", ["logits", "temperature"], ["softened"]))
    graph.node.append(make.make_node("Softmax", ["softened"], ["probabilities"]))
    shape: list[str | int] = ["beats", len(CLASSES)]
    output = make.make_tensor_value_info("probabilities", onnx.TensorProto.FLOAT, shape)
    graph.output.insert(0, output)
    return whole.SerializeToString()


def _baked_rhythm(model: Model, name: str) -> bytes:
    """Return a graph of the rhythm network with its weights inside."""
    import onnx

    whole, weights = onnx.load(graph_path(name)), rhythm_weights(model)
    graph = whole.graph
    for each in graph.input[1:]:
        graph.initializer.append(onnx.numpy_helper.from_array(weights[each.name], each.name))
    del graph.input[1:], graph.value_info[:]
    return whole.SerializeToString()


def _description(model: Model, graphs: dict[str, Graph]) -> dict[str, Any]:
    def tensors(graph: str, shapes: dict[str, list[int | str]]) -> dict[str, Any]:
        meanings = RHYTHM_MEANINGS if graph.startswith("rhythm") else MEANINGS
        return {
            name: {"type": "float32", "shape": shape, "meaning": meanings[name]}
            for name, shape in shapes.items()
        }

    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "classes": list(CLASSES),
        "architecture": model.architecture.model_dump(),
        "like_beats_vote": model.votes,
        "graphs": {
            f"{name}.onnx": {
                "inputs": tensors(name, graph.inputs),
                "outputs": tensors(name, graph.outputs),
            }
            for name, graph in graphs.items()
        },
        "features": {"rate_hz": model.features.rate, "columns": model.features.columns},
        "rhythm": {
            "joins_classifier": model.joins,
            "columns": OUTLINED.columns,
            "kinds": [each.name for each in Kind],
            "rhythms": [each.name for each in Rhythm],
            "findings": FINDINGS,
            "waves": [each.name for each in Wave],
        },
    }


def _vectors(model: Model, graphs: dict[str, Graph]) -> dict[str, Any]:
    raw = synthetic_patient(3, VECTOR_SECONDS)[0]
    prepared = prepare(array_recording(raw, FS), model.features)
    features, healthy = prepared.features(), np.zeros((2, ceil(len(prepared.signal) / FRAME)), int)
    outlined = OUTLINED.extract(prepared.signal, prepared.times, prepared.unreadable)
    inputs = {
        "detector": detector_inputs(prepared.signal, healthy),
        "classifier": {"features": features},
        "rhythm-beats": {"features": outlined[None]},
        "rhythm-waves": {"signal": in_ticks(prepared.signal)},
    }
    return {
        "format_version": FORMAT_VERSION,
        "synthetic": True,
        "raw": {"rate_hz": FS, "samples": raw},
        **{
            f"{name}.onnx": {
                "inputs": inputs[name],
                "outputs": dict(zip(graph.outputs, graph(inputs[name]), strict=True)),
            }
            for name, graph in graphs.items()
        },
        "beats": {"times_s": prepared.times, "probabilities": predict(model, features)},
    }
