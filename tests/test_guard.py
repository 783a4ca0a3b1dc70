"""No model takes the place of a better one."""

from dataclasses import replace

import numpy as np
import pytest
from cohorts import write_patients
from hypothesis import given
from hypothesis import strategies as st

import fed_ecg
from fed_ecg.config import load_config
from fed_ecg.federation.aggregation import relative_difference
from fed_ecg.federation.client import Client
from fed_ecg.federation.guard import Comparison, judge
from fed_ecg.federation.reference import default_reference, reference_of
from fed_ecg.federation.strategy import PersonalisedStrategy
from fed_ecg.recordings.annotated import filed
from fed_ecg.recordings.databases import DS1
from fed_ecg.recordings.fingerprints import fingerprints
from fed_ecg.recordings.folders import recordings_in
from fed_ecg.recordings.formats import array_recording
from fed_ecg.recordings.recording import Cover, Labels, N, V
from fed_ecg.recordings.synthetic import FS, synthetic_patient
from fed_ecg.training.cohort import Cohort
from fed_ecg.training.exam import TASKS, mistakes
from fed_ecg.training.labelled import LabelledRecording
from fed_ecg.training.lessons import Recipe

CONFIG = load_config(
    rounds={"remixes": 1, "server_rate": 1.0, "server_momentum": 0.0},
    personal={"remixes": 0, "self_labelling": False, "learning_rate": 0.01},
)
PUBLIC = replace(fed_ecg.load_model(), personal=CONFIG.personal)
START = PUBLIC.shared(CONFIG)


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    folder = write_patients(tmp_path_factory.mktemp("reference"))
    return reference_of(CONFIG, "the reference", recordings_in(folder))


def shaken(size):
    rng = np.random.default_rng(0)
    return {
        name: x + np.float32(size * x.std()) * rng.standard_normal(x.shape, np.float32)
        for name, x in START.items()
    }


def beats_wrong(last, candidate):
    return Comparison(*(np.eye(len(TASKS))[0] * count for count in (last, candidate)))


def test_a_harmless_candidate_is_accepted_whole(reference):
    weights, verdict = judge(PUBLIC, shaken(1e-4), reference, lambda _: None, CONFIG)
    np.testing.assert_equal(weights, shaken(1e-4))
    assert verdict.reason == "Accepted the candidate: no worse on the reference"


def test_a_ruinous_candidate_is_refused_before_any_member_is_asked(reference):
    weights, verdict = judge(PUBLIC, shaken(100), reference, pytest.fail, CONFIG)
    np.testing.assert_equal(weights, START)
    assert not verdict.step and "is worse on the reference" in verdict.reason
    assert "wrong beats against" in verdict.reason


def test_a_step_that_goes_too_far_is_shortened_and_members_see_only_that(reference):
    asked = []
    weights, verdict = judge(PUBLIC, shaken(3), reference, asked.append, CONFIG)
    assert 0 < verdict.step < 1 and f"{verdict.step:.0%} of the classifier's step" in verdict.reason
    whole = relative_difference(START, shaken(3))
    assert relative_difference(START, weights) == pytest.approx(verdict.step * whole, rel=1e-4)
    np.testing.assert_equal(asked, [weights])


def test_the_members_can_refuse_what_the_reference_allows(reference):
    weights, verdict = judge(PUBLIC, shaken(1e-4), reference, lambda _: beats_wrong(9, 90), CONFIG)
    np.testing.assert_equal(weights, START)
    assert "held-out labels (90 wrong beats against 9)" in verdict.reason


@given(st.lists(st.tuples(*[st.integers(0, 5000)] * 2), min_size=4, max_size=4))
def test_fewer_mistakes_are_never_worse(counts):
    fewer, more = np.sort(np.array(counts, float)).T
    assert not Comparison(more, fewer).worse(0) and not Comparison(more, fewer).worse_tasks(0)


def test_chance_excuses_a_few_mistakes_but_not_many():
    assert not beats_wrong(2, 4).worse(0.02)
    assert beats_wrong(2000, 2300).worse_tasks(0.02) == ["beats"]


def test_a_gain_in_one_task_hides_no_loss_in_another_on_the_reference():
    comparison = Comparison(np.array([900, 0, 0, 10.0]), np.array([100, 0, 0, 30.0]))
    assert comparison.worse_tasks(0.02) == ["findings"]


def test_the_aggregate_moves_further_with_more_evidence():
    def moved(evidence):
        strategy = PersonalisedStrategy(CONFIG, PUBLIC)
        aggregate = strategy._step(1, [shaken(1)], np.array([[evidence]]))
        return relative_difference(START, aggregate) / relative_difference(START, shaken(1))

    anchor = CONFIG.guard.anchor
    assert moved(0) == 0 and moved(anchor) == pytest.approx(0.5)
    assert moved(anchor / 10) < 0.01 and moved(10 * anchor) > 0.99


def client_of(seconds, wrong_share):
    """Return a patient whose first labels swap N and V."""
    signal, beats = synthetic_patient(3, seconds)
    swapped = np.where(beats.classes == N, V, N)
    classes = np.where(beats.times < wrong_share * seconds, swapped, beats.classes)
    labels = Labels(beats.times, classes, Cover.RECORDING)
    patient = LabelledRecording(array_recording(signal, FS), labels, "relative")
    return Client(CONFIG, Cohort.of_patient(patient, Recipe(CONFIG, PUBLIC)), PUBLIC)


def test_a_client_keeps_the_shared_model_if_its_own_is_worse():
    misled, sound = client_of(1800, 0.75), client_of(1800, 0)
    assert misled.finish().digest == PUBLIC.digest and "wrong beats" in misled.trial.describe()
    assert sound.finish().is_personal


def test_a_client_with_too_few_labels_to_tell_keeps_its_own_model():
    client = client_of(300, 0.75)
    assert client.finish().is_personal and client.trial is None
    assert mistakes(client.model, client.cohort.held_out)[0] > 0


def test_the_reference_leaves_out_the_patients_that_are_scored(mitdb):
    scored = {mark for name in DS1[1:] for mark in fingerprints(filed(mitdb / name).open()[0])}
    (only,) = default_reference(CONFIG, mitdb, (), scored).recordings
    assert scored.isdisjoint(only.facts.marks)
