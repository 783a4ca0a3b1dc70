"""From recordings and labels to what training takes."""

from dataclasses import replace

import numpy as np
import pytest
from cohorts import write_patients, write_strips
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_limits

import fed_ecg
from fed_ecg.config import load_config
from fed_ecg.federation.client import Client
from fed_ecg.model.prediction import predict
from fed_ecg.recordings.folders import recordings_in
from fed_ecg.recordings.formats import array_recording
from fed_ecg.recordings.recording import UNLABELLED, Cover, Labels, N, Recording, S, V
from fed_ecg.recordings.synthetic import FS, synthetic_patient, write_synthetic_patient
from fed_ecg.training import labelled
from fed_ecg.training.cohort import Cohort
from fed_ecg.training.labelled import LabelledRecording
from fed_ecg.training.labelling import set_aside, usable_labels
from fed_ecg.training.lessons import FULL, Recipe
from fed_ecg.training.patient import guess_classes, train_personal

SIGNAL, BEATS = synthetic_patient(3, 360)
RECORDING = array_recording(SIGNAL, FS)
TRUTH = Labels(BEATS.times, BEATS.classes)


def fully_marked(signal, times, classes):
    labels = Labels(times, classes, Cover.RECORDING)
    return LabelledRecording(array_recording(signal, FS), labels, "relative")


def test_labels_of_every_beat_keep_their_positions_and_hide_later_classes():
    unread = Recording("unread", FS, ("II",), len(SIGNAL), read=None)
    labels = usable_labels(unread, TRUTH, 1)
    assert labels.cover is Cover.RECORDING
    assert np.array_equal(labels.times, TRUTH.times)
    assert np.array_equal(labels.classes, np.where(TRUTH.times < 60, TRUTH.classes, UNLABELLED))


@pytest.mark.parametrize(
    ("chosen", "cover"),
    [
        (TRUTH.times < 60, Cover.STRETCHES),
        (np.arange(len(TRUTH)) % 4 == 0, Cover.BEATS),
        ((TRUTH.classes == V) | (TRUTH.times < 3), Cover.BEATS),
        (abs(TRUTH.times - 180) > 120, Cover.BEATS),
    ],
)
def test_detected_beats_fill_in_where_labels_do_not_reach(chosen, cover):
    labels = usable_labels(RECORDING, TRUTH[chosen], np.inf)
    beats = LabelledRecording(RECORDING, labels, "relative").beats
    assert beats.times == pytest.approx(TRUTH.times, abs=0.1)
    assert np.array_equal(beats.classes, np.where(chosen, TRUTH.classes, UNLABELLED))
    assert beats.cover is cover


def test_a_recording_is_prepared_once_and_a_cached_one_never(monkeypatch):
    calls, prepare = [], labelled.prepare
    monkeypatch.setattr(labelled, "prepare", lambda *x: calls.append(x) or prepare(*x))
    first, second = (
        LabelledRecording(RECORDING, TRUTH.between(0, 60), "relative", use_cache=True).practice(
            1, 0
        )
        for _ in range(2)
    )
    assert len(calls) == 1
    assert len(first) and np.array_equal(first.features, second.features)


def test_the_detector_is_spared_where_every_beat_is_marked(monkeypatch):
    monkeypatch.setattr("fed_ecg.beats.prepare.find_beats", None)
    assert len(fully_marked(SIGNAL, TRUTH.times, TRUTH.classes).examples()) == len(TRUTH)


def test_features_do_not_depend_on_the_number_of_threads():
    signal, beats = synthetic_patient(2, 1800)

    def made_with(threads):
        with threadpool_limits(threads):
            marked = fully_marked(signal, beats.times, beats.classes)
            return np.vstack([marked.features, marked.practice(2, seed=0).features])

    assert np.array_equal(made_with(1), made_with(2))


def test_training_sees_dropouts_as_analysis_does():
    signal = SIGNAL.copy()
    for start in range(10 * FS, len(signal), 23 * FS):
        signal[start : start + 3 * FS] = np.nan
    model = replace(packaged := fed_ecg.load_model(), weights=packaged.classifier)
    analysis = fed_ecg.analyze(signal, FS, model=model)
    features = fully_marked(signal, analysis.beats.times, analysis.beats.classes).features
    np.testing.assert_allclose(predict(model, features), analysis.probabilities, atol=1e-4)


