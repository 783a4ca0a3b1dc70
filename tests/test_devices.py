"""Inference without torch, the graphs that it runs, and their export."""

import json
import re
import shlex
import subprocess
import venv
from dataclasses import replace
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pytest
import torch
from packaging.requirements import Requirement
from typer.testing import CliRunner

import fed_ecg
from fed_ecg.analysis.classify import joined
from fed_ecg.beats.detection.network import load_detector
from fed_ecg.beats.features.sets import OUTLINED
from fed_ecg.cli import app
from fed_ecg.graphs import Graph, packaged_graph
from fed_ecg.model.prediction import embed
from fed_ecg.model.rhythms import in_ticks, read_beats, read_finding, read_waves
from fed_ecg.recordings.synthetic import write_synthetic_patient
from fed_ecg.training.loop import initial_weights
from fed_ecg.training.networks import NETWORKS
from fed_ecg.training.rhythms import learning
from fed_ecg.training.tracing import architectures

PROJECT = Path(fed_ecg.__file__).parents[1]
RELEASED = Path(__file__).with_name("released")
MODELS = [None, *(RELEASED / f"{name}.safetensors" for name in ("patent", "reviewed"))]


@pytest.fixture(scope="module")
def small_python(tmp_path_factory):
    """A venv with only what the docs' small install brings, linked from this one."""
    folder = tmp_path_factory.mktemp("small")
    venv.create(folder, symlinks=True)
    packages = next(folder.glob("lib/*/site-packages"))
    line = re.search(r"pip install (bottleneck.*)", (PROJECT / "docs/devices.md").read_text())[1]
    wanted, seen = list(map(Requirement, shlex.split(line))), set()
    while wanted:
        need = wanted.pop()
        if need.name not in seen and (not need.marker or need.marker.evaluate({"extra": ""})):
            seen.add(need.name)
            found = distribution(need.name)
            wanted += map(Requirement, found.requires or [])
            for top in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
                if not (packages / top).exists():
                    (packages / top).symlink_to(found.locate_file(top))
    (packages / "project.pth").write_text(str(PROJECT))

    def run(*arguments, cwd):
        command = [folder / "bin/python", "-I", *map(str, arguments)]
        return subprocess.run(command, cwd=cwd, capture_output=True, text=True)

    return run


@pytest.mark.parametrize("package", ["torch", "flwr", "ray", "neurokit2"])
def test_the_small_install_lacks(small_python, package, tmp_path):
    assert "ModuleNotFoundError" in small_python("-c", f"import {package}", cwd=tmp_path).stderr


@pytest.mark.parametrize("model", MODELS, ids=["packaged", "patent", "reviewed"])
def test_the_small_install_analyses_and_monitors_as_the_whole_one(small_python, model, tmp_path):
    write_synthetic_patient(tmp_path / "p", 3, 30)
    options = [tmp_path / "p", *(["--model", model] if model else [])]
    small = small_python("-m", "fed_ecg", "analyze", *options, cwd=tmp_path)
    assert small.returncode == 0, small.stderr
    table = fed_ecg.write_outputs(fed_ecg.analyze(tmp_path / "p", model=model), tmp_path / "own")[1]
    assert (tmp_path / "results/p.csv").read_text() == table.read_text()
    live = small_python("-m", "fed_ecg", "monitor", *options, cwd=tmp_path).stdout
    assert live.count("time_s") > 25
    assert live == CliRunner().invoke(app, ["monitor", *map(str, options)]).stdout


def test_the_small_install_names_what_training_lacks(small_python, tmp_path):
    write_synthetic_patient(tmp_path / "p", 3, 30)
    result = small_python("-m", "fed_ecg", "personalize", "p", "--out", "m", cwd=tmp_path)
    assert result.returncode == 1 and result.stderr.startswith("error: this command needs torch")


def test_analysis_imports_nothing_slow_and_sends_no_telemetry(small_python, tmp_path):
    write_synthetic_patient(tmp_path / "p", 3, 30)
    program = (
        "import fed_ecg, os, sys; os.environ.pop('ORT_DISABLE_TELEMETRY', 0);"
        "fed_ecg.write_outputs(fed_ecg.analyze('p'), 'out');"
        "print('scipy' in sys.modules, os.environ['ORT_DISABLE_TELEMETRY'])"
    )
    assert small_python("-c", program, cwd=tmp_path).stdout == "False 1\n"


@pytest.mark.parametrize("shape", [(1, 1), (2, 1), (1, 45), (2, 300)])
def test_the_detectors_graph_is_its_network(shape):
    """If this or the next fails, run `python -m fed_ecg.training.tracing`."""
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(shape[0], 8 * shape[1])).astype(np.float32)
    local, usual = rng.uniform(0.5, 2, (2, *shape)).astype(np.float32)
    expected = load_detector()(*(torch.tensor(x)[None] for x in (signal, local, usual))).sigmoid()
    [got] = packaged_graph("detector")(
        {"signal": signal, "local_level": local, "usual_level": usual}
    )
    np.testing.assert_allclose(got, expected[0], atol=1e-4)


