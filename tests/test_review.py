"""The review loop, its saved labels, and what learns from them. The patients are synthetic."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from cohorts import small_config, write_patients
from hypothesis import given
from hypothesis import strategies as st

import fed_ecg
from fed_ecg.config import load_config
from fed_ecg.errors import FedEcgError
from fed_ecg.federation.client import Client
from fed_ecg.recordings.annotated import read_annotated
from fed_ecg.recordings.annotations import beats_of, read_annotations, write_annotations
from fed_ecg.recordings.fingerprints import signal_digests
from fed_ecg.recordings.formats import array_recording
from fed_ecg.recordings.labels import read_labels
from fed_ecg.recordings.recording import CLASSES, NOT_A_BEAT, UNLABELLED, Beats, F, N, Q, S, V
from fed_ecg.recordings.saved_labels import LABELS, SavedLabels, Step
from fed_ecg.recordings.synthetic import FS, synthetic_patient, write_synthetic_patient
from fed_ecg.reviewing import descriptions
from fed_ecg.reviewing.questions import best_question
from fed_ecg.reviewing.session import Session, ask_oracle
from fed_ecg.reviewing.views import COLUMNS, Views
from fed_ecg.scoring.ec57 import confusion_matrix, errors
from fed_ecg.training.cohort import Cohort
from fed_ecg.training.correction import fit_correction
from fed_ecg.training.labelled import LabelledRecording
from fed_ecg.training.labelling import usable_labels
from fed_ecg.training.lessons import Recipe


@pytest.fixture(scope="module")
def patient():
    """Eight minutes, whose V beats the annotator calls F, so that any model has much to learn."""
    signal, beats = synthetic_patient(3, 480)
    return signal, replace(beats, classes=np.where(beats.classes == V, F, beats.classes))


@pytest.fixture
def session(patient):
    return Session(array_recording(patient[0], FS), fed_ecg.load_model())


@pytest.fixture(scope="module")
def reviewed(patient, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reviewed")
    write_synthetic_patient(folder / "p", 3, 480)
    write_annotations(folder / "p.atr", patient[1], FS)
    analysis = fed_ecg.review(folder / "p", folder / "out", oracle="atr", budget=25)
    return folder / "p", folder / "out", analysis


def wrong(truth, times, classes):
    return int((truth.classes_at(times) != classes).sum())


def test_a_few_answers_correct_many_beats_and_the_review_settles(patient, session):
    before = wrong(patient[1], session.times, session.classes)
    assert before > 25 and not session.settled
    ask_oracle(session, patient[1], 35)
    assert wrong(patient[1], session.times, session.classes) <= 1
    assert sum(session.changes) > before / 2 and session.settled


def test_the_oracle_reveals_only_the_beats_that_were_asked(patient, reviewed, tmp_path):
    record, out, analysis = reviewed
    steps = SavedLabels.read(out / "p.labels.json").steps
    assert len(steps) == 25 and all(len(step.times) == 1 for step in steps)
    asked = np.sort([step.times[0] for step in steps])
    only_asked = Beats(asked, patient[1].classes_at(asked))
    again = fed_ecg.review(record, tmp_path, oracle=only_asked, budget=25)
    assert np.array_equal(again.probabilities, analysis.probabilities)


def test_a_model_that_is_sure_and_wrong_about_most_beats_comes_round(patient, session):
    paced = replace(patient[1], classes=np.where(patient[1].classes == N, Q, patient[1].classes))
    ask_oracle(session, paced, 25)
    assert wrong(paced, session.times, session.classes) < len(paced) / 20


def test_beats_like_a_skipped_one_wait_their_turn():
    rng, model = np.random.default_rng(0), fed_ecg.load_model()
    inputs = rng.normal(0, 0.1, (300, model.features.size + 8)).astype(np.float32)
    inputs[:30, :20] += 2  # 30 beats of noise
    inputs[30:50, 20:40] += 2  # and 20 of another odd shape, both of which the model doubts
    logits = np.tile(np.float32([9, 0, 0, 0, 0]), (300, 1))
    logits[:50, V] = 8.5
    correction = fit_correction(
        model, inputs, logits, np.where(np.arange(300) > 290, N, UNLABELLED)
    )
    unasked = np.arange(300) > 0
    assert best_question(correction, inputs, logits, unasked, inputs[:0]) in range(1, 30)
    assert best_question(correction, inputs, logits, unasked, inputs[:1]) in range(30, 50)


def test_a_detection_without_a_reference_beat_is_not_a_beat(session):
    first, count = session.question, len(session.times)
    ask_oracle(session, Beats(np.array([first + 0.16]), np.array([N])), 1)
    assert session.saved.steps[0].label == "not a beat"
    assert len(session.times) == count - 1 and first not in session.times


def test_a_budget_beyond_the_beats_asks_each_once(tmp_path):
    signal, beats = synthetic_patient(1, 12)
    analysis = fed_ecg.review(signal, tmp_path, fs=FS, oracle=beats, budget=1000)
    assert analysis.reviewed.all() and not wrong(beats, *vars(analysis.beats).values())
    assert len(SavedLabels.read(tmp_path / "recording.labels.json").steps) == len(analysis.beats)


def test_no_questions_give_the_outputs_of_analyze(reviewed, tmp_path):
    fed_ecg.review(reviewed[0], tmp_path / "review", oracle="atr", budget=0)
    fed_ecg.write_outputs(fed_ecg.analyze(reviewed[0]), tmp_path)
    assert (tmp_path / "review/p.fed").read_bytes() == (tmp_path / "p.fed").read_bytes()


def test_a_label_beats_the_model_even_among_identical_beats(session):
    normal = session.times[session.classes == N]
    session.answer("N", normal[1:])
    session.answer("Q", normal[:1])
    analysis, _ = session.result("model")
    assert analysis.beats.classes_at(normal[:2]).tolist() == [Q, N]


def test_every_kind_of_step_can_be_undone(session):
    start = session.times, session.logits, session.question
    session.answer("skip", [session.question])
    assert session.question != start[2] and np.array_equal(session.logits, start[1])
    session.answer("S", session.times[session.classes == V])
    session.answer("not a beat", session.times[10:11])
    session.answer("V", [added := session.times[20:22].mean()])
    assert session.classes[session.times == added] == [V] and start[0][10] not in session.times
    while session.undo():
        pass
    assert all(
        map(np.array_equal, start, (session.times, session.logits, session.question), strict=True)
    )


def test_a_long_recording_is_patched_while_reviewed_and_exact_at_the_end(session, monkeypatch):
    monkeypatch.setattr(descriptions, "BLOCK_BEATS", 400)
    session.answer("not a beat", session.times[300:301])
    session.answer("N", [session.times[5:7].mean()])
    restarted = Session(session.recording, session.start, session.saved)
    assert (session.classes == restarted.classes).mean() > 0.99
    assert not np.array_equal(session.logits, restarted.logits)
    assert np.array_equal(*(each.result("")[0].probabilities for each in (session, restarted)))


def test_a_label_that_cannot_be_saved_is_not_taken(patient):
    def full_disk(_):
        raise OSError("full")

    session = Session(array_recording(patient[0], FS), fed_ecg.load_model(), save=full_disk)
    with pytest.raises(OSError, match="full"):
        session.answer("Q", [session.question])
    assert not session.saved.steps and (session.given == UNLABELLED).all()


@given(st.lists(st.tuples(st.sampled_from(LABELS), st.sets(st.integers(0, 8), min_size=1))))
def test_the_latest_label_of_a_beat_counts(steps):
    saved = SavedLabels(signals=(), steps=[Step(label=a, times=list(b)) for a, b in steps])
    beats = SavedLabels.model_validate_json(saved.model_dump_json()).beats()
    latest = {t: LABELS.index(label) for label, times in steps if label != "skip" for t in times}
    found = dict(zip(beats.times, beats.classes, strict=True))
    assert found | dict.fromkeys(beats.not_beats, NOT_A_BEAT) == latest


def test_groups_hold_like_beats_and_spare_single_labels(patient, session):
    views = Views(session)
    groups = views.state()["groups"]
    assert sum(group["count"] for group in groups) == len(session.times)
    wide = views.members(next(g["number"] for g in groups if g["class"] == "V"))
    assert len(wide) > 15 and set(patient[1].classes_at(wide)) == {F}
    session.answer("V", wide[:1])
    assert wide[0] not in views.open_members(views.beat(wide[0])["group"])


def test_a_window_of_any_width_is_small_and_keeps_the_extremes(session):
    session.prepared.signal[40_000, 0] = 50
    views = Views(session)
    windows = [views.window(222.2 - half, 222.2 + half)["leads"][0] for half in (2, 60, 900)]
    assert len({max(lead) for lead in windows}) == 1
    assert max(map(len, windows)) <= 4 * COLUMNS


def test_analyze_and_monitor_load_the_personal_model(patient, reviewed):
    record, out, analysis = reviewed
    again = fed_ecg.analyze(record, model=out / "p.safetensors")
    assert np.allclose(again.probabilities, analysis.probabilities, atol=1e-3)
    assert pd.read_csv(out / "p.csv")["reviewed"].sum() == 25
    monitor = fed_ecg.Monitor(FS, 2, out / "p.safetensors")
    live = [getattr(update, "beat_class", "") for update in monitor.push(patient[0][: 120 * FS])]
    assert live.count("F") > 5 * max(1, live.count("V"))


def test_personalize_learns_from_all_saved_labels(reviewed):
    record, out, analysis = reviewed
    assert analysis.beats.times[analysis.reviewed].max() > 300
    model = fed_ecg.personalize(record, out / "p.labels.json")
    assert "25 reviewed beats" in model.trained_on
    again = fed_ecg.analyze(record, model=model)
    assert np.allclose(again.probabilities, analysis.probabilities, atol=0.02)


@pytest.mark.parametrize("kept", [1, 25])
@pytest.mark.parametrize("when", ["before_rounds", "after_rounds"])
def test_a_client_trains_from_saved_labels_and_keeps_the_correction(reviewed, kept, when, tmp_path):
    record, out, _ = reviewed
    saved = SavedLabels.read(out / "p.labels.json")
    saved.model_copy(update={"steps": saved.steps[:kept]}).write(tmp_path / "p.labels.json")
    config = load_config(personal={"when": when}, rounds={"share": "model"})
    public = replace(fed_ecg.load_model(), personal=config.personal)
    labels = read_labels(tmp_path / "p.labels.json", record, FS)
    recording = read_annotated(record).recording
    own = LabelledRecording(recording, usable_labels(recording, labels, 5), "relative")
    client = Client(config, Cohort.of_patient(own, Recipe(config, public)), public)
    assert len(own.examples()) == kept
    assert client.train(1, 0).keys() == public.classifier.keys()
    assert "correction.weight" in client.finish().weights


def test_labels_are_never_applied_to_another_recording(reviewed, tmp_path):
    write_synthetic_patient(tmp_path / "p", 4, 480)
    with pytest.raises(FedEcgError, match="another signal"):
        fed_ecg.personalize(tmp_path / "p", reviewed[1] / "p.labels.json")
    with pytest.raises(FedEcgError, match="another signal"):
        fed_ecg.review(tmp_path / "p", reviewed[1], oracle="atr")


def test_a_recording_is_known_by_any_lead_that_is_not_flat(patient):
    def digests(*leads):
        return set(signal_digests(array_recording(np.column_stack(leads), FS)))

    first, second = patient[0].T
    assert digests(first, second) == digests(second, first) > digests(first)
    assert not digests(first, 0 * first) & digests(second, 0 * first)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace('"by_oracle":true', '"by_oracle":false'), "a person's labels"),
        (lambda text: text.replace('"format_version":1', '"format_version":2'), "newer"),
        (lambda text: text[:200], "damaged"),
    ],
)
def test_labels_that_cannot_be_taken_up_are_left_alone(reviewed, tmp_path, change, message):
    text = change((reviewed[1] / "p.labels.json").read_text())
    (tmp_path / "p.labels.json").write_text(text)
    with pytest.raises(FedEcgError, match=message):
        fed_ecg.review(reviewed[0], tmp_path, oracle="atr")
    assert (tmp_path / "p.labels.json").read_text() == text


def test_no_other_model_is_overwritten(reviewed, tmp_path):
    record, out, _ = reviewed
    with pytest.raises(FedEcgError, match="its own starting model"):
        fed_ecg.review(record, out, oracle="atr", model=out / "p.safetensors")
    shutil.copy(out / "p.safetensors", tmp_path)
    with pytest.raises(FedEcgError, match="would be lost"):
        fed_ecg.review(record, tmp_path, oracle="atr")


def test_bad_requests_are_explained(reviewed, tmp_path):
    with pytest.raises(FedEcgError, match="add --oracle"):
        fed_ecg.review(reviewed[0], tmp_path, budget=5)
    with pytest.raises(FedEcgError, match="no heartbeats"):
        fed_ecg.review(np.zeros(5000), tmp_path, fs=FS)


def test_a_run_with_questions_is_a_protocol_of_its_own(tmp_path):
    clients = write_patients(tmp_path / "clients")
    truth = read_annotated(clients / "p0").beats
    write_annotations(clients / "p0.atr", replace(truth, classes=np.maximum(truth.classes, S)), FS)
    config, out = small_config(tmp_path, "review", patients={"questions": 12}), tmp_path / "out"
    metrics = fed_ecg.run(config, clients=clients, out=out)
    assert (metrics["protocol"], metrics["questions"]) == ("review", 12)
    assert "REVIEW protocol" in (out / "report.html").read_text()
    assert "12 reviewed beats" in fed_ecg.load_model(out / "models/p0.safetensors").trained_on
    assert metrics["errors"] < metrics["public"]["errors"] / 4
    assert json.loads((out / "metrics.json").read_text())["beats"] == sum(
        len(read_annotated(clients / name).beats.between(90, 180)) for name in ("p0", "p1")
    )
    with pytest.raises(FedEcgError, match="different protocols"):
        fed_ecg.compare([config, small_config(tmp_path)], out=tmp_path / "table")


def test_on_a_real_patient(mitdb, tmp_path):
    """Record 232 is mostly S beats, which no model trained on other patients expects."""
    fed_ecg.review(mitdb / "232", tmp_path, oracle="atr", budget=20)
    record, found = read_annotated(mitdb / "232"), read_annotations(tmp_path / "232.fed")
    assert set(found.symbol) <= set(CLASSES)
    span = range(300 * 360, record.recording.length)
    assert errors(confusion_matrix(record.annotations, beats_of(found, 360), 360, span)) < 25