def test_a_label_within_a_dropout_is_not_learnt():
    signal = SIGNAL.copy()
    signal[100 * FS : 110 * FS] = np.nan
    examples = fully_marked(signal, TRUTH.times, TRUTH.classes).examples()
    assert len(examples) == len(TRUTH) - len(TRUTH.between(100, 110))


def test_remixes_give_a_patient_with_normal_beats_only_every_class():
    signal, beats = synthetic_patient(1, 120)
    practice = fully_marked(signal, beats.times, np.full(len(beats), N)).practice(10, seed=0)
    assert set(practice.classes) == {0, 1, 2, 3}


def test_classes_absent_from_the_labels_are_still_recognised():
    signal, beats = synthetic_patient(5, 600)
    known = (beats.times < 300) & (beats.classes == N)
    patient = fully_marked(signal, beats.times, np.where(known, N, UNLABELLED))
    public = fed_ecg.load_model()
    guesses = guess_classes(public, patient, 0, patient.beats.classes)
    assert (guesses[known] == N).all() and {S, V} <= set(guesses)
    calls = predict(train_personal(public, patient), patient.features).argmax(axis=1)
    assert all(np.mean(calls[beats.classes == kind] == kind) > 0.9 for kind in (S, V))


@given(st.lists(st.booleans(), min_size=1, max_size=60), st.sampled_from(list(Cover)))
def test_a_label_is_either_taught_or_held_out(known, cover):
    beats = Labels(np.arange(len(known), dtype=float), np.where(known, V, UNLABELLED), cover)
    taught, held = set_aside(beats)
    assert np.array_equal(taught.known ^ held.known, known)
    assert held.known.sum() == sum(known) // 5


FEW = {"steps": 3, "remixes": 1}
CONFIG = load_config("sites", rounds=FEW, rhythms={"remixes": 1, "rounds": {"steps": 1}})
PUBLIC = replace(fed_ecg.load_model(), personal=CONFIG.personal)


def cohort_in(folder):
    return Cohort.of_files(recordings_in(folder), Recipe(CONFIG, PUBLIC))


def signals(recordings):
    return {each.facts.signal for each in recordings}


def test_a_folder_is_prepared_once_and_again_where_a_label_changes(tmp_path, monkeypatch):
    write_strips(tmp_path, range(3))
    calls, prepare = [], labelled.prepare
    monkeypatch.setattr(labelled, "prepare", lambda *x: calls.append(x[0].name) or prepare(*x))
    first, second = cohort_in(tmp_path), cohort_in(tmp_path)
    assert sorted(calls) == ["s0", "s1", "s2"] and first.labels_digest() == second.labels_digest()
    (tmp_path / "REFERENCE.csv").write_text("s0,N\ns1,A\ns2,N\n")
    assert cohort_in(tmp_path).labels_digest() != first.labels_digest()
    assert calls[3:] == ["s2"]


def test_a_held_out_recording_stays_so_as_its_cohort_grows(tmp_path):
    small = cohort_in(write_strips(tmp_path / "small", range(300, 316)))
    large = cohort_in(write_strips(tmp_path / "large", range(290, 320)))
    assert small.held_out and signals(small.held_out) <= signals(large.held_out)
    assert signals(large.taught).isdisjoint(signals(large.held_out))


def test_a_long_recording_does_not_outweigh_the_rest(tmp_path):
    write_synthetic_patient(tmp_path / "short", 1, 1800)
    write_synthetic_patient(tmp_path / "long", 2, 7200)
    cohort = cohort_in(tmp_path)
    assert cohort.evidence("classifier") == cohort.evidence("waves") == 2
    assert len(cohort.examples(FULL, np.random.default_rng(0))[0]) == 2 * FULL


def test_a_client_of_two_recordings_resumes_where_it_was(tmp_path):
    cohort = cohort_in(write_patients(tmp_path, seconds=90))
    unbroken, resumed = (Client(CONFIG, cohort, PUBLIC) for _ in range(2))
    unbroken.train(1, 0)
    resumed.resume(unbroken.checkpoint())
    np.testing.assert_equal(resumed.train(2, 1), unbroken.train(2, 1))
