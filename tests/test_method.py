"""The method's arithmetic, against values worked out another way."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fed_ecg.beats.features.sets import FEATURE_SETS
from fed_ecg.config import Schedule, load_config
from fed_ecg.federation.aggregation import relative_difference, server_step, weighted_mean
from fed_ecg.model.model import Model
from fed_ecg.training.examples import Examples
from fed_ecg.training.loop import focal_loss, initial_weights, train
from fed_ecg.training.networks import NETWORKS

numbers = st.floats(-8, 8, width=32)


@given(arrays(np.float32, (4, 5), elements=numbers), st.floats(0, 5))
def test_the_focal_loss_is_its_formula(logits, gamma):
    classes = [0, 1, 2, 4]
    terms = []
    for row, true in zip(logits.tolist(), classes, strict=True):
        p = math.exp(row[true]) / sum(map(math.exp, row))
        terms.append(-((1 - p) ** gamma) * math.log(p))
    loss = focal_loss(torch.tensor(logits), torch.tensor(classes), gamma)
    assert float(loss) == pytest.approx(sum(terms) / 4, rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("gamma", [0, 0.5, 2])
def test_a_certain_call_has_a_finite_gradient(gamma):
    logits = torch.tensor([[200.0, 0, 0, 0, 0]], requires_grad=True)
    focal_loss(logits, torch.tensor([0]), gamma).backward()
    assert logits.grad.isfinite().all()


def test_the_aggregate_by_hand():
    uploads = [{"w": np.float32([1, 10])}, {"w": np.float32([5, -2])}]
    assert weighted_mean(uploads, [300, 100])["w"].tolist() == [2, 7]


@given(arrays(np.float32, (3, 4), elements=numbers), st.tuples(*[st.integers(1, 9999)] * 3))
def test_the_aggregate_is_the_mean_weighted_by_beats(rows, beats):
    mean = weighted_mean([{"w": row} for row in rows], beats)["w"]
    np.testing.assert_allclose(mean, np.average(rows, axis=0, weights=beats), atol=1e-5)


def test_the_server_step_by_hand():
    shared, mean, previous = ({"w": np.float32([x])} for x in (2, 3, 1.5))
    assert server_step(shared, mean, previous, 1, 0)["w"] == 3
    assert server_step(shared, mean, previous, 2, 0.5)["w"] == 2 + 2 * 1 + 0.5 * 0.5


def test_the_difference_is_the_relative_l2_norm():
    before = {"a": np.float32([3]), "b": np.float32([4])}
    assert relative_difference(before, before | {"a": np.float32([4])}) == pytest.approx(1 / 5)


def test_patent_has_304_features_and_three_plus_three_layers():
    config = load_config("patent")
    network = NETWORKS[config.architecture.network](FEATURE_SETS[config.architecture.features].size)
    assert [type(layer).__name__ for layer in network.base] == ["Linear", "ReLU"] * 3
    assert [type(layer).__name__ for layer in network.head] == ["Linear", "ReLU"] * 2 + ["Linear"]
    assert (network.base[0].in_features, network.head[-1].out_features) == (304, 5)
    for schedule in (config.pretraining, config.personal, config.rounds):
        assert (schedule.gamma, schedule.remixes, schedule.weight_decay) == (2, 0, 0)


def test_training_equals_a_plain_loop_with_torchs_adam():
    config, rng = load_config("patent"), np.random.default_rng(0)
    model = Model(initial_weights(config.architecture, 0), config.architecture, config.personal, "")
    beats = Examples(rng.normal(size=(32, 304)).astype(np.float32), rng.integers(0, 5, 32))
    trained = train(model, beats, beats[np.arange(0)], Schedule(epochs=3, gamma=2), rng)

    network = NETWORKS["dense"](304)
    network.load_state_dict({name: torch.tensor(x) for name, x in model.weights.items()})
    optimiser = torch.optim.Adam(network.parameters(), 1e-3)
    for _ in range(3):
        optimiser.zero_grad()
        p = network(torch.tensor(beats.features))[:, 0].softmax(1)[range(32), beats.classes]
        (-((1 - p) ** 2) * p.log()).mean().backward()
        optimiser.step()
    for name, expected in network.state_dict().items():
        np.testing.assert_allclose(trained.weights[name], expected, atol=1e-4)
        assert not np.array_equal(trained.weights[name], model.weights[name])