@pytest.mark.parametrize("beats", [1, 2, 700])
@pytest.mark.parametrize("architecture", architectures(), ids=lambda a: f"{a.features}-{a.network}")
def test_each_classifiers_graph_is_its_network(architecture, beats):
    weights = initial_weights(architecture, 0)
    model = replace(fed_ecg.load_model(), architecture=architecture, weights=weights)
    network = NETWORKS[architecture.network](model.features.size).requires_grad_(False)
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    features = np.random.default_rng(0).normal(size=(beats, model.features.size)).astype(np.float32)
    expected = network(torch.tensor(features)).mean(dim=1)
    np.testing.assert_allclose(embed(model, features)[1], expected, atol=1e-5)


@pytest.fixture(params=["packaged", "untrained"])
def rhythm(request):
    """A model, and a function that gives the probabilities of its rhythm network in torch."""
    model = fed_ecg.load_model()
    if request.param == "untrained":
        model = model.with_weights(learning.initial_weights(0))
    network = learning.network_of(model.rhythm).requires_grad_(False)
    return model, lambda name, x: [each.softmax(-1)[0] for each in network(name, torch.tensor(x))]


@pytest.mark.parametrize("beats", [1, 2, 150])
def test_the_graph_for_beats_in_sequence_is_its_network(rhythm, beats):
    model, in_torch = rhythm
    features = np.random.default_rng(0).normal(size=(beats, OUTLINED.size)).astype(np.float32)
    got = [*read_beats(model, features), read_finding(model, features)]
    for each, expected in zip(got, in_torch("beats", features[None]), strict=True):
        np.testing.assert_allclose(each, expected, atol=1e-4)


@pytest.mark.parametrize("shape", [(32, 2), (70, 1), (5000, 2)])
def test_the_graph_for_waves_is_its_network(rhythm, shape):
    model, in_torch = rhythm
    signal = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    [expected] = in_torch("waves", in_ticks(signal))
    np.testing.assert_allclose(read_waves(model, signal), expected, atol=1e-4)


def test_an_export_holds_the_models_own_rhythm_network(rhythm, tmp_path):
    model, in_torch = rhythm
    vectors = json.loads(fed_ecg.export(tmp_path, model)[-1].read_text())
    for stream in ("beats", "waves"):
        inputs, outputs = (each.values() for each in vectors[f"rhythm-{stream}.onnx"].values())
        for got, expected in zip(outputs, in_torch(stream, *inputs), strict=True):
            np.testing.assert_allclose(got[0], expected, atol=1e-4)


@pytest.mark.parametrize("model", MODELS, ids=["packaged", "patent", "reviewed"])
def test_exported_graphs_are_as_described_and_give_their_vectors(model, tmp_path):
    options = ["--out", str(tmp_path), *(["--model", str(model)] if model else [])]
    assert CliRunner().invoke(app, ["export", *options], catch_exceptions=False).exit_code == 0
    description, vectors = (
        json.loads((tmp_path / f"{name}.json").read_text())
        for name in ("description", "test-vectors")
    )
    for name, described in description["graphs"].items():
        graph = Graph((tmp_path / name).read_bytes())
        assert graph.inputs == {key: each["shape"] for key, each in described["inputs"].items()}
        outputs = graph({key: np.float32(x) for key, x in vectors[name]["inputs"].items()})
        for key, output in zip(described["outputs"], outputs, strict=True):
            np.testing.assert_allclose(output, vectors[name]["outputs"][key], atol=1e-4)

    analysis = fed_ecg.analyze(vectors["raw"]["samples"], vectors["raw"]["rate_hz"], model=model)
    classifier = vectors["classifier.onnx"]
    assert analysis.beats.times.tolist() == vectors["beats"]["times_s"]
    np.testing.assert_allclose(analysis.signal.T, vectors["detector.onnx"]["inputs"]["signal"])
    voted, sequence = np.array(vectors["beats"]["probabilities"]), vectors["rhythm-beats.onnx"]
    tolerance = 0.1 if description["like_beats_vote"] else 1e-4
    np.testing.assert_allclose(classifier["outputs"]["probabilities"], voted, atol=tolerance)
    both = joined(fed_ecg.load_model(model), voted, np.array(sequence["outputs"]["kinds"][0]))
    np.testing.assert_allclose(both, analysis.probabilities, atol=1e-4)
    assert description["rhythm"]["joins_classifier"] == (model is None)
    for name, values in (sequence["outputs"] | vectors["rhythm-waves.onnx"]["outputs"]).items():
        assert len(description["rhythm"][name]) == np.shape(values)[-1]
    assert len(set(description["rhythm"]["columns"])) == np.shape(sequence["inputs"]["features"])[2]
    assert description["graphs"]["classifier.onnx"]["inputs"]["features"]["shape"][0] == "beats"
    columns = description["features"]["columns"]
    assert len(set(columns)) == len(classifier["inputs"]["features"][0])


def test_an_export_replaces_an_export_and_nothing_else(tmp_path):
    assert fed_ecg.export(tmp_path / "a") == fed_ecg.export(tmp_path / "a")
    (tmp_path / "classifier.onnx").write_text("mine")
    with pytest.raises(fed_ecg.FedEcgError, match="would be lost"):
        fed_ecg.export(tmp_path)
    assert (tmp_path / "classifier.onnx").read_text() == "mine"
