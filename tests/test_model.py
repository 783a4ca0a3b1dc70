"""Features, remixes, networks and model files."""

import json
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

import fed_ecg
from fed_ecg.beats.cleaning import RATE, clean
from fed_ecg.beats.features.sets import FEATURE_SETS
from fed_ecg.config import Architecture, Personal, Schedule
from fed_ecg.errors import FedEcgError
from fed_ecg.model.model import FORMAT_VERSION, Model
from fed_ecg.model.prediction import predict, predict_latest, votes
from fed_ecg.recordings.recording import Beats, V
from fed_ecg.recordings.synthetic import FS, synthetic_patient
from fed_ecg.training.examples import Examples
from fed_ecg.training.loop import initial_weights, train
from fed_ecg.training.networks import NETWORKS
from fed_ecg.training.synthesis.remix import remix

SIGNAL, BEATS = synthetic_patient(1, 120)
CLEANED = clean(SIGNAL, FS)
seeds = st.integers(0, 2**32 - 1)


@pytest.mark.parametrize("name", FEATURE_SETS)
@given(gain=st.sampled_from([-1000.0, -1.0, 0.001, 200.0]))
def test_features_depend_on_neither_unit_nor_polarity(name, gain):
    features = FEATURE_SETS[name]
    cleaned = clean(SIGNAL, FS, features.rate)
    expected = features.extract(cleaned, BEATS.times)
    np.testing.assert_allclose(features.extract(gain * cleaned, BEATS.times), expected, atol=0.02)


@pytest.mark.parametrize("name", FEATURE_SETS)
@given(st.lists(st.floats(0, 120), max_size=12).map(sorted), st.integers(1, 2), st.integers(0, 1))
def test_any_beats_get_finite_features(name, times, leads, gain):
    features = FEATURE_SETS[name].extract(gain * CLEANED[:, :leads], np.array(times))
    assert features.shape == (len(times), FEATURE_SETS[name].size) and np.isfinite(features).all()


@given(seeds)
def test_calls_survive_the_jitter_of_a_detector(seed):
    model, jitter = (
        fed_ecg.load_model(),
        np.random.default_rng(seed).uniform(-0.02, 0.02, len(BEATS)),
    )
    calls = [predict(model, model.features.extract(CLEANED, BEATS.times + j)) for j in (0, jitter)]
    assert np.mean(calls[0].argmax(axis=1) == calls[1].argmax(axis=1)) > 0.98


@given(seeds, st.integers(1, len(BEATS)), st.integers(1, 2))
def test_a_remix_keeps_every_beat_in_order(seed, count, leads):
    beats = Beats(BEATS.times[:count], BEATS.classes[:count])
    signal, new = remix(CLEANED[:, :leads], beats, np.random.default_rng(seed))
    assert len(new) == count and np.isfinite(signal).all()
    assert (np.diff(new.times) > 0.15).all() and new.times[-1] * RATE < len(signal)
    assert (new.classes[beats.classes == V] == V).all()


def test_sparing_the_vote_changes_no_class():
    model = fed_ecg.load_model()
    real = model.features.extract(CLEANED, BEATS.times)[:120]
    features = real + np.random.default_rng(0).normal(0, 2, real.shape).astype(np.float32)
    voted = predict(model, features)
    latest = np.vstack([predict_latest(model, features, slice(i, i + 1)) for i in range(len(real))])
    assert np.array_equal(latest.argmax(axis=1), voted.argmax(axis=1))
    assert 0 < np.isclose(latest, voted, atol=1e-5).all(axis=1).mean() < 1


def test_like_beats_outvote_a_doubtful_call_but_not_a_lone_beat():
    points = np.random.default_rng(0).normal(size=(300, 8))
    points[1] += 100
    voted, voters, weights = votes(points, 9)
    own = weights[voted == voters]
    others = np.bincount(voted, weights) - own
    assert others[0] > own[0] and others[1] < 1e-6 * own[1]
    assert [each.tolist() for each in votes(points[:1], 9)] == [[0], [0], [1]]


@given(st.integers(0, len(BEATS) - 1), st.integers(1, 9))
def test_some_beats_get_what_they_get_among_all(first, count):
    model, some = fed_ecg.load_model(), slice(first, first + count)
    features = model.features.extract(CLEANED, BEATS.times)
    np.testing.assert_allclose(
        predict(model, features, some), predict(model, features)[some], atol=1e-6
    )


@pytest.mark.parametrize("network", NETWORKS)
def test_every_network_learns_under_a_frozen_head_and_survives_its_file(network, tmp_path):
    architecture = Architecture(features="relative", network=network)
    model = Model(initial_weights(architecture, 0), architecture, Personal(), "nothing")
    beats = Examples(model.features.extract(CLEANED, BEATS.times), BEATS.classes)
    schedule = Schedule(steps=100, learning_rate=0.005)
    trained = train(model, beats, beats[np.arange(0)], schedule, np.random.default_rng(0), "base.")
    assert all(np.array_equal(trained.weights[name], x) for name, x in model.part("head.").items())
    fed_ecg.save_model(trained, tmp_path / "model")
    loaded = fed_ecg.load_model(tmp_path / "model")
    assert replace(loaded, weights={}) == replace(trained, weights={})
    assert np.array_equal(predict(loaded, beats.features).argmax(axis=1), BEATS.classes)


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({}, "no fed-ecg model"),
        ({"fed-ecg": json.dumps({"format_version": FORMAT_VERSION + 1})}, "newer fed-ecg"),
    ],
)
def test_a_foreign_or_newer_model_is_refused(tmp_path, metadata, message):
    safetensors.numpy.save_file({"w": np.zeros(1)}, tmp_path / "model", metadata)
    with pytest.raises(FedEcgError, match=message):
        fed_ecg.load_model(tmp_path / "model")
