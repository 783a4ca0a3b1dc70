"""A damaged model is refused, and every sound one opens."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

import fed_ecg
from fed_ecg import FedEcgError
from fed_ecg.config import Schedule
from fed_ecg.model.model import PACKAGED
from fed_ecg.model.rhythms import rhythm_weights
from fed_ecg.training.examples import Examples
from fed_ecg.training.loop import initial_weights, train

RELEASED = Path(__file__).with_name("released")
FILES = [RELEASED / f"{name}.safetensors" for name in ("default", "patent", "reviewed")]


def save_as_released(model, path):
    description = {
        "format_version": 1,
        "architecture": model.architecture.model_dump(),
        "personal": model.personal.model_dump(),
        "trained_on": model.trained_on,
    }
    safetensors.numpy.save_file(model.weights, path, {"fed-ecg": json.dumps(description)})
    return path


@pytest.mark.parametrize("file", [PACKAGED, *FILES], ids=lambda path: path.stem)
@pytest.mark.parametrize("size", [512, 60_000])
@pytest.mark.parametrize("fill", [b"\0", b"\xff", b"\x20", None])
def test_an_overwritten_end_is_refused(file, size, fill, tmp_path):
    end = fill * size if fill else np.random.default_rng(0).bytes(size)
    (tmp_path / "model").write_bytes(file.read_bytes()[:-size] + end)
    with pytest.raises(FedEcgError, match="damaged"):
        fed_ecg.load_model(tmp_path / "model")


@given(at=st.integers(0, 1500) | st.integers(0, PACKAGED.stat().st_size - 1), bit=st.integers(0, 7))
def test_one_wrong_bit_is_refused(tmp_path_factory, at, bit):
    data, path = bytearray(PACKAGED.read_bytes()), tmp_path_factory.getbasetemp() / "flipped"
    data[at] ^= 1 << bit
    path.write_bytes(data)
    with pytest.raises(FedEcgError):
        fed_ecg.load_model(path)


@pytest.mark.parametrize(
    "change",
    [
        lambda weights: weights.pop("head.2.bias"),
        lambda weights: weights.update(extra=np.ones(2)),
        lambda weights: weights.update({"head.2.bias": np.ones(5, np.float32)}),
    ],
)
def test_a_released_file_with_other_weights_is_refused(change, tmp_path):
    model = fed_ecg.load_model(FILES[0])
    change(model.weights)
    with pytest.raises(FedEcgError, match="damaged"):
        fed_ecg.load_model(save_as_released(model, tmp_path / "model"))


@pytest.mark.parametrize("file", FILES, ids=lambda path: path.stem)
def test_a_released_file_opens_with_the_zeros_that_training_can_leave(file, tmp_path):
    model = fed_ecg.load_model(file)
    untrained = {name: 0 * x for name, x in model.part("correction.").items()}
    model = model.with_weights(initial_weights(model.architecture, 0) | untrained)
    fed_ecg.load_model(save_as_released(model, tmp_path / "untrained"))

    blank = Examples(np.zeros((4, model.features.size), np.float32), np.arange(4))
    schedule = Schedule(steps=200, learning_rate=0.5, weight_decay=1)
    model = train(model, blank, blank[np.arange(0)], schedule, np.random.default_rng(0))
    assert max(np.mean(x == 0) for name, x in model.weights.items() if "weight" in name) > 0.9
    fed_ecg.load_model(save_as_released(model, tmp_path / "decayed"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda weights, name: weights.pop(name), "is missing"),
        (lambda weights, name: weights.update({name + "2": weights[name]}), "is unknown"),
        (lambda weights, name: weights.update({name: weights[name][1:]}), "of shape"),
        (lambda weights, name: weights.update({name: weights[name].astype(float)}), "float32"),
    ],
)
@pytest.mark.parametrize("stream", ["beats", "waves"])
def test_a_rhythm_network_that_is_not_whole_is_refused(change, message, stream, tmp_path):
    model = fed_ecg.load_model()
    name = next(name for name in model.weights if f".{stream}." in name)
    change(model.weights, name)
    fed_ecg.save_model(model, tmp_path / "model")
    for source in (model, tmp_path / "model"):
        with pytest.raises(FedEcgError, match=f"rhythm network .*{name}.*{message}"):
            fed_ecg.Monitor(250, model=source)


def test_a_saved_model_keeps_its_rhythm_network_and_a_released_one_gets_the_packaged(tmp_path):
    packaged = fed_ecg.load_model()
    own = {name: x / 2 for name, x in packaged.rhythm.items()}
    fed_ecg.save_model(packaged.with_weights(own), tmp_path / "model")
    np.testing.assert_equal(rhythm_weights(fed_ecg.load_model(tmp_path / "model")), own)
    released = fed_ecg.load_model(FILES[0])
    np.testing.assert_equal(rhythm_weights(released), packaged.rhythm)
    assert packaged.joins and not released.joins


def test_a_model_with_nan_is_neither_saved_nor_used(tmp_path):
    model = fed_ecg.load_model()
    model = replace(model, weights={name: np.nan * x for name, x in model.weights.items()})
    with pytest.raises(FedEcgError, match="NaN"):
        fed_ecg.save_model(model, tmp_path / "model")
    with pytest.raises(FedEcgError, match="NaN"):
        fed_ecg.Monitor(250, model=model)


def test_loading_needs_no_torch():
    code = "import sys, fed_ecg; fed_ecg.load_model(sys.argv[1]); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, FILES[0]]).returncode == 0
